"""JUnit XML reports."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tallybayes import changes, tally
from tallybayes.data.loading import load_sequence
from tallybayes.data.sources.files import junit
from tallybayes.errors import InputError

OUTCOMES = ["passed", "failed", "error", "skipped"]
SUREFIRE_REPORT = """<?xml version="1.0" encoding="UTF-8"?>
<!-- A comment. -->
<testsuite name="app.CartTest" tests="4">
  <properties><property name="error" value="1"/></properties>
  <testcase classname="app.CartTest" name="flaky">
    <flakyFailure><stackTrace>at x</stackTrace></flakyFailure><flakyError/>
  </testcase>
  <testcase classname="app.CartTest" name="broken"><failure/><rerunFailure/><rerunError/></testcase>
  <testcase classname="app.CartTest" name="ignored"><skipped/></testcase>
  <testcase classname="app.CartTest" name="stable">
    <system-out><![CDATA[<failure/>]]></system-out>
  </testcase>
</testsuite>"""


def run_pytest(directory, *arguments):
    """Run the fixture suite, and return the path of its report."""
    shutil.copy(Path(__file__).parent / "fixtures/rerun_suite.py", directory / "test_suite.py")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "rerunfailures",
            "--junitxml=report.xml",
            *arguments,
        ],
        cwd=directory,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        timeout=120,
    )
    return directory / "report.xml"


def get_rate_counts(result):
    return dict(zip(result.groups.to_series(), result.counts.tolist(), strict=True))


def build_report(content, **attributes):
    attribute_text = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    return f"<testsuites><testsuite {attribute_text}>{content}</testsuite></testsuites>"


@pytest.mark.parametrize("suite_name", ["pytest", "nightly"])
def test_pytest_reruns_count_as_failed_attempts(tmp_path, suite_name):
    report = run_pytest(tmp_path, "--reruns=2", "-o", f"junit_suite_name={suite_name}")
    result = tally(report, by="name")
    assert get_rate_counts(result) == {
        "test_pass": [1, 0],
        "test_flaky": [1, 2],
        "test_fail": [0, 3],
        "test_setup_error": [0, 3],
        "test_flaky_setup": [1, 1],
        "test_flaky_teardown": [1, 1],
        "test_teardown_error": [0, 3],
        "test_fail_and_teardown_error": [0, 3],
        "test_subtests": [0, 3],
    }
    assert "Left out 2 rows with neither a success nor a failure: 'skipped'." in result.notes


def test_pytest_duplicates_are_not_reruns(tmp_path):
    arguments = ("--keep-duplicates", "test_suite.py", "test_suite.py", "-k", "_pass or _skip")
    assert tally(run_pytest(tmp_path, *arguments)).counts.tolist() == [[2, 0]]


def test_flaky_teardown_of_only_test_is_a_failed_attempt(tmp_path):
    result = tally(run_pytest(tmp_path, "--reruns=2", "-k", "test_flaky_teardown"))
    assert result.counts.tolist() == [[1, 1]]
    assert any("--keep-duplicates" in note for note in result.notes)


def test_always_skipped_test_is_named_once(tmp_path):
    for name in "1.xml", "2.xml":
        (tmp_path / name).write_text(SUREFIRE_REPORT)
    notes = [note for note in tally(tmp_path, by="test").notes if "only skipped" in note]
    assert notes == ["A report has only skipped attempts of 1 test: 'app.CartTest.ignored'."]


def test_repeated_cases_of_other_producers_are_passes(tally_content):
    report = build_report('<testcase classname="A" name="x"/>' * 3, name="A", tests=1)
    assert tally_content(report).counts.tolist() == [[3, 0]]


def test_surefire_attempts_are_rows_in_execution_order(tmp_path):
    (path := tmp_path / "report.xml").write_text(SUREFIRE_REPORT)
    sequence = load_sequence(path, {"categories": OUTCOMES}).sequence
    assert [sequence.labels[code] for code in sequence.codes] == [
        *("failed", "error", "passed"),
        *("failed", "failed", "error"),
        *("skipped", "passed"),
    ]
    assert get_rate_counts(tally(path, by="test"))["app.CartTest.flaky"] == [1, 2]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [2, 5]),
        ({"outcome": "outcome"}, [2, 5]),
        ({"success": "passed"}, [2, 5]),
        ({"success": "failed,error"}, [5, 2]),
        ({"failure": "error"}, [5, 2]),
        ({"success": "skipped"}, [1, 7]),
        ({"success": "passed", "failure": "failed"}, [2, 3]),
    ],
)
def test_options_override_default_labels(tally_content, options, expected):
    assert tally_content(SUREFIRE_REPORT, **options).counts.tolist() == [expected]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_nested_suites_and_status_attributes(tally_content, get_cell_counts, encoding):
    inner_suite = '<testsuite name="inner"><testcase name="é" status="notrun"/></testsuite>'
    report = build_report(f'<testcase classname=" é" name=" é"/>{inner_suite}', name="outer")
    result = tally_content(report.encode(encoding), by=["suite", "test"], categories=OUTCOMES)
    nonzero_cells = {key for key, count in get_cell_counts(result).items() if count}
    assert nonzero_cells == {("outer", "é", "passed"), ("inner", "é", "skipped")}


def test_names_that_differ_in_case_are_distinct(tally_content):
    report = build_report('<testcase name="x[a]"/><testcase name="x[A]"><failure/></testcase>')
    assert get_rate_counts(tally_content(report, by="test")) == {"x[a]": [1, 0], "x[A]": [0, 1]}


@pytest.mark.parametrize("offsets", [[""], ["+02:00"], ["", "+00:00", "Z"]])
def test_changes_orders_reports_by_timestamp(tmp_path, offsets):
    for day in range(1, 31):
        result = "<failure/>" if day > 15 else ""
        content = f'<testcase name="a">{result}</testcase><testcase name="b"/>'
        timestamp = f"2026-03-{day:02}T12:00:00{offsets[day % len(offsets)]}"
        (tmp_path / f"{day * 7 % 31}.xml").write_text(build_report(content, timestamp=timestamp))
    (tmp_path / "empty.xml").write_text("<testsuites/>")
    table = changes(str(tmp_path / "*.xml"), by="test").table
    assert [start.day for start in table.filter(test="a")["start_time"]] == [1, 16]
    assert table.filter(test="b").height <= 1


def test_report_without_timestamp_is_not_dropped(tmp_path):
    (tmp_path / "1.xml").write_text(build_report('<testcase name="a"/>', timestamp="2026-03-01"))
    (tmp_path / "2.xml").write_text(build_report('<testcase name="a"><error/></testcase>'))
    assert load_sequence(tmp_path / "*.xml", {}).counts.tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE x [<!ENTITY a "b">]><testsuite><testcase name="&a;"/></testsuite>', "entit"),
        ('<!DOCTYPE x [<!ENTITY a SYSTEM "a.txt">]><testsuite>&a;</testsuite>', "entit"),
        ("<testsuite>" * 101 + "</testsuite>" * 101, "100 levels"),
        (SUREFIRE_REPORT[:-30], "truncated"),
        ("<testsuites/>", "no usable rows"),
    ],
    ids=["internal entity", "external entity", "depth", "truncated", "empty"],
)
def test_invalid_report_is_rejected(tally_content, content, message):
    with pytest.raises(InputError, match=message):
        tally_content(content)


def test_size_limit_is_enforced(tally_content, monkeypatch):
    monkeypatch.setattr(junit, "MAX_LOG_BYTES", 100)
    with pytest.raises(InputError, match="limit"):
        tally_content(SUREFIRE_REPORT)
