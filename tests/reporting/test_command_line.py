import os

import pytest
import sqlalchemy as sa

import tallybayes as tb
from tallybayes.reporting.command_line import format_rerun_command

pytestmark = pytest.mark.usefixtures("disable_figures")


@pytest.mark.parametrize(
    "data",
    [
        "postgresql+psycopg://me:secret@127.0.0.1/db",
        "postgresql://me:a/secret#b@127.0.0.1/db",
        "mysql://127.0.0.1/db?password=secret",
        {"old": "https://me:secret@127.0.0.1/a.csv", "new": "http://127.0.0.1/b.csv?key=secret"},
        sa.make_url("postgresql://me:secret@127.0.0.1/db?sslpassword=secret"),
    ],
)
def test_rerun_command_has_no_secret(data):
    command = format_rerun_command(data, {"table": "events"})
    assert "events" in command
    assert "secret" not in command


def test_database_report_has_no_password():
    if not (url := os.environ.get("TALLYBAYES_POSTGRESQL_URL")):
        pytest.skip("TALLYBAYES_POSTGRESQL_URL does not name a PostgreSQL server")
    query = "select n % 2 as arm, n % 5 = 0 as won from generate_series(1, 100) as n"
    page = tb.report(url, query=query, outcome="won", by="arm")
    assert page.results["compare"].table.select("successes", "trials").rows() == [(10, 50)] * 2
    assert sa.make_url(url).password not in page + " ".join(page.notes)
