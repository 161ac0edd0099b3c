"""The results of `plan`."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
lazy import scipy
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.priors import build_prior_sentence
from tallybayes.analyses.common.result import Result, Summary
from tallybayes.analyses.common.verdicts import Verdict, format_percentage_points
from tallybayes.display.axes import add_legend, format_count_axis, format_percent_axis, set_title
from tallybayes.display.figures import BLUE, GREEN, GREY, NEAR_BLACK
from tallybayes.display.formatting import (
    format_count_with_noun,
    format_level,
    format_number,
    format_probability,
)
from tallybayes.display.tables import DisplayColumn, make_value_column
from tallybayes.typing import FloatArray

_CURVE_STYLES = {
    "": ("any number of looks", BLUE, "-"),
    "horizon_": ("horizon", GREEN, "--"),
    "final_": ("final", GREY, "-."),
}
"""The legend label, color and line style of each stopping rule's curve."""
_MIN_INTERPOLATED_POWER = 1e-4  # Keeps the probit finite.
_INTERPOLATION_TOLERANCE = 0.002
_INITIAL_KNOT_COUNT = 4
_MIN_SMOOTH_VARIANCE = 500  # Of the successes. With fewer, the power is a sawtooth in the trials.
_DATED_DATA_SENTENCE = (
    "This is for data without dates. With dates, compare also measures how the days vary, so a "
    "test of only a week or two needs more trials."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan(Result):
    """The number of trials that attains a target power or interval width.

    Attributes:
        curves: The power, or the width, as a function of the number of trials. The keys are the
            column prefixes of the stopping rules; the default rule has the empty prefix.
        goal: The target power or width.
    """

    curves: Mapping[str, Callable[[float], float]]
    goal: float

    @property
    def trials(self) -> int:
        """The required number of trials per arm."""
        return self.table["trials"][0]

    def _evaluate_curve(self, prefix: str, trial_counts: FloatArray) -> FloatArray:
        return np.array([self.curves[prefix](count) for count in trial_counts])

    def _draw_curve(self, ax: Axes, min_multiple: float, is_increasing: bool) -> None:
        """Draw `curves` from `min_multiple` to 2.5 times `trials`, and annotate `trials`."""
        trial_counts = np.unique(np.ceil(np.linspace(min_multiple, 2.5, 41) * self.trials).clip(1))
        curve, (label, color, _) = self.curves[""], _CURVE_STYLES[""]
        ax.plot(trial_counts, self._evaluate_curve("", trial_counts), color=color, label=label)
        for prefix in filter(None, self.curves):
            label, color, style = _CURVE_STYLES[prefix]
            values = self._evaluate_curve(prefix, trial_counts)
            label = f"{label}: {self.table[f'{prefix}trials'][0]:,}"
            ax.plot(trial_counts, values, style, color=color, label=label)
        x, y = self.trials, curve(self.trials)
        ax.plot([0, x, x], [y, y, 0], ":", color=NEAR_BLACK, linewidth=1)
        ax.plot(x, y, "o", color=NEAR_BLACK)
        offset = (8, -12 if is_increasing else 6)
        ax.annotate(format_count_with_noun(x, "trial"), (x, y), offset, textcoords="offset points")
        ax.set_xlim(0, trial_counts[-1])
        ax.set_ylim(0, 1.02 if is_increasing else None)
        format_count_axis(ax.xaxis)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PowerPlan(Plan):
    """The number of trials with which `compare` gives a verdict at the target power."""

    @property
    def kinds(self) -> tuple[str, ...]:
        """The plot kinds: power as a function of the trials."""
        return ("power",)

    def _evaluate_curve(self, prefix: str, trial_counts: FloatArray) -> FloatArray:
        rate = self.table["rate"][0]
        if self.trials * rate * (1 - rate) < _MIN_SMOOTH_VARIANCE:
            return super()._evaluate_curve(prefix, trial_counts)
        return _interpolate_power(self.curves[prefix], trial_counts)

    @property
    @abstractmethod
    def _verdict(self) -> str:
        """The verdict that is planned for."""

    @abstractmethod
    def _format_premise(self) -> str:
        """Return the assumed truth, such as 'the rate really goes from 5% to 6%'."""

    @abstractmethod
    def _format_title(self) -> str:
        """Return the title of the plot."""

    def build_summary(self) -> Summary:
        """Return the trials under each stopping rule, and their power."""
        row = self.table.row(0, named=True)
        return Summary(
            f"Plan on {format_count_with_noun(self.trials, 'trial')} for each of the "
            f"{row['arms']:,} groups, {row['total_trials']:,} in all.",
            (
                self._describe_power(),
                "You may look as often as you like, stop as soon as it says "
                f"{self._verdict}, and carry on if it does not.",
                f"If you fix the end beforehand, {row['horizon_trials']:,} a group are enough: "
                f"give compare horizon={row['horizon_trials']}, and look as often as you like "
                "until then.",
                f"If you look only once, at the end, {row['final_trials']:,} a group are enough: "
                "give compare final.",
                _DATED_DATA_SENTENCE,
            ),
        )

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the inputs, the attained power and the trials."""
        columns = {
            "rate": make_value_column("rate", format_level),
            "lift": make_value_column("lift", _format_lift),
            "margin": make_value_column("margin", format_percentage_points),
            "arms": make_value_column("arms"),
            "power": make_value_column("power", format_probability),
            "trials": make_value_column("trials", header="trials each"),
            "total_trials": make_value_column("total_trials", header="in all"),
            "horizon_trials": make_value_column("horizon_trials", header="with horizon"),
            "final_trials": make_value_column("final_trials", header="with final"),
            "horizon_lift": make_value_column("horizon_lift", _format_lift, "with horizon"),
            "final_lift": make_value_column("final_lift", _format_lift, "with final"),
        }
        return [column for name, column in columns.items() if name in self.table.columns]

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the power curve of each stopping rule."""
        self._draw_curve(ax, 0, is_increasing=True)
        format_percent_axis(ax.yaxis)
        ax.set(xlabel="Trials for each group", ylabel=f"Chance of the verdict {self._verdict}")
        set_title(ax, self._format_title())
        if len(self.curves) > 1:
            add_legend(ax)

    def _describe_power(self) -> str:
        return (
            f"If {self._format_premise()}, compare then says {self._verdict} in "
            f"{format_probability(self.table['power'][0])} of such tests."
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LiftPlan(PowerPlan):
    """The number of trials with which `compare` detects a lift at the target power."""

    @property
    def _verdict(self) -> str:
        return Verdict.DIFFERENT

    def build_summary(self) -> Summary:
        """Return the trials under each stopping rule and, for a lift of -1, the clean reruns."""
        summary = super().build_summary()
        if "clean_reruns" not in self.table.columns:
            return summary
        reruns = format_count_with_noun(self.table["clean_reruns"][0], "clean rerun")
        return Summary(
            f"If the rate of {format_level(self.table['rate'][0])} is well established, it takes "
            f"{reruns} in a row to show that it is fixed: at that rate, this happens by luck at "
            f"most {format_level(round(1 - self.level, 12))} of the time.",
            ("If it is not, run the old and the new version side by side.", *summary.sentences),
        )

    def _format_premise(self) -> str:
        return f"the rate really goes {self._format_rate_change()}"

    def _format_title(self) -> str:
        return f"Finding a change {self._format_rate_change()}"

    def _format_rate_change(self) -> str:
        rate, lift = self.table["rate"][0], self.table["lift"][0]
        change = float(f"{rate * lift:.3g}") if lift > -1 else -rate
        return f"from {format_level(rate)} to {format_level(min(max(rate + change, 0), 1))}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DetectableLiftPlan(LiftPlan):
    """The smallest lift that `compare` detects at the target power, with the given trials."""

    def build_summary(self) -> Summary:
        """Return the smallest lift under each stopping rule."""
        row = self.table.row(0, named=True)
        return Summary(
            f"With {format_count_with_noun(self.trials, 'trial')} for each of the {row['arms']:,} "
            f"groups, the smallest lift you can expect to find is {_format_lift(row['lift'])}.",
            (
                self._describe_power(),
                f"If you fix the end beforehand and give compare horizon={self.trials}, it is "
                f"{_format_lift(row['horizon_lift'])}.",
                "If you look only once, at the end, and give compare final, it is "
                f"{_format_lift(row['final_lift'])}.",
                _DATED_DATA_SENTENCE,
            ),
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EquivalencePlan(PowerPlan):
    """The number of trials with which `compare` finds equal rates equivalent."""

    @property
    def _verdict(self) -> str:
        return Verdict.EQUIVALENT

    def _format_premise(self) -> str:
        rate = format_level(self.table["rate"][0])
        return f"both rates are really {rate} and the margin is {self._format_margin()}"

    def _format_title(self) -> str:
        rate = format_level(self.table["rate"][0])
        return f"Showing two rates of {rate} to be within {self._format_margin()}"

    def _format_margin(self) -> str:
        return format_percentage_points(self.table["margin"][0])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WidthPlan(Plan):
    """The number of trials with which the interval of `estimate` has the target width."""

    prior: FloatArray

    @property
    def kinds(self) -> tuple[str, ...]:
        """The plot kinds: interval width as a function of the trials."""
        return ("width",)

    def build_summary(self) -> Summary:
        """Return the number of trials, its interval width and the prior."""
        return Summary(
            f"Plan on {format_count_with_noun(self.trials, 'trial')}.",
            (
                f"If the rate comes out near {format_level(self.table['rate'][0])}, its "
                f"{format_level(self.level)} interval is then at most "
                f"{format_percentage_points(self.goal)} wide, or about "
                f"{format_percentage_points(self.goal / 2)} on each side.",
            ),
            build_prior_sentence(self.prior, self.trials),
        )

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the rate, the attained width and the trials."""
        return [
            make_value_column("rate", format_level),
            make_value_column("width", lambda width: format_number(100 * width), "width in points"),
            make_value_column("trials"),
        ]

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the width curve."""
        self._draw_curve(ax, 0.1, is_increasing=False)
        format_percent_axis(ax.yaxis, unit="")
        ax.set(xlabel="Trials", ylabel="Width in percentage points")
        rate = format_level(self.table["rate"][0])
        set_title(ax, f"The {format_level(self.level)} interval of a rate near {rate}")


def _interpolate_power(curve: Callable[[float], float], trial_counts: FloatArray) -> FloatArray:
    """Return `curve` at the ascending `trial_counts`, from few evaluations where it is smooth.

    The probit of the power is nearly linear in √trials. An interval between knots is split until
    that predicts its midpoint.
    """
    roots, powers = np.sqrt(trial_counts), np.full(len(trial_counts), np.nan)

    def interpolate_knots() -> FloatArray:
        is_knot = ~np.isnan(powers)
        clipped = powers[is_knot].clip(_MIN_INTERPOLATED_POWER, 1 - _MIN_INTERPOLATED_POWER)
        probits = np.interp(roots, roots[is_knot], scipy.special.ndtri(clipped))
        return np.where(is_knot, powers, scipy.special.ndtr(probits))

    knots = np.unique(np.linspace(0, len(powers) - 1, _INITIAL_KNOT_COUNT, dtype=np.int64))
    powers[knots] = [curve(count) for count in trial_counts[knots]]
    intervals = list(pairwise(knots))
    while intervals:
        start, stop = intervals.pop()
        if (midpoint := (start + stop) // 2) > start:
            predicted = interpolate_knots()[midpoint]
            powers[midpoint] = curve(trial_counts[midpoint])
            if abs(powers[midpoint] - predicted) > _INTERPOLATION_TOLERANCE:
                intervals += [(start, midpoint), (midpoint, stop)]
    return interpolate_knots()


def _format_lift(lift: float) -> str:
    return f"{100 * lift:+.6g}%"
