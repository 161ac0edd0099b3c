import pytest

from scripts.page_server import run_server


@pytest.fixture(scope="session")
def server_url(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("server")) as (_, url):
        yield url


@pytest.fixture
def private_server(tmp_path):
    """A server whose temporary directory is `tmp_path`."""
    with run_server(tmp_path) as process_and_url:
        yield process_and_url
