"""`Ranking`, the result of `rank`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.priors import format_prior
from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.ranks import (
    MAX_JSON_PAIRWISE_ITEMS,
    MAX_PAIRWISE_ITEMS,
    build_pairwise_table,
)
from tallybayes.analyses.common.rate_phrases import format_rate_bound
from tallybayes.analyses.common.result import Result, Summary
from tallybayes.analyses.common.tables import format_qualified_group_name
from tallybayes.analyses.rank.fit import RankFit
from tallybayes.analyses.rank.plots import draw_funnel_plot, draw_rank_plot, draw_shrinkage_plot
from tallybayes.display.axes import compute_interval_figure_size
from tallybayes.display.figures import DEFAULT_FIGURE_SIZE, FigureSize
from tallybayes.display.formatting import (
    format_count_with_noun,
    format_label,
    format_labels,
    format_probability,
)
from tallybayes.display.tables import (
    DisplayColumn,
    make_count_interval_column,
    make_label_columns,
    make_value_column,
)
from tallybayes.distributions.beta import Beta
from tallybayes.errors import InputError
from tallybayes.numerics.base.ragged import compute_offsets
from tallybayes.typing import BoolArray, FloatArray, IntArray

_MAX_DESCRIBED_PARTITIONS = 5
_LEGEND_HEIGHT_INCHES = 0.3
_HOMOGENEITY_CLAUSE = "do not differ more than chance would make them, so their order may be luck"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ranking(Result):
    """The result of `rank`: one row per group, best first within each partition.

    Groups with no trials come last.

    Attributes:
        population: The predictive distribution of a new group's rate. With `within`, one per
            partition.
        contests: One row per partition: its keys, its number of `groups`, and whether their rates
            `differ` by more than sampling variation.
        alpha: The prior of the groups' mean rate. With `within`, one row per partition.
        quantity: The name and scale of what is ranked.
        pair: The columns that identify the shared items, given or inferred.
        cluster: The name of the cluster column, given or inferred.
    """

    population: Beta
    contests: pl.DataFrame
    alpha: FloatArray
    quantity: Quantity
    pair: tuple[str, ...]
    cluster: str | None
    _directions: BoolArray  # Whether lower is better, in each partition.
    _fit: RankFit
    _row_indices: IntArray  # The row of `_fit` for each row of `table`.

    @cached_property
    def posterior(self) -> Beta:
        """The Beta with the posterior mean and variance of each row of `table`.

        Those of a mean score are on the scale from 0 to 1.
        """
        return Beta(*(shape[self._row_indices] for shape in self._fit.shapes))

    @cached_property
    def pairwise(self) -> pl.DataFrame:
        """The `probability` that `first` is better than `second`, for each ordered pair of groups.

        The pairs are those within each partition, and may number at most 2,000 × 2,000.
        """
        group_counts = self.contests["groups"].to_numpy()
        if (pair_count := int(group_counts @ (group_counts - 1))) > MAX_PAIRWISE_ITEMS**2:
            raise InputError(
                f"pairwise would have {pair_count:,} rows, and the limit is "
                f"{MAX_PAIRWISE_ITEMS**2:,}: {MAX_PAIRWISE_ITEMS:,} groups in one partition. "
                "Select fewer groups with where, or use posterior."
            )
        labels = self.table[self._label_columns[0]]
        if len(self._label_columns) > 1:
            texts = (pl.col(name).cast(pl.String).fill_null("") for name in self._label_columns)
            labels = self.table.select(pl.concat_str(texts, separator=" / ")).to_series()
        offsets = compute_offsets(group_counts)
        partition_rows = np.split(self._row_indices, offsets[1:-1])
        keys = self.contests.select(self._within_columns)
        return pl.concat(
            build_pairwise_table(keys[index : index + 1], labels[start:stop], draws)
            for index, (start, stop, draws) in enumerate(
                zip(
                    offsets[:-1],
                    offsets[1:],
                    self._fit.iter_order_draws(partition_rows),
                    strict=True,
                )
            )
        )

    @property
    def _within_columns(self) -> list[str]:
        return self.contests.columns[:-2]

    @property
    def _label_columns(self) -> list[str]:
        return [name for name in self.by if name not in self._within_columns]

    def build_json_fields(self) -> dict[str, Any]:
        """Return the prior, population and partitions and, for up to 100 groups, `pairwise`."""
        return {
            "prior": self.alpha,
            "population": vars(self.population),
            "contests": self.contests,
            "pairwise": self.pairwise if self.table.height <= MAX_JSON_PAIRWISE_ITEMS else None,
        }

    def build_summary(self) -> Summary:
        """Describe the top group, the heterogeneity test, the shrinkage and the prior."""
        is_single = self.contests.height == 1
        sentences = self._describe_single_partition() if is_single else self._describe_partitions()
        sentences += self._describe_method()
        priors = self.alpha.reshape(-1, 2)
        if (priors == priors[0]).all():
            prior = format_prior(priors[0])
        else:
            prior = "a flat prior, narrowed where an outcome is rare"
        subject = "Each group" if self.pair else "The average"
        return Summary.from_sentences(sentences, f"{subject} starts from {prior}.")

    def _describe_method(self) -> list[str]:
        """Describe the units, their values and the shrinkage."""
        sentences, noun = [], self.quantity.noun
        if self.pair:
            item_counts = self.table["items"].to_numpy()
            prefix = "up to " if item_counts.min() < item_counts.max() else ""
            items = format_count_with_noun(int(item_counts.max()), "value")
            sentences.append(
                f"The groups are compared item by item, on {prefix}{items} of "
                f"{format_labels(self.pair)}."
            )
        elif self.cluster:
            sentences.append(f"Each cluster by {format_label(self.cluster)} counts once.")
        if not (reduction := self.quantity.reduction).is_mean:
            unit = "An item" if self.pair else "A cluster"
            sentences.append(f"{unit}'s value is {reduction.describe_value()}.")
        extent = ", to allow for luck" if self.pair else ": the fewer its trials, the further"
        return [*sentences, f"Each {noun} is pulled towards the average{extent}."]

    def _describe_top_group(self, rows: pl.DataFrame, partition_index: int = 0) -> str:
        """Describe the first of one partition's `rows`, and the probability that it is best."""
        top_row, quantity = rows.row(0, named=True), self.quantity
        if quantity.has_metrics:
            quantity = quantity.select_metric(top_row[self._within_columns[0]])
        is_reversed = bool(self._directions[partition_index])
        if not quantity.scores and (
            sentence := _describe_boundary_rates(rows, quantity.subject, is_reversed)
        ):
            return sentence
        extreme, tie_count = "lowest" if is_reversed else "highest", int((rows["rank"] == 1).sum())
        mean = quantity.format_value(top_row["mean"], top_row["lower"], top_row["upper"])
        if tie_count > 1:
            return f"{tie_count:,} groups tie for the {extreme} {quantity.name}, {mean}."
        name = format_qualified_group_name(top_row, self._label_columns)
        if self.pair:  # The printed table may have room only for the raw value.
            raw = quantity.format_value(top_row["cluster_mean"], top_row["lower"], top_row["upper"])
            mean += "" if raw == mean else f" (raw: {raw})"
        return (
            f"The {extreme} {quantity.name} is that of {name}, about {mean}. "
            f"The chance that it is truly the {extreme} is {format_probability(top_row['p_best'])}."
        )

    def _describe_single_partition(self) -> list[str]:
        group_count, top_group_sentence = self.table.height, self._describe_top_group(self.table)
        if not self.contests["differ"][0]:
            return [f"The {group_count:,} groups {_HOMOGENEITY_CLAUSE}.", top_group_sentence]
        means = self.table["mean"].filter(self.table["trials"] > 0).to_numpy()
        extremes = float(means.min()), float(means.max())
        average = self.quantity.format_value(means.mean(), *extremes)
        return [
            top_group_sentence,
            f"The {group_count:,} groups really differ: with luck taken out, their "
            f"{self.quantity.noun}s run from {self.quantity.format_interval(*extremes)} and "
            f"average {average}.",
        ]

    def _describe_partitions(self) -> list[str]:
        partition_count, heterogeneous = self.contests.height, self.contests["differ"].arg_true()
        are_all_heterogeneous = len(heterogeneous) == partition_count
        sentences = []
        if len(heterogeneous):
            count = "each" if are_all_heterogeneous else f"{len(heterogeneous):,}"
            sentences.append(
                f"The groups really differ in {count} of the {partition_count:,} contests."
            )
        if len(heterogeneous) > _MAX_DESCRIBED_PARTITIONS:
            sentences.append(f"These are the first {_MAX_DESCRIBED_PARTITIONS}.")
        offsets = compute_offsets(self.contests["groups"].to_numpy())
        for index in heterogeneous[:_MAX_DESCRIBED_PARTITIONS]:
            partition = self.contests.row(index, named=True)
            # The sentence itself names the metric.
            keys = self._within_columns[self.quantity.has_metrics :]
            prefix = f"{format_qualified_group_name(partition, keys)}: " if keys else ""
            rows = self.table[offsets[index] : offsets[index + 1]]
            sentences.append(prefix + self._describe_top_group(rows, index))
        if not are_all_heterogeneous:
            scope = "the rest" if len(heterogeneous) else f"all {partition_count:,} contests"
            sentences.append(f"In {scope}, the groups {_HOMOGENEITY_CLAUSE}.")
        return sentences

    @property
    def _raw_column(self) -> str:
        return "cluster_mean" if self.pair or self.cluster else "mle"

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return each group's rank and its interval, counts, estimates, interval and `p_best`."""
        quantity = self.quantity
        size_column = "items" if self.pair else "clusters" if self.cluster else "trials"
        count_columns = [make_value_column(size_column, is_optional=bool(self.pair))]
        if size_column == "trials" and not quantity.scores:
            header = quantity.count_header
            count_columns.insert(0, make_value_column("successes", header=header, is_optional=True))
        return [
            *make_label_columns(self._within_columns),
            make_value_column("rank"),
            *make_label_columns(self._label_columns),
            *count_columns,
            quantity.make_column(self._raw_column, "raw", is_optional=not self.pair),
            quantity.make_column("mean", is_optional=bool(self.pair)),
            quantity.make_interval_column(self.level),
            make_count_interval_column("ranks", "rank_lower", "rank_upper"),
            make_value_column("p_best", format_probability),
        ]

    @property
    def kinds(self) -> tuple[str, ...]:
        """`shrinkage` (raw and shrunken values), `ranks` and, for plain counts, `funnel`."""
        is_weighted = "effective_trials" in self.table.columns[len(self.by) :]
        has_plain_counts = not (self.pair or self.cluster or self.quantity.scores or is_weighted)
        return ("shrinkage", "funnel", "ranks") if has_plain_counts else ("shrinkage", "ranks")

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return the figure size for the plot `kind`."""
        if kind == "funnel":
            return DEFAULT_FIGURE_SIZE
        width, height = compute_interval_figure_size(self.table.height)
        return width, height + _LEGEND_HEIGHT_INCHES

    def _format_row_labels(self, rows: pl.DataFrame) -> list[str]:
        key_columns = self._within_columns + self._label_columns
        return [format_qualified_group_name(row, key_columns) for row in rows.iter_rows(named=True)]

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the shrinkage plot, the funnel plot or the rank intervals."""
        arguments = self._format_row_labels, self.level, self.quantity
        if kind == "funnel":
            draw_funnel_plot(ax, self.table, *arguments)
        elif kind == "ranks":
            draw_rank_plot(ax, self.table, *arguments)
        else:
            table = self.table.with_columns(mle=self._raw_column)
            draw_shrinkage_plot(ax, table, *arguments, has_average=self.contests.height == 1)


def _describe_boundary_rates(rows: pl.DataFrame, subject: str, is_reversed: bool) -> str | None:
    """Describe a partition in which raw rates of 0 or 1 make the first rank uninformative."""
    if rows["successes"].sum() in (0, rows["trials"].sum()):
        sentence = "No trial's outcome differs from another's, so the order says nothing."
        if bound := format_rate_bound(rows.sort("trials").row(-1, named=True)):
            sentence += f" The rate of the group with the most trials is {bound}."
        return sentence
    top_rate = rows["mle"][0]
    never = f"never had {subject}" if subject else "had no successes"
    always = f"always had {subject}" if subject else "never failed"
    best_rate, best, worst = (0, never, always) if is_reversed else (1, always, never)
    if top_rate == best_rate and (count := int((rows["mle"] == best_rate).sum())) > 1:
        has_tied_ranks = rows.filter(mle=best_rate)["rank"].n_unique() == 1
        order = "They share a rank." if has_tied_ranks else "Those with more trials rank higher."
        return f"{count:,} groups {best}. {order}"
    if top_rate == 1 - best_rate:
        return f"The first group {worst}, and is first only because it has few trials."
    return None
