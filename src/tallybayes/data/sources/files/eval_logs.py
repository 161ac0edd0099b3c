"""The readers of Inspect logs and of lm-evaluation-harness samples."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
lazy import lzma
lazy import zipfile
lazy import zlib
lazy from compression.zstd import ZstdError

from tallybayes.data.limits import MAX_JSON_BYTES, check_file_size, compute_decompression_limit
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.parsing.labels import convert_to_label
from tallybayes.data.sources.base import Source, make_read_error
from tallybayes.data.sources.defaults import RateLabels
from tallybayes.data.sources.files.json_records import Record, RecordsSource, parse_json_document
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.validation import expand_comma_lists

# header.json is written when a run ends, so an interrupted run has only the second member.
_HEADER_MEMBERS = ("header.json", "_journal/start.json")
_SAMPLE_MEMBER_PATTERN = re.compile(r"(?s)(samples/.*_epoch_\d+)(/sample)?\.json")
_INSPECT_COLUMNS = ("model", "task", "item", "epoch", "target", "metadata")
_CORRECT, _INCORRECT, _NO_ANSWER, _PARTIAL = "C", "I", "N", "P"

_HARNESS_KEYS = frozenset({"doc_id", "resps", "filtered_resps"})
_HARNESS_PROMPT_KEYS = ("arguments", "resps")  # Most of a file's size, and never labels.
_HARNESS_FILTER_COLUMN = "filter"
_HARNESS_PRIMARY_METRIC = "acc"


class _InspectSource(RecordsSource):
    """The samples of one Inspect log, all of which belong to `task`."""

    @property
    def task(self) -> str:
        """The name of the task."""
        return str(self._records[0]["task"])

    def add_task_prefix(self) -> None:
        """Prefix each `item` with the task."""
        self._records = [row | {"item": f"{self.task}/{row['item']}"} for row in self._records]
        text = "The logs have several tasks, so each item is named task/ID."
        self.notes.append(Note(NoteKind.LABELS, text))


def make_task_items_unique(sources: Sequence[Source], read_options: ReadOptions) -> None:
    """Make `item` unique across Inspect logs, whose sample IDs are unique only within a task.

    The IDs stay as they are if `by` has the task and an option names `item`, as to pair two tasks.
    """
    logs = [source for source in sources if isinstance(source, _InspectSource)]
    by, requested = (
        set(map(normalize_column_name, expand_comma_lists(names)))
        for names in (read_options.by or (), read_options.requested_columns)
    )
    if len({log.task for log in logs}) > 1 and not ("task" in by and "item" in requested):
        for log in logs:
            log.add_task_prefix()


def is_inspect_log(document: Any) -> bool:
    """Return whether a JSON document is an Inspect log, or the header of one."""
    specification = document.get("eval") if type(document) is dict else None
    return type(specification) is dict and all(
        type(specification.get(key)) is str for key in ("model", "task")
    )


def is_inspect_archive(member_names: Iterable[str]) -> bool:
    """Return whether a ZIP archive with `member_names` is an Inspect `.eval` log."""
    return not set(member_names).isdisjoint(_HEADER_MEMBERS)


def open_inspect_document(document: Record, source_name: str, read_options: ReadOptions) -> Source:
    """Open an Inspect log in the JSON format."""
    samples = document.get("samples")
    return _open_inspect_samples(
        document, samples if type(samples) is list else [], source_name, read_options
    )


def open_inspect_archive(file: LocalFile, read_options: ReadOptions) -> Source:
    """Open an Inspect log in the `.eval` format. One sample at a time is decompressed."""
    try:
        with zipfile.ZipFile(file.path) as archive:
            # A repeated name supersedes the earlier member, as when a sample is requeued.
            members = {member.filename: member for member in archive.infolist()}
            max_bytes = compute_decompression_limit(file.path.stat().st_size)
            total_bytes = sum(member.file_size for member in members.values())
            check_file_size(f"{file.name}, decompressed,", total_bytes, max_bytes)
            header_name = next(name for name in _HEADER_MEMBERS if name in members)
            header = _read_member(archive, header_name, file)
            if not is_inspect_log(header):
                raise _make_invalid_log_error(file.name, f"{header_name} names no model and task")
            samples = _iter_archive_samples(archive, members, file)
            return _open_inspect_samples(header, samples, file.name, read_options)
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        ZstdError,
        EOFError,
        OSError,
        RuntimeError,  # An encrypted member, or an unknown compression method.
    ) as error:
        raise make_read_error(file.name, error) from None


def _read_member(archive: zipfile.ZipFile, member_name: str, file: LocalFile) -> Any:
    name = f"member {quote_label(member_name)} of {file.name}"
    size_bytes = archive.getinfo(member_name).file_size
    check_file_size(f"The {name}", size_bytes, MAX_JSON_BYTES)
    with archive.open(member_name) as stream:
        return parse_json_document(stream.read(size_bytes + 1), name)


def _iter_archive_samples(
    archive: zipfile.ZipFile, members: Mapping[str, object], file: LocalFile
) -> Iterator[Any]:
    """Yield each sample. A chunked one is a directory, with its metadata in a separate member."""
    matches = filter(None, map(_SAMPLE_MEMBER_PATTERN.fullmatch, members))
    for prefix, member_name in {match[1]: match[0] for match in matches}.items():
        sample = _read_member(archive, member_name, file)
        if type(sample) is dict and (metadata_name := f"{prefix}/metadata.json") in members:
            sample["metadata"] = _read_member(archive, metadata_name, file)
        yield sample


def _open_inspect_samples(
    header: Record, samples: Iterable[Any], source_name: str, read_options: ReadOptions
) -> Source:
    rows, score_labels = [], dict[str, set[str]]()
    for sample in samples:
        if not _is_inspect_sample(sample):
            raise _make_invalid_log_error(source_name, "a sample has no valid id, epoch or scores")
        scores = dict(_iter_scores(sample.get("scores") or {}))
        for column, value in scores.items():
            score_labels.setdefault(column, set()).add(convert_to_label(value))
        rows.append(
            {key: header["eval"][key] for key in ("model", "task")}
            | {"item": sample["id"], "epoch": sample["epoch"]}
            | scores
            | {key: sample[key] for key in ("target", "metadata") if sample.get(key)}
        )
    if not score_labels:
        raise InputError(
            f"{source_name} is an Inspect log with no scored samples. Run `inspect score` on it, "
            "or rerun the evaluation without --no-log-samples.",
            parameter="data",
        )
    # An archive lists samples in order of completion. This is the order of the JSON format.
    rows.sort(key=lambda row: (row["epoch"], str(row["item"]).zfill(20)))
    source = _InspectSource(rows, source_name, read_options.requested_columns)
    source.defaults = replace(
        source.defaults,
        outcome_columns=tuple(score_labels),
        rate_labels={
            column: RateLabels((_CORRECT,), (_INCORRECT, *labels & {_NO_ANSWER}))
            for column, labels in score_labels.items()
            if labels <= {_CORRECT, _INCORRECT, _NO_ANSWER, ""}
        },
    )
    if not read_options.outcome_labels:
        source.notes += [
            Note(
                NoteKind.LABELS,
                f"Scorer {quote_label(column)} gives partial credit ('P'), so its grades are "
                "separate categories. For a rate, give success as C or as C,P.",
            )
            for column, labels in score_labels.items()
            if _PARTIAL in labels and column in expand_comma_lists(read_options.outcome or [column])
        ]
    if (status := header.get("status", "started")) != "success":
        text = f"The run in {source_name} has status {quote_label(status)}: samples may be missing."
        source.notes.append(Note(NoteKind.SOURCE, text))
    return source


def _is_inspect_sample(sample: Any) -> bool:
    if type(sample) is not dict or type(scores := sample.get("scores") or {}) is not dict:
        return False
    has_key = type(sample.get("id")) in (int, str) and type(sample.get("epoch")) is int
    return has_key and all(type(score) is dict for score in scores.values())


def _iter_scores(scores: Mapping[str, Record]) -> Iterator[tuple[str, Any]]:
    """Yield the column and value of each scalar score. A dictionary gives one for each key."""
    for scorer, score in scores.items():
        column = f"scores.{scorer}" if scorer in _INSPECT_COLUMNS else scorer
        value = score.get("value")
        items = value.items() if type(value) is dict else [(None, value)]
        for key, item in items:
            if type(item) not in (dict, list):
                is_unscored = item != item  # NaN.
                yield column if key is None else f"{column}.{key}", None if is_unscored else item


def _make_invalid_log_error(source_name: str, reason: str) -> InputError:
    return InputError(f"{source_name} is not a valid Inspect log: {reason}.", parameter="data")


def is_harness_sample(record: Any) -> bool:
    """Return whether a JSON value is a sample that lm-evaluation-harness logged."""
    return type(record) is dict and record.keys() >= _HARNESS_KEYS


def open_harness_samples(
    samples: Iterable[Record], source_name: str, read_options: ReadOptions
) -> Source:
    """Open the output of `lm_eval --log_samples`, which has a row per document and filter."""
    rows, metrics, occurrence_counts = [], dict[str, None](), Counter[str]()
    for sample in samples:
        row = {key: value for key, value in sample.items() if key not in _HARNESS_PROMPT_KEYS}
        if _HARNESS_FILTER_COLUMN not in row:  # Older versions log each filter without its name.
            document_id = convert_to_label(row.get("doc_id"))
            occurrence_counts[document_id] += 1
            row[_HARNESS_FILTER_COLUMN] = occurrence_counts[document_id]
        metrics |= dict.fromkeys(_list_harness_metrics(sample))
        rows.append(row)
    source = RecordsSource(rows, source_name, read_options.requested_columns)
    has_only_variants = _HARNESS_PRIMARY_METRIC in metrics and all(
        name.startswith(_HARNESS_PRIMARY_METRIC) for name in metrics
    )
    source.defaults = replace(
        source.defaults,
        outcome_columns=(_HARNESS_PRIMARY_METRIC,) if has_only_variants else tuple(metrics),
        partition_column=_HARNESS_FILTER_COLUMN,
    )
    return source


def _list_harness_metrics(sample: Record) -> list[str]:
    """Return the metrics with one number per sample. Older versions do not list them."""
    names = sample.get("metrics")
    return [
        key
        for key, value in sample.items()
        if isinstance(value, int | float)
        and (key in names if type(names) is list else key not in ("doc_id", "target"))
    ]
