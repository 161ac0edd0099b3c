"""The reader of JUnit XML test reports, which gives one row per attempt of a test."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from xml.parsers import expat

import polars as pl

from tallybayes.data.limits import MAX_LOG_BYTES, MAX_XML_DEPTH, check_file_size
from tallybayes.data.sources.base import PolarsSource, Source, make_read_error
from tallybayes.data.sources.defaults import RateLabels, SourceDefaults
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.display.formatting import format_count_with_noun, format_labels
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind

_PASSED, _FAILED, _ERROR, _SKIPPED = "passed", "failed", "error", "skipped"
_COLUMNS = ("test", "suite", "outcome", "timestamp", "class", "name")
_SUITE_TAGS = ("testsuites", "testsuite")
_RESULT_TAGS = {"failure": _FAILED, "error": _ERROR, "skipped": _SKIPPED}  # By precedence.
# Surefire's other attempts: those before a passing rerun, and those after a first failure.
_EARLIER_ATTEMPT_TAGS = {"flakyFailure": _FAILED, "flakyError": _ERROR}
_LATER_ATTEMPT_TAGS = {"rerunFailure": _FAILED, "rerunError": _ERROR}
# The `status` attribute, which GoogleTest, CTest and others may write without a child element.
_STATUS_OUTCOMES = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "pending", "untested"), _SKIPPED),
    **dict.fromkeys(("fail", "failed"), _FAILED),
    "error": _ERROR,
}
_PYTEST_NAMES = ("pytest", "pytest tests")
_PYTEST_SUITE_ATTRIBUTES = ["name", "errors", "failures", "skipped", "tests", "time", "timestamp"]


@dataclass(slots=True)
class _TestCase:
    """One `testcase` element."""

    class_name: str
    name: str
    timestamp: str | None
    status_outcome: str
    child_tags: list[str] = field(default_factory=list)
    has_teardown_error: bool = False

    @property
    def test(self) -> str:
        """The class and the name. Jest writes the same text in both."""
        has_class = self.class_name not in ("", self.name)
        return f"{self.class_name}.{self.name}" if has_class else self.name

    @property
    def outcome(self) -> str:
        """The outcome of the attempt that the element itself describes."""
        outcomes = (outcome for tag, outcome in _RESULT_TAGS.items() if tag in self.child_tags)
        return next(outcomes, self.status_outcome)


@dataclass(slots=True, eq=False)
class _TestSuite:
    """One `testsuite` or `testsuites` element, with the cases that are its direct children."""

    name: str | None = None
    timestamp: str | None = None
    declared_test_count: str | None = None
    is_pytest: bool = False
    cases: list[_TestCase] = field(default_factory=list)


class _ReportParser:
    """Collects the test cases from the events of an Expat parser. Text content is discarded."""

    def __init__(self, file: LocalFile) -> None:
        self._file = file
        self._suites: list[_TestSuite] = []
        self._stack: list[_TestSuite | _TestCase | None] = [_TestSuite()]

    def parse_suites(self) -> list[_TestSuite]:
        """Return every suite, in document order."""
        parser = expat.ParserCreate("utf-8")  # The file is transcoded, whatever it declares.
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = lambda _tag: self._stack.pop()
        parser.EntityDeclHandler = self._reject_entity
        try:
            with self._file.path.open("rb") as stream:
                parser.ParseFile(stream)
        except expat.ExpatError as error:
            raise make_read_error(self._file.name, error) from None
        return self._suites

    def _reject_entity(self, *_declaration: object) -> None:
        raise InputError(
            f"{self._file.name} declares an XML entity, and entities are not expanded. Remove its "
            "DOCTYPE declaration.",
            parameter="data",
        )

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._stack) > MAX_XML_DEPTH:
            raise InputError(
                f"{self._file.name} is nested more than {MAX_XML_DEPTH} levels deep, which is the "
                "limit.",
                parameter="data",
            )
        parent = self._stack[-1]
        node: _TestSuite | _TestCase | None = None
        name = attributes.get("name", "").strip()
        if isinstance(parent, _TestCase):
            parent.child_tags.append(tag)
            if tag == "error" and attributes.get("message", "").startswith("failed on teardown"):
                parent.has_teardown_error = True
        elif parent is not None and tag in _SUITE_TAGS:
            node = _TestSuite(
                name=name or parent.name,
                timestamp=attributes.get("timestamp") or parent.timestamp,
                declared_test_count=attributes.get("tests"),
                is_pytest=parent.is_pytest or _is_pytest_suite(attributes),
            )
            self._suites.append(node)
        elif parent is not None and tag == "testcase":
            node = _TestCase(
                class_name=attributes.get("classname", "").strip(),
                name=name,
                timestamp=attributes.get("timestamp") or parent.timestamp,
                status_outcome=_STATUS_OUTCOMES.get(attributes.get("status", "").lower(), _PASSED),
            )
            parent.cases.append(node)
        elif parent is not None:  # An unknown wrapper does not hide the cases inside it.
            node = parent
        self._stack.append(node)


def open_junit_report(file: LocalFile) -> Source:
    """Open a JUnit XML report that is encoded in UTF-8."""
    check_file_size(file.name, file.path.stat().st_size, MAX_LOG_BYTES)
    suites = _ReportParser(file).parse_suites()
    rows = [
        (case.test, suite.name, outcome, case.timestamp, case.class_name, case.name)
        for suite in suites
        for case, outcome in _iter_attempts(suite)
    ]
    frame = pl.DataFrame(rows, schema=dict.fromkeys(_COLUMNS, pl.String), orient="row")
    source = PolarsSource(frame, file.name)
    has_times = all(map(_is_iso_timestamp, frame["timestamp"].unique()))
    source.defaults = SourceDefaults(
        outcome_columns=("outcome",),
        rate_labels={"outcome": RateLabels((_PASSED,), (_FAILED, _ERROR))},
        time="timestamp" if has_times else None,
        case="keep",  # test_parse[a] and test_parse[A] are different tests.
    )
    skipped_tests = frame.filter((pl.col("outcome") == _SKIPPED).all().over("test"))["test"]
    if names := skipped_tests.unique().sort().to_list():
        tests = format_count_with_noun(len(names), "test")
        text = f"A report has only skipped attempts of {tests}: {format_labels(names, 3)}."
        source.notes.append(Note(NoteKind.SOURCE, text))
    if any(map(_has_ambiguous_repeats, suites)):
        text = (
            f"Read the repeats of the only test in {file.name} as reruns after a failed teardown. "
            "pytest writes the same report for passes under --keep-duplicates."
        )
        source.notes.append(Note(NoteKind.SOURCE, text))
    return source


def _has_ambiguous_repeats(suite: _TestSuite) -> bool:
    """Return whether a pytest suite repeats its only test, and counts every attempt in `tests`."""
    return (
        suite.is_pytest
        and suite.declared_test_count == str(len(suite.cases))
        and len({case.test for case in suite.cases}) == 1
        and any(case.outcome == _PASSED for case in suite.cases[:-1])
    )


def _is_iso_timestamp(text: str | None) -> bool:
    try:
        datetime.fromisoformat(text or "")
    except ValueError:
        return False
    return True


def _is_pytest_suite(attributes: dict[str, str]) -> bool:
    """Recognize pytest by its default names or, under `junit_suite_name`, its attribute order."""
    leading_attributes = list(attributes)[: len(_PYTEST_SUITE_ATTRIBUTES)]
    return attributes.get("name") in _PYTEST_NAMES or leading_attributes == _PYTEST_SUITE_ATTRIBUTES


def _iter_attempts(suite: _TestSuite) -> Iterator[tuple[_TestCase, str]]:
    """Yield the case and the outcome of each attempt, in the order of execution."""
    cases = _drop_duplicate_teardown_errors(suite.cases) if suite.is_pytest else suite.cases
    has_reruns = suite.is_pytest and _has_pytest_reruns(suite, cases)
    last_cases = {case.test: case for case in cases}
    for case in cases:
        is_rerun = has_reruns and case.outcome == _PASSED and last_cases[case.test] is not case
        outcomes = (
            *map(_EARLIER_ATTEMPT_TAGS.get, case.child_tags),
            _FAILED if is_rerun else case.outcome,
            *map(_LATER_ATTEMPT_TAGS.get, case.child_tags),
        )
        yield from ((case, outcome) for outcome in outcomes if outcome)


def _drop_duplicate_teardown_errors(cases: Sequence[_TestCase]) -> list[_TestCase]:
    """Drop the second element that pytest writes for an attempt that fails in call and teardown."""
    previous_outcomes: dict[str, str] = {}
    distinct_cases = []
    for case in cases:
        if not (case.has_teardown_error and previous_outcomes.get(case.test) == _FAILED):
            distinct_cases.append(case)
        previous_outcomes[case.test] = case.outcome
    return distinct_cases


def _has_pytest_reruns(suite: _TestSuite, cases: Sequence[_TestCase]) -> bool:
    """Return whether a case with no result that is followed by the same test is a failed attempt.

    pytest-rerunfailures writes such a case for each failed attempt, and omits it from the `tests`
    attribute. `--keep-duplicates` and xdist's `--dist each` repeat passing tests, and include
    them. Subtests and teardown failures also increase `tests`, so it may equal the number of cases
    by coincidence. Consecutive attempts are then reruns, unless several tests all have the same
    number of attempts.
    """
    if suite.declared_test_count != str(len(cases)):
        return True
    tests = [case.test for case in cases]
    has_consecutive_attempts = any(first == second for first, second in pairwise(tests))
    attempt_counts = Counter(tests).values()
    return has_consecutive_attempts and (len(attempt_counts) == 1 or len(set(attempt_counts)) > 1)
