"""`Estimate`, the result of `estimate`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.multiple_testing import Correction
from tallybayes.analyses.common.priors import build_prior_sentence
from tallybayes.analyses.common.proportion_result import ProportionResult
from tallybayes.analyses.common.rate_phrases import format_short_rate_estimate
from tallybayes.analyses.common.result import Decision, Summary
from tallybayes.analyses.estimate.fit import EstimateFit
from tallybayes.display.axes import compute_interval_figure_size, set_title
from tallybayes.display.figures import DEFAULT_FIGURE_SIZE, FigureSize
from tallybayes.display.formatting import (
    format_count_with_noun,
    format_label,
    format_level,
    format_number,
    format_probability,
)
from tallybayes.display.tables import (
    DisplayColumn,
    make_label_columns,
    make_value_column,
)
from tallybayes.distributions.beta import Beta
from tallybayes.distributions.dirichlet import Dirichlet
from tallybayes.distributions.plots import (
    MAX_CURVES,
    SIMPLEX_FIGURE_SIZE,
    draw_beta_densities,
    draw_prior_densities,
    draw_simplex_density,
)
from tallybayes.typing import FloatArray, IntArray
lazy from tallybayes.analyses.common.threshold import describe_threshold_verdicts
lazy from tallybayes.analyses.estimate.clustered import ClusteredFit
lazy from tallybayes.analyses.estimate.plots import draw_threshold, draw_time_series

NO_VERDICTS = pl.DataFrame(schema={"verdict": pl.String})

_MAX_ROWS_FOR_DEFAULT_DENSITY_PLOT = 7
_MIN_CLUSTERS_FOR_BETA_APPROXIMATION = 10
_MIN_PLOTTED_PRIOR_WEIGHT = 0.1  # The prior's fraction of a posterior's total concentration.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(ProportionResult, Decision):
    """The result of `estimate`. With `threshold`, `verdicts` has a row for each row of `table`.

    Attributes:
        counts: The observed counts, of shape (group_count, category_count).
        cluster: The name of the cluster column, given or inferred.
        time: With `period`, the name of the time column, which is the last of `by`.
    """

    counts: IntArray
    interval: str
    threshold: float | None
    correction: Correction
    cluster: str | None
    time: str | None
    _fit: EstimateFit

    @property
    def _center_column(self) -> str:
        return "cluster_mean" if self.cluster else "mean"

    @property
    def _is_weighted(self) -> bool:
        return "effective_trials" in self.table.columns[len(self.by) :]

    def _drop_group_axis(self, values: FloatArray) -> FloatArray:
        """Drop the first axis of `values` if the data is ungrouped."""
        return values if self.by else values[0]

    @cached_property
    def posterior(self) -> Beta | Dirichlet:
        """A Beta for a rate, otherwise a Dirichlet. With `by`, the first axis indexes the groups.

        With `cluster`, the Beta distributions that match the posterior means and variances. Those
        of a mean score are on the scale from 0 to 1.
        """
        if (concentrations := self._fit.compute_concentrations()) is not None:
            return Dirichlet(self._drop_group_axis(concentrations))
        shapes = self._fit.compute_shapes()
        if self._has_category_rows:
            shapes = shapes.reshape(2, len(self.counts), -1)
        return Beta(*map(self._drop_group_axis, shapes))

    @cached_property
    def log_evidence(self) -> FloatArray:
        """The log marginal likelihood of the observed sequence. With `by`, one per group."""
        return self._drop_group_axis(self._fit.compute_log_evidence())

    def build_json_fields(self) -> dict[str, Any]:
        """Return the prior, the verdicts, the posterior parameters and the log evidence."""
        fields = {"posterior": vars(self.posterior), "log_evidence": self.log_evidence}
        return super().build_json_fields() | fields

    def build_summary(self) -> Summary:
        """Describe the estimate, the latest period, the clusters, the verdicts and the prior."""
        sentences = [self._describe_extremes(self.table, center_column=self._center_column)]
        if self._key_columns == (self.time,) and self.table.height > 1:
            latest = self._select_named_rows(self.table).row(-1, named=True)
            sentences.append(
                f"In the latest period, {format_label(latest[self.by[-1]])}, it is "
                f"{format_short_rate_estimate(latest, self._center_column, self.quantity)}."
            )
        if self.cluster:
            sentences += self._describe_clusters()
        if self._is_weighted:
            scope = "With its weights, each group is as precise as its effective number of trials"
            if not self.by:
                trials, effective = self.table.select("trials", "effective_trials").row(0)
                scope = (
                    f"With their weights, the {format_count_with_noun(trials, 'trial')} are as "
                    f"precise as {format_number(effective)} unweighted ones"
                )
            sentences.append(f"{scope}.")
        if self.threshold is not None:
            if self.table.height == 1:
                probability = format_probability(self.table["p_above"][0])
                value = self.quantity.format_threshold(self.threshold)
                sentences.append(f"The chance that it is above {value} is {probability}.")
            sentences += describe_threshold_verdicts(
                self.verdicts,
                self._key_columns,
                self.threshold,
                self.level,
                self.correction,
                self.quantity,
            )
        return Summary.from_sentences(sentences, self._describe_prior())

    def _describe_clusters(self) -> list[str]:
        count = self.table["clusters"][0]
        clusters = "the clusters" if self.by else format_count_with_noun(count, "cluster")
        sentences = [
            f"This is the average over {clusters} by {format_label(self.cluster)}, "
            "each counted once."
        ]
        if not (reduction := self.quantity.reduction).is_mean:
            sentences.append(f"A cluster's value is {reduction.describe_value()}.")
        return sentences

    def _describe_prior(self) -> str:
        trials = self.table["effective_trials" if self._is_weighted else "trials"].to_numpy()
        sentence = build_prior_sentence(self.alpha, trials[:: self._reported_category_count])
        if self.cluster and isinstance(self._fit, ClusteredFit) and self._fit.is_prior_scaled:
            sentence += " It is narrowed, because an outcome is rare."
        return sentence

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the keys, counts, point estimates, interval and probability above `threshold`."""
        columns, quantity = make_label_columns(self._key_columns), self.quantity
        has_other_size = bool(self.cluster or self._is_weighted)
        columns += self._make_count_columns(has_other_size or self.threshold is not None)[:-1]
        columns.append(make_value_column("trials", is_optional=has_other_size))
        if self.cluster:
            columns.append(make_value_column("clusters"))
            if quantity.reduction.is_mean:
                columns.append(quantity.make_column("mle", is_optional=True))
            columns.append(quantity.make_column("cluster_mean"))
        else:
            if self._is_weighted:
                columns.append(make_value_column("effective_trials", header="effective"))
            columns += self._make_point_estimate_columns()
        kind = "HDI" if self.interval == "hdi" else "interval"
        columns.append(quantity.make_interval_column(self.level, kind))
        if self.threshold is not None:
            header = f"P(>{quantity.format_threshold(self.threshold)})"
            columns.append(make_value_column("p_above", format_probability, header))
        return columns

    def build_display_tables(self) -> list[tuple[pl.DataFrame, list[DisplayColumn]]]:
        """Return the table and, with `threshold`, each row's verdict as its last column."""
        if self.threshold is None:
            return super().build_display_tables()
        columns = [*self.build_display_columns(), make_value_column("verdict", str)]
        return [(self.table.with_columns(self.verdicts["verdict"]), columns)]

    @property
    def kinds(self) -> tuple[str, ...]:
        """`density` (the default for few rows), `intervals`, and `simplex` for three categories.

        With `period`, the default is `series`.
        """
        if self.time is not None:
            return "series", "intervals", "density"
        # The density plot draws Beta curves, which fit a posterior from few clusters poorly.
        is_near_beta = (
            not self.cluster
            or (self.table["clusters"] >= _MIN_CLUSTERS_FOR_BETA_APPROXIMATION).all()
        )
        prefers_density = is_near_beta and self.table.height <= _MAX_ROWS_FOR_DEFAULT_DENSITY_PLOT
        kinds = ("density", "intervals") if prefers_density else ("intervals", "density")
        has_simplex = (
            len(self.categories) == self.table.height == 3
            and self._has_category_rows
            and not self.cluster
        )
        return (*kinds, "simplex") if has_simplex else kinds

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return the figure size for the plot `kind`."""
        if kind == "intervals":
            return compute_interval_figure_size(self.table.height)
        return SIMPLEX_FIGURE_SIZE if kind == "simplex" else DEFAULT_FIGURE_SIZE

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the time series, the posterior densities, the intervals or the simplex density."""
        if kind == "simplex":
            draw_simplex_density(ax, np.ravel(self.posterior.alpha), self.categories)
            return
        if kind == "series":
            series_columns = [name for name in self._key_columns if name != self.time]
            draw_time_series(
                ax, self.table, self.by[-1], series_columns, self._center_column, self.level
            )
        elif kind == "density":
            self._draw_densities(ax)
        else:
            self._draw_intervals(ax, (self._center_column, "lower", "upper"), "Estimates")
        self.quantity.format_axis(ax.yaxis if kind == "series" else ax.xaxis)
        if self.threshold is not None:
            draw_threshold(ax, self.threshold, is_horizontal=kind == "series")

    def _draw_densities(self, ax: Axes) -> None:
        a, b = self._fit.compute_shapes()
        lower, upper = self.table["lower"].to_numpy(), self.table["upper"].to_numpy()
        labels = self._format_row_labels(self.table.head(MAX_CURVES))
        priors = np.unique(self._fit.compute_prior_shapes(), axis=0)
        priors = priors[priors.sum(axis=1) >= _MIN_PLOTTED_PRIOR_WEIGHT * (a + b).min()]
        if len(priors) and not self._key_columns:
            labels = ["posterior"]
        draw_beta_densities(ax, a, b, lower, upper, labels, self.quantity.bounds)
        if len(priors):
            draw_prior_densities(ax, priors, self.quantity.bounds)
        set_title(ax, f"The posterior, with the {format_level(self.level)} interval shaded")
