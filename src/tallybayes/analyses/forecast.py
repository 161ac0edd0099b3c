"""The `forecast` verb and its result: the posterior predictive distribution of future counts."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.posterior import compute_marginal_shapes
from tallybayes.analyses.common.priors import Prior, build_prior_sentence, resolve_prior
from tallybayes.analyses.common.proportion_result import ProportionResult, build_result_fields
from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.rate_phrases import find_extreme_indices
from tallybayes.analyses.common.result import Summary
from tallybayes.analyses.common.tables import (
    build_count_columns,
    build_result_table,
    count_reported_categories,
    repeat_rows,
    sum_trials,
)
from tallybayes.data.loading import load_counts
from tallybayes.data.options import DataInput, DataOptions
from tallybayes.display.axes import (
    compute_interval_figure_size,
    format_count_axis,
    format_figure_label,
    format_percent_axis,
    select_evenly_spaced_indices,
    set_title,
)
from tallybayes.display.figures import BLUE, DEFAULT_FIGURE_SIZE, GREY, NEAR_BLACK, FigureSize
from tallybayes.display.formatting import (
    format_count_with_noun,
    format_level,
    format_number,
    format_percent,
    format_probability,
)
from tallybayes.display.tables import (
    DisplayColumn,
    TableRow,
    make_count_interval_column,
    make_label_columns,
    make_value_column,
)
from tallybayes.distributions.beta_binomial import MAX_TRIALS, BetaBinomial
from tallybayes.validation import compute_tail_probability, validate_integer

_MAX_BARS = 400
_MIN_BARS_WITHOUT_GAPS = 80
_PLOTTED_MASS = 0.9998


def forecast(
    data: DataInput,
    *,
    future: int = 100,
    at_least: int | None = None,
    prior: Prior = None,
    level: float = 0.95,
    **options: Unpack[DataOptions],
) -> Forecast:
    """What will the next trials bring?

    Example: tallybayes forecast 168/200 --future 20 --at-least 15

    Args:
        data: A file, a data frame, a sequence of outcomes, a tally, or counts such as 168/200.
        future: The number of future trials.
        at_least: Adds the probability of this many successes or more.
        prior: The prior pseudocount of each category. Default: 1, the flat prior.
        level: The minimum probability of each predictive interval.
    """
    compute_tail_probability(level)  # Validates `level` before any data is read.
    future = validate_integer("future", future, 1, MAX_TRIALS)
    if at_least is not None:
        at_least = validate_integer("at_least", at_least, 0, future)
    count_data = load_counts(data, options)
    alpha = resolve_prior(prior, len(count_data.categories))
    reported_count = count_reported_categories(count_data)
    counts, trials = count_data.counts[:, :reported_count], sum_trials(count_data.counts)
    predictive = BetaBinomial(future, *compute_marginal_shapes(alpha, counts, trials))
    lower, upper = predictive.interval(level)
    columns = build_count_columns(count_data, counts, trials) | {
        "future": np.full(len(lower), future),
        "count_mean": predictive.mean(),
        "count_lower": lower.astype(np.int64),
        "count_upper": upper.astype(np.int64),
    }
    if at_least is not None:
        columns["p_at_least"] = predictive.sf(at_least - 1)
    return Forecast(
        table=build_result_table(repeat_rows(count_data.groups, reported_count), columns),
        predictive=predictive,
        future=future,
        at_least=at_least,
        **build_result_fields(count_data, alpha, level),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecast(ProportionResult):
    """The result of `forecast`.

    Attributes:
        predictive: The distribution of the future count, for each row of `table`.
    """

    predictive: BetaBinomial
    future: int
    at_least: int | None

    def build_summary(self) -> Summary:
        """Describe each metric's row with the highest expected count, and the prior."""
        sentences = []
        for quantity, rows in self._split_metrics(self.table):
            named_rows = self._select_named_rows(rows)
            observed = named_rows[self._count_column] / named_rows["trials"]
            index, _ = find_extreme_indices(named_rows.with_columns(mle=observed), "count_mean")
            row, source = named_rows.row(index, named=True), ""
            if rows.height > 1:
                name = self._format_name_in_metric(row)
                source = f" from {name}"
                if row[self._count_column] and named_rows.height > 1:
                    source = f" the most{source}{self._describe_blank_exclusion(rows, named_rows)}:"
            horizon = "trial" if self.future == 1 else f"{self.future:,} trials"
            prediction = self._format_prediction(row, quantity)
            sentences.append(f"In the next {horizon}, expect{source} {prediction}.")
            if self.at_least is not None:
                subject = "Its" if source else "The"
                probability = format_probability(row["p_at_least"])
                sentences.append(f"{subject} chance of {self.at_least:,} or more is {probability}.")
        group_trials = self.table["trials"].to_numpy()[:: self._reported_category_count]
        return Summary.from_sentences(sentences, build_prior_sentence(self.alpha, group_trials))

    @property
    def _count_column(self) -> str:
        return "successes" if self.is_rate else "count"

    def _format_prediction(self, row: TableRow, quantity: Quantity) -> str:
        """Return a phrase such as 'at most 3 successes, with at least 95% probability'."""
        if self.future == 1:
            outcome = (quantity.subject or "a success") if self.is_rate else "one occurrence"
            return f"{outcome} with probability {format_percent(row['count_mean'])}"
        noun = ""
        if self.is_rate:
            noun = f" with {quantity.subject}" if quantity.subject else " successes"
        successes, trials = row[self._count_column], row["trials"]
        lower, upper = format_number(row["count_lower"]), format_number(row["count_upper"])
        probability = f"with at least {format_level(self.level)} probability"
        # With no successes or no failures, the mean is determined by the prior.
        if trials and successes in (0, trials):
            bound = f"at least {lower}" if successes else f"at most {upper}"
            return f"{bound}{noun}, {probability}"
        mean = format_number(round(row["count_mean"], 0 if row["count_mean"] >= 10 else 9))
        return f"about {mean}{noun}, and from {lower} to {upper} {probability}"

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the keys, observed counts, expected count, interval and tail probability."""
        interval_header = f"{format_level(self.level)} interval"
        columns = [
            *make_label_columns(self._key_columns),
            *self._make_count_columns(),
            make_value_column("future", is_optional=True),
            make_value_column("count_mean", header="expected"),
            make_count_interval_column(interval_header, "count_lower", "count_upper"),
        ]
        if self.at_least is not None:
            header = f"P({self.at_least} or more)"
            columns.append(make_value_column("p_at_least", format_probability, header))
        return columns

    @property
    def kinds(self) -> tuple[str, ...]:
        """`chances`, the predictive PMF, if there is one row; and `intervals`."""
        return ("chances", "intervals") if self.table.height == 1 else ("intervals",)

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return the figure size for the plot `kind`."""
        if kind == "intervals":
            return compute_interval_figure_size(self.table.height)
        return DEFAULT_FIGURE_SIZE

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the predictive PMF or the predictive intervals."""
        if kind == "chances":
            self._draw_pmf(ax)
        else:
            self._draw_intervals(
                ax, ("count_mean", "count_lower", "count_upper"), "Expected counts"
            )
        format_count_axis(ax.xaxis)
        horizon = f"in the next {format_count_with_noun(self.future, 'trial')}"
        ax.set_xlabel(f"{format_figure_label(self.quantity.count_header)} {horizon}")
        if self.at_least is not None:
            ax.axvline(self.at_least - 0.5, color=NEAR_BLACK, linestyle="dashed", linewidth=1)

    def _draw_pmf(self, ax: Axes) -> None:
        min_count, max_count = (int(bound[0]) for bound in self.predictive.interval(_PLOTTED_MASS))
        counts = min_count + select_evenly_spaced_indices(max_count - min_count + 1, _MAX_BARS)
        lower, upper = self.table.select("count_lower", "count_upper").row(0)
        colors = np.where((counts >= lower) & (counts <= upper), BLUE, GREY)
        unit_width = 0.85 if len(counts) < _MIN_BARS_WITHOUT_GAPS else 1.0
        width = unit_width if len(counts) < _MAX_BARS else np.gradient(counts)
        ax.bar(counts, self.predictive.pmf(counts), width, color=colors, linewidth=0, aa=False)
        format_percent_axis(ax.yaxis)
        ax.set_ylabel("probability")
        level = format_level(self.level)
        set_title(ax, f"The chance of each count, with the {level} interval in blue")
