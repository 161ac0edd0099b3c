"""The `rank` verb: hierarchical shrinkage of group rates, sorted within each partition."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallybayes.analyses.common.direction import DirectionArgument, resolve_directions
from tallybayes.analyses.common.effective_counts import compute_unit_moments, count_units
from tallybayes.analyses.common.game_columns import OUTCOME_COLUMN_NAMES, PLAYER_COLUMN_NAMES
from tallybayes.analyses.common.priors import Prior, resolve_prior
from tallybayes.analyses.common.quantity import Quantity, resolve_quantity
from tallybayes.analyses.common.reductions import parse_reduction
from tallybayes.analyses.common.result import build_base_fields
from tallybayes.analyses.common.scores import ScoresArgument
from tallybayes.analyses.common.tables import (
    build_result_table,
    compute_independent_counts,
    partition_groups,
    rename_group_columns,
    sum_trials,
)
from tallybayes.analyses.rank.fit import DistinctRows, RankFit, RowSummary
from tallybayes.analyses.rank.independent import convert_moments_to_counts, fit_independent_groups
from tallybayes.analyses.rank.result import Ranking
from tallybayes.data.design import load_design
from tallybayes.data.labeled_rows import find_named_column
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.histograms import CountHistogram
from tallybayes.data.options import DataInput, DataOptions
from tallybayes.data.parsing.columns import ColumnResolver
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.distributions.beta import Beta
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.numerics.base.parallel import run_concurrently, run_in_blocks
from tallybayes.numerics.base.ragged import compute_offsets, sort_rows
from tallybayes.typing import BoolArray, ColumnName, ColumnNames, FloatArray, IntArray
from tallybayes.validation import compute_tail_probability
lazy from tallybayes.analyses.rank.paired import collect_shared_items, fit_paired_groups

_OPTIONAL_COLUMNS = {"items", "clusters", "cluster_mean", "effective_trials"}


def rank(
    data: DataInput,
    *,
    within: ColumnNames = None,
    pair: ColumnNames = None,
    cluster: ColumnName | Literal[False] | None = None,
    reduce: str = "mean",
    scores: ScoresArgument = None,
    lower_is_better: DirectionArgument = False,
    prior: Prior = None,
    level: float = 0.95,
    **options: Unpack[DataOptions],
) -> Ranking:
    """Who is really best, among many?

    Example: tallybayes rank league.csv --successes hits --trials at_bats --by player

    Args:
        data: A file, a data frame, a tally, or counts such as A=2/2 B=190/200.
        within: Columns that partition the groups. Each partition is ranked separately.
        pair: Columns that identify the items that all groups share. Default: a column named as
            a unit, such as task_id, if the groups share its values.
        cluster: Column that identifies people or items whose repeated trials are not independent.
            Default: a column named as a unit, if its values repeat and are not shared.
        reduce: How the trials of an item or cluster become one value: mean, any, all, pass@5
            or pass^3.
        scores: Rank by the mean score. True for numeric categories, one number per category,
            a mapping from category to number, or nps for the net promoter score.
        lower_is_better: Rank the lowest first, in all metrics or in those named.
        prior: The prior of the groups' mean rate. Default: flat, rescaled if an outcome is rare.
            With pair, the prior of each group's rate before shrinkage.
        level: The probability of each credible interval.
    """
    tail, reduction = compute_tail_probability(level), parse_reduction(reduce)
    design = load_design(
        data,
        options,
        cluster=cluster,
        pair=pair,
        within=within,
        is_comparison=True,
        is_ranking=True,
        has_scores=scores is not None and scores is not False,
        min_cluster_size=reduction.subset_size or 1,
    )
    count_data, quantity = design.count_data, resolve_quantity(design, scores, reduction)
    ratings_hint = _suggest_ratings(count_data)
    if not (count_data.is_rate or quantity.scores):
        raise InputError(
            f"rank requires a rate, but the outcomes are {format_labels(count_data.categories)}. "
            f"Give success, the outcome to rank by, or scores. {ratings_hint}".strip(),
            "success",
        )
    alpha = resolve_prior(prior, 2)
    if design.pair:
        count_data, item_values = collect_shared_items(design, quantity)
    if ratings_hint:
        notes = (*count_data.typed_notes, Note(NoteKind.ANALYSIS, ratings_hint))
        count_data = replace(count_data, typed_notes=notes)
    partitions, group_partitions = _partition_ranked_groups(count_data.groups, design.within)
    metrics = partitions.to_series() if count_data.has_metrics else count_data.metric_name
    directions = resolve_directions(lower_is_better, metrics, max(partitions.height, 1))

    # With plain counts, the statistics are computed once per distinct row.
    is_plain = not (design.pair or design.cluster or quantity.scores or count_data.weights)
    rows = DistinctRows.from_keys(group_partitions, *(count_data.counts.T if is_plain else ()))
    is_reversed = directions.repeat(np.diff(rows.find_partition_offsets()))
    observed = _build_observed_columns(count_data, rows, quantity)
    fit: RankFit
    if design.pair:
        fit = fit_paired_groups(item_values, alpha, tail, is_reversed)
        item_counts = np.array([len(values) for values in item_values])
        observed["items"] = item_counts[rows.partition_indices]
        observed["cluster_mean"] = np.concatenate([values.mean(axis=0) for values in item_values])
    elif is_plain:
        successes, trials = observed["successes"], observed["trials"]
        fit = fit_independent_groups(rows, successes, trials, alpha, tail, is_reversed)
    else:
        moments, unit_columns = _summarize_units(count_data, design.clusters, rows, quantity)
        observed |= unit_columns
        effective_counts = convert_moments_to_counts(moments, rows.partition_indices)
        fit = fit_independent_groups(rows, *effective_counts, alpha, tail, is_reversed)

    # Sort the distinct rows, then expand them to one row per group.
    order, ranks = _compute_ranks(rows, fit.means, is_reversed, observed["trials"] > 0)
    reserved_names = ["rank_lower", "rank_upper", *_OPTIONAL_COLUMNS & observed.keys()]
    groups = rename_group_columns(count_data, reserved_names).groups
    tasks: list[Callable[[], Any]] = [
        partial(fit.summarize_rows, order),
        lambda: groups[pl.Series(rows.list_groups(order).astype(np.uint32))],
        lambda: {name: values.take(order) for name, values in observed.items()},
    ]
    summary, sorted_groups, sorted_observed = run_concurrently(tasks, groups.height)
    columns = {"rank": ranks, **sorted_observed, **summary.columns}
    columns |= _build_rank_bounds(summary, ranks, columns["trials"], tail)
    columns, row_indices = quantity.scale_columns(columns), order
    if rows.has_merged_groups:
        multiplicities = rows.take_multiplicities(order)
        repeats = [partial(values.repeat, multiplicities) for values in (order, *columns.values())]
        row_indices, *expanded = run_concurrently(repeats, groups.height)
        columns = dict(zip(columns, expanded, strict=True))
    group_counts = np.add.reduceat(rows.multiplicities, rows.find_partition_offsets()[:-1])
    partition_columns = {"groups": group_counts, "differ": fit.is_heterogeneous}
    return Ranking(
        table=build_result_table(sorted_groups, columns),
        population=Beta(*(shape if design.within else shape[0] for shape in fit.population_shapes)),
        contests=build_result_table(partitions, partition_columns),
        alpha=fit.prior if design.within else fit.prior[0],
        by=tuple(groups.columns),
        quantity=quantity,
        pair=design.pair,
        cluster=design.cluster,
        _directions=directions,
        _fit=fit,
        _row_indices=row_indices,
        **build_base_fields(count_data, level),
    )


def _suggest_ratings(count_data: CountData) -> str:
    """Return a warning if the columns are named as those of games, and otherwise ''."""
    outcomes = ColumnResolver(count_data.roles.outcome_columns, "the data")
    if not find_named_column(outcomes, OUTCOME_COLUMN_NAMES):
        return ""
    groups = ColumnResolver(count_data.by, "the data")
    if not (column := find_named_column(groups, list(chain(*PLAYER_COLUMN_NAMES)))):
        return ""
    return (
        f"If {quote_label(column)} is one side of a game or vote, use ratings: rank ignores the "
        "opponents, and the games on the other side."
    )


def _build_observed_columns(
    count_data: CountData, rows: DistinctRows, quantity: Quantity
) -> dict[str, NDArray[Any]]:
    """Return each row's `successes` (unless there are scores), `trials` and `mle` in [0, 1]."""
    counts = rows.select_rows(count_data.counts)
    columns = {} if quantity.scores else {"successes": counts[:, 0].copy()}
    columns["trials"] = trials = sum_trials(counts)
    if count_data.weights:
        counts = rows.select_rows(compute_independent_counts(count_data))
        columns["effective_trials"] = trials = sum_trials(counts)
    totals = counts @ quantity.scores.scaled_values if quantity.scores else counts[:, 0]
    with np.errstate(invalid="ignore"):  # With no trials, 0/0 gives the intended NaN.
        return columns | {"mle": totals / trials}


def _summarize_units(
    count_data: CountData, clusters: CountHistogram | None, rows: DistinctRows, quantity: Quantity
) -> tuple[FloatArray, dict[str, NDArray[Any]]]:
    """Return each row's unit moments and, with `clusters`, their count and mean as columns."""
    counts = compute_independent_counts(count_data)
    moments = compute_unit_moments(counts, clusters, quantity.scores, quantity.reduction)
    moments = rows.select_rows(moments)
    if clusters is None:
        return moments, {}
    cluster_counts = count_units(moments)
    with np.errstate(invalid="ignore"):
        return moments, {"clusters": cluster_counts, "cluster_mean": moments[:, 0] / cluster_counts}


def _build_rank_bounds(
    summary: RowSummary, ranks: IntArray, trials: IntArray, tail: float
) -> dict[str, IntArray]:
    """Return `rank_lower` and `rank_upper`, extended to contain `ranks`. Overwrites `summary`."""

    def adjust_block(block: slice) -> None:
        # `p_best` is more accurate than the bounds, so it decides whether they include rank 1.
        bounds, p_best = summary.rank_bounds[:, block], summary.columns["p_best"][block]
        best, worst = np.maximum(bounds, 2, out=bounds)
        best[(p_best > tail) | (trials[block] == 0)], worst[p_best >= 1 - tail] = 1, 1
        np.minimum(best, ranks[block], out=best)
        np.maximum(worst, ranks[block], out=worst)

    run_in_blocks(adjust_block, len(ranks))
    return {"rank_lower": summary.rank_bounds[0], "rank_upper": summary.rank_bounds[1]}


def _partition_ranked_groups(
    groups: pl.DataFrame, within_columns: Sequence[str]
) -> tuple[pl.DataFrame, IntArray]:
    """Return `partition_groups`, or raise `InputError` if no partition has two groups."""
    if groups.height > 1:
        partitions, group_partitions = partition_groups(groups, within_columns)
        if partitions.height < groups.height:
            return partitions, group_partitions
    scope = " with the same value of within" if within_columns else ""
    raise InputError(
        f"rank requires two groups or more{scope}. Give by, the column that identifies them.", "by"
    )


def _compute_ranks(
    rows: DistinctRows, means: FloatArray, is_reversed: BoolArray, has_trials: BoolArray
) -> tuple[IntArray, IntArray]:
    """Return the stable order of the rows by partition and from best to worst, and its ranks.

    Tied rows get the minimum rank. A row with no trials has only the population's mean, and is
    ranked last.
    """
    # Non-negative floats are in the same order as their bits.
    mean_bits = np.abs(means).view(np.int64)
    min_bits, max_bits = mean_bits.min(), mean_bits.max()
    sort_keys = np.subtract(max_bits, mean_bits, out=mean_bits)
    np.subtract(max_bits - min_bits, sort_keys, out=sort_keys, where=is_reversed)
    sort_keys[~has_trials] = max_bits - min_bits + 1
    order, is_boundary = sort_rows(rows.partition_indices, sort_keys)
    ranks, offsets = compute_offsets(rows.take_multiplicities(order)), rows.find_partition_offsets()
    preceding_groups = ranks[offsets[:-1]]
    ranks *= is_boundary
    ranks = np.maximum.accumulate(ranks, out=ranks)[:-1]
    ranks -= (preceding_groups - 1).repeat(np.diff(offsets))
    return order, ranks
