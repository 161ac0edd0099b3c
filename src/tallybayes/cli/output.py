"""The output options of each `OutputKind`, and the code that prints and saves."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import polars as pl

from tallybayes import output
from tallybayes.analyses.common.result import Result
from tallybayes.cli.exit_status import ExitStatus
from tallybayes.cli.gates import Gate
from tallybayes.cli.progress import show_progress
from tallybayes.data.tally import Tally
from tallybayes.display.figures import infer_image_format
from tallybayes.display.tables import wrap_sentences
from tallybayes.errors import InputError
from tallybayes.output.text import format_json
from tallybayes.registry import OutputKind, VerbSpec
from tallybayes.validation import expand_comma_lists
lazy from tallybayes.analyses.track.monitor import STOPPING_VERDICTS
lazy from tallybayes.cli.follow import print_steps
lazy from tallybayes.reporting.verb import validate_report_path


def _print_notes(notes: Sequence[str]) -> None:
    if notes:
        sys.stdout.flush()
        print(wrap_sentences(notes), file=sys.stderr)


@dataclass(frozen=True)
class VerbCall:
    """A verb with its parsed arguments."""

    verb: VerbSpec
    arguments: Sequence[Any]
    options: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class OutputOptions(ABC):
    """The options that say what to do with a verb's result."""

    def write_output(self, call: VerbCall) -> ExitStatus:
        """Validate the options, run `call`, save, and only then print."""
        gate = self._create_gate(call)
        self._validate_paths()
        with show_progress():
            result = call.verb.load_function()(*call.arguments, **call.options)
            gate.validate_result(result)
            self._save_result(result)
        self._print_result(result)
        return _report_findings(gate.select_findings(result))

    def _create_gate(self, call: VerbCall) -> Gate:
        return Gate(call.verb, call.options, ())

    @abstractmethod
    def _validate_paths(self) -> None: ...

    @abstractmethod
    def _save_result(self, result: Any) -> None: ...

    @abstractmethod
    def _print_result(self, result: Any) -> None: ...


def _report_findings(findings: Sequence[str]) -> ExitStatus:
    """Name the `findings` of `--fail-on` that occurred, and return the exit status."""
    if findings:
        _print_notes([f"Exit status 1, because of --fail-on {','.join(findings)}."])
    return ExitStatus.GATE_FAILED if findings else ExitStatus.SUCCESS


@dataclass(frozen=True, kw_only=True)
class GatedOutputOptions(OutputOptions):
    """The output option of every verb that has verdicts."""

    fail_on: Sequence[str] | None = None
    """Exit with status 1 if one of the given verdicts or decisions occurs: {findings}."""

    def _create_gate(self, call: VerbCall) -> Gate:
        findings = [finding.strip().lower() for finding in expand_comma_lists(self.fail_on or ())]
        gate = Gate(call.verb, call.options, findings)
        gate.validate_call()
        return gate


@dataclass(frozen=True, kw_only=True)
class TableOutputOptions(OutputOptions):
    """Output options of a verb that returns a tally or simulated outcomes."""

    format: Literal["text", "csv", "json"] = "text"
    """What to print."""
    output: Path | None = None
    """Save the table here, as CSV, Parquet, JSON or xlsx."""

    def _validate_paths(self) -> None:
        if self.output is not None:
            output.validate_table_path(self.output)

    def _save_result(self, result: Any) -> None:
        if self.output is not None:
            _wrap_outcomes(result).save(self.output)

    def _print_result(self, result: Any) -> None:
        self._print_table(result := _wrap_outcomes(result))
        _print_notes(result.notes)

    def _print_table(self, result: Any) -> None:
        if self.format == "text" and not isinstance(result, _SimulatedOutcomes):
            print(result.to_text())
            return
        table = result.to_serialized_table() if isinstance(result, Tally) else result.table
        if self.format == "json" and isinstance(result, Result):
            print(result.to_json())
        elif self.format == "json":
            print(format_json({"table": table, "notes": result.notes}))
        elif self.format == "csv" or self.output is None:
            output.write_csv(table, sys.stdout.buffer)


@dataclass(frozen=True, kw_only=True)
class ResultOutputOptions(TableOutputOptions):
    """Output options of a verb that returns a `Result`, which also has figures."""

    plot: Path | None = None
    """Save the figure here, as PNG, SVG or PDF."""
    kind: str | None = None
    """Which figure to draw, where there are several."""

    def _validate_paths(self) -> None:
        if self.plot is not None:
            infer_image_format(self.plot)
        elif self.kind is not None:
            raise InputError("kind selects a figure, so it requires plot, the figure's path.")
        super()._validate_paths()

    def _save_result(self, result: Any) -> None:
        if self.plot is not None:
            result.save_plot(self.plot, self.kind)
        super()._save_result(result)


@dataclass(frozen=True, kw_only=True)
class DecisionOutputOptions(GatedOutputOptions, ResultOutputOptions):
    """Output options of a verb that returns a `Decision`."""


@dataclass(frozen=True, kw_only=True)
class FollowOutputOptions(DecisionOutputOptions):
    """Output options of a verb that has a `VerbSpec.follow_function_name`."""

    follow: bool = False
    """Print a line as rows arrive on standard input or in a growing file, until its end or
    Ctrl-C. With --fail-on above or below, stop as soon as that verdict occurs."""

    def write_output(self, call: VerbCall) -> ExitStatus:
        """With `follow`, print the steps as they arrive, and then the final result."""
        if not self.follow:
            return super().write_output(call)
        gate = self._create_gate(call)
        for name in "output", "plot", "kind":
            if getattr(self, name) is not None:
                raise InputError(
                    f"follow retains no past steps, so omit {name}. To save the steps, give "
                    "--format csv and redirect standard output.",
                    name,
                )
        stop_on = [finding for finding in gate.findings if finding in STOPPING_VERDICTS]
        follow = call.verb.load_function(call.verb.follow_function_name)
        monitor = follow(*call.arguments, stop_on=stop_on, **call.options)
        printed_notes: list[str] = []

        def print_new_notes(result: Result) -> None:
            _print_notes([note for note in result.notes if note not in printed_notes])
            printed_notes.extend(result.notes)

        result, is_interrupted = print_steps(monitor, self.format, print_new_notes)
        if self.format == "text":
            print(f"\n{result.to_text()}")
        else:
            _print_notes(result.build_summary().sentences)
        print_new_notes(result)
        status = _report_findings(gate.select_findings(result))
        return status or (ExitStatus.INTERRUPTED if is_interrupted else ExitStatus.SUCCESS)


@dataclass(frozen=True, kw_only=True)
class PageOutputOptions(GatedOutputOptions):
    """Output options of a verb that returns a `Report`."""

    output: Path | None = None
    """Save the page here. Without it, the page goes to a redirected standard output."""

    def _validate_paths(self) -> None:
        if self.output is not None:
            validate_report_path(self.output)
        elif sys.stdout.isatty():
            raise InputError("output is required in a terminal, as in --output report.html.")

    def _save_result(self, result: Any) -> None:
        if self.output is not None:
            result.save(self.output)

    def _print_result(self, result: Any) -> None:
        sys.stdout.write(result if self.output is None else f"{result.to_text()}\n")
        _print_notes(result.notes)


@dataclass(frozen=True)
class _SimulatedOutcomes:
    """Outcomes that print as untruncated CSV, so that another verb can read them from a pipe."""

    table: pl.DataFrame
    notes: tuple[str, ...] = ()

    def save(self, path: Path) -> None:
        output.save_table(self.table, path)


def _wrap_outcomes(result: Any) -> Any:
    """Return a result or a tally unchanged, and an array of outcomes as a table."""
    if isinstance(result, Result | Tally):
        return result
    return _SimulatedOutcomes(pl.DataFrame({"outcome": result}))


def select_output_class(verb: VerbSpec) -> type[OutputOptions]:
    """Return the dataclass whose fields are the output options of `verb`."""
    match verb.output_kind:
        case OutputKind.TABLE:
            return TableOutputOptions
        case OutputKind.PAGE:
            return PageOutputOptions
        case _ if verb.follow_function_name:
            return FollowOutputOptions
        case _:
            return DecisionOutputOptions if verb.findings else ResultOutputOptions
