"""Resolution of the options that define several metrics: `outcome`, `successes` and `funnel`."""

from itertools import pairwise

from tallybayes.data.model.roles import Metric
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import unescape_column_name
from tallybayes.data.parsing.integers import convert_flag_labels, parse_count_series
from tallybayes.data.sources.base import Source
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError

_SAMPLE_ROW_COUNT = 1000


def resolve_metrics(source: Source, read_options: ReadOptions) -> tuple[Metric, ...]:
    """Return the metrics in the order given, or none if the options name a single measure."""
    columns = source.columns
    if read_options.funnel:
        return _build_funnel_metrics(columns.resolve_names(read_options.funnel, "funnel"))
    if len(outcomes := columns.resolve_names(read_options.outcome, "outcome")) > 1:
        return tuple(Metric(unescape_column_name(name), outcome=name) for name in outcomes)
    if len(successes := columns.resolve_names(read_options.successes, "successes")) < 2:
        return ()
    if read_options.trials is None or read_options.failures is not None:
        raise InputError(
            f"successes names several columns ({format_labels(successes)}), which cannot share "
            "failures. Give trials, and omit failures.",
            "failures",
        )
    trials = columns.resolve_name(read_options.trials, "trials")
    return tuple(Metric(unescape_column_name(name), totals=(name, trials)) for name in successes)


def has_flag_steps(source: Source, steps: tuple[str, ...]) -> bool:
    """Return whether the first rows of the funnel columns `steps` hold flags, and not totals."""
    sample = source.read_head(_SAMPLE_ROW_COUNT)
    counts = (parse_count_series(convert_flag_labels(sample[name]), None) for name in steps)
    return not any((column > 1).any() for column in counts)


def _build_funnel_metrics(steps: tuple[str, ...]) -> tuple[Metric, ...]:
    """Return each step over the previous one, then the last step over the first."""
    if len(steps) < 2:
        raise InputError(
            f"funnel names only {format_labels(steps)}, but needs at least two different columns, "
            "one per step, in order.",
            "funnel",
        )
    pairs = dict.fromkeys([*pairwise(steps), (steps[0], steps[-1])])
    return tuple(
        Metric("/".join(map(unescape_column_name, (later, earlier))), totals=(later, earlier))
        for earlier, later in pairs
    )
