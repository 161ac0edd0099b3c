"""The `plan` verb: a search for the trials, or the lift, that attain a target."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
lazy import scipy

from tallybayes.analyses.common.priors import Prior, resolve_prior
from tallybayes.analyses.plan.result import (
    DetectableLiftPlan,
    EquivalencePlan,
    LiftPlan,
    Plan,
    WidthPlan,
)
from tallybayes.errors import InputError
from tallybayes.numerics.base.root_finding import bisect_integers
from tallybayes.numerics.hypothesis.decisions import StoppingRule
from tallybayes.numerics.hypothesis.power import compute_equivalence_power, compute_power
from tallybayes.numerics.quantiles.beta import compute_beta_interval
from tallybayes.typing import FloatArray
from tallybayes.validation import (
    compute_tail_probability,
    validate_float_array,
    validate_integer,
    validate_open_probability,
)

MAX_TRIALS = 10**12

_STOPPING_RULES: dict[str, Callable[[float], StoppingRule]] = {
    "": lambda _: StoppingRule(),
    "horizon_": lambda trials: StoppingRule(horizon=int(trials)),
    "final_": lambda _: StoppingRule(is_final=True),
}
"""For each column prefix, the stopping rule of a test that is planned for a number of trials."""
_MAX_RATE = 1 - 1e-12

type PowerFunction = Callable[[float, StoppingRule], float]


def plan(
    rate: float,
    *,
    lift: float | None = None,
    margin: float | None = None,
    trials: int | None = None,
    arms: int = 2,
    power: float = 0.8,
    width: float | None = None,
    prior: Prior = None,
    level: float = 0.95,
) -> Plan:
    """How many trials do I need?

    Example: tallybayes plan 0.05 --lift 0.2

    Give `lift`, `margin` or `trials` to plan a comparison, or `width` to plan an estimate.

    Args:
        rate: The expected success rate. In a comparison, that of the baseline.
        lift: The relative change to detect: 0.2 changes 5% to 6%, and -0.2 changes it to 4%.
            With -1, also gives the clean reruns that show a failure at this rate to be fixed.
        margin: Plan for the verdict equivalent with this margin, if the rates are equal.
        trials: The trials available per group. Gives the smallest lift that they detect.
        arms: The number of groups to compare, including the baseline.
        power: The target probability of the verdict different, or of equivalent given `margin`.
        width: The target full width of the interval: 0.02 is 1 percentage point on each side.
        prior: The Beta prior of the estimate, for `width`. Default: flat. No verdict depends on it.
        level: The `level` that will be passed to compare or estimate.
    """
    rate = validate_open_probability("rate", rate)
    tail = compute_tail_probability(level)
    arms = validate_integer("arms", arms, 2, 10**6)
    power = validate_open_probability("power", power)
    prior_shapes = resolve_prior(prior, 2)
    if sum(goal is not None for goal in (lift, margin, trials, width)) != 1:
        raise InputError(
            "Give exactly one of lift, the relative change that a comparison must detect (0.2 for "
            "+20%); margin, the difference that does not matter (0.01 for 1 point); trials, the "
            "trials available per group; and width, the full width of an estimate's interval."
        )
    alpha = (1 - level) / (arms - 1)  # The level of each test if only one arm differs.
    if lift is not None:
        return _build_lift_plan(rate, _validate_lift(rate, lift), arms, power, level, alpha)
    if margin is not None:
        margin = validate_open_probability("margin", margin)
        table, curves = _solve_trials(
            lambda count, rule: compute_equivalence_power(count, rate, margin, rule, alpha),
            ("margin", margin, rate),
            arms,
            power,
        )
        return EquivalencePlan(table=table, level=level, curves=curves, goal=power)
    if width is None:
        trials = validate_integer("trials", trials, 1, MAX_TRIALS)
        return _build_detectable_lift_plan(rate, trials, arms, power, level, alpha)
    width = validate_open_probability("width", width)
    curve = partial(_compute_interval_width, rate, prior_shapes, tail)
    trials = _find_min_trials(lambda count: curve(count) <= width, "width", width, rate)
    table = pl.DataFrame({"rate": rate, "width": curve(trials), "trials": trials})
    return WidthPlan(table=table, level=level, curves={"": curve}, goal=width, prior=prior_shapes)


def _validate_lift(rate: float, lift: float) -> float:
    value = validate_float_array("lift", lift)
    if value.ndim or not (value != 0 and 0 <= rate * (1 + value) < 1):
        raise InputError(
            f"lift is {lift!r}, but for rate {rate:g} it must be a number between -1 and "
            f"{1 / rate - 1:.4g}, and not 0. For +20%, write 0.2.",
            parameter="lift",
        )
    return float(value)


def _build_lift_plan(
    rate: float, lift: float, arms: int, power: float, level: float, alpha: float
) -> LiftPlan:
    table, curves = _solve_trials(
        _make_power_function(rate, lift, alpha), ("lift", lift, rate), arms, power
    )
    if lift == -1:
        # The smallest n with (1 - rate)^n <= 1 - level.
        rerun_count = math.ceil(math.log1p(-level) / math.log1p(-rate) * (1 - 1e-12))
        table = table.with_columns(clean_reruns=pl.lit(rerun_count, pl.Int64))
    return LiftPlan(table=table, level=level, curves=curves, goal=power)


def _build_detectable_lift_plan(
    rate: float, trials: int, arms: int, power: float, level: float, alpha: float
) -> DetectableLiftPlan:
    lifts = {
        f"{prefix}lift": _find_min_lift(rate, trials, power, make_rule(trials), alpha)
        for prefix, make_rule in _STOPPING_RULES.items()
    }
    curves = _build_curves(_make_power_function(rate, lifts["lift"], alpha))
    row = {"rate": rate, "lift": lifts["lift"], "arms": arms, "power": curves[""](trials)}
    table = pl.DataFrame(row | {"trials": trials, "total_trials": trials * arms} | lifts)
    return DetectableLiftPlan(table=table, level=level, curves={"": curves[""]}, goal=power)


def _make_power_function(rate: float, lift: float, alpha: float) -> PowerFunction:
    return lambda trials, rule: compute_power(trials, (rate, rate * (1 + lift)), rule, alpha)


def _build_curves(power_function: PowerFunction) -> dict[str, Callable[[float], float]]:
    """Return the power as a function of the planned trials, for each stopping rule."""

    def compute_planned_power(prefix: str, trials: float) -> float:
        return power_function(trials, _STOPPING_RULES[prefix](trials))

    return {prefix: partial(compute_planned_power, prefix) for prefix in _STOPPING_RULES}


def _solve_trials(
    power_function: PowerFunction, target: tuple[str, float, float], arms: int, power: float
) -> tuple[pl.DataFrame, dict[str, Callable[[float], float]]]:
    """Return the table of trials under each stopping rule, and the power curves.

    `target` holds the name of the parameter that sets the effect, its value, and the rate.
    """
    curves = _build_curves(power_function)

    def find_trials(curve: Callable[[float], float]) -> int:
        return _find_min_trials(lambda count: curve(count) >= power, *target)

    sizes = {f"{prefix}trials": find_trials(curve) for prefix, curve in curves.items()}
    (parameter, value, rate), trials = target, sizes["trials"]
    row = {"rate": rate, parameter: value, "arms": arms, "power": curves[""](trials)}
    return pl.DataFrame(row | {"trials": trials, "total_trials": trials * arms} | sizes), curves


def _find_min_lift(
    rate: float, trials: int, power: float, stopping_rule: StoppingRule, alpha: float
) -> float:
    """Return the smallest positive lift that attains `power`, rounded up to four digits."""

    def compute_surplus(log_lift: float) -> float:
        lift = math.exp(log_lift)
        return _make_power_function(rate, lift, alpha)(trials, stopping_rule) - power

    max_lift = (1 - rate) * _MAX_RATE / rate
    bracket = math.log(max_lift * 1e-9 * math.sqrt(rate)), math.log(max_lift)
    if compute_surplus(bracket[1]) < 0:
        raise InputError(
            f"trials is {trials:,}, which at rate {rate:g} detects no increase with power "
            f"{power:g}. Give more trials, or replace trials with a negative lift to plan for a "
            "decrease.",
            parameter="trials",
        )
    if compute_surplus(bracket[0]) >= 0:
        raise InputError(
            f"power is {power:g}, which equal rates attain by chance. Give a larger power.",
            parameter="power",
        )
    lift = math.exp(scipy.optimize.brentq(compute_surplus, *bracket, xtol=1e-6) + 2e-6)
    exponent = 3 - math.floor(math.log10(lift))
    return min(round(math.ceil(lift * 10.0**exponent) / 10.0**exponent, exponent), max_lift)


def _compute_interval_width(
    rate: float, prior: FloatArray, tail_probability: float, trials: float
) -> float:
    """Return the width of the credible interval after `trials * rate` successes in `trials`."""
    alpha, beta = prior[0] + trials * rate, prior[1] + trials * (1 - rate)
    lower, upper = compute_beta_interval(alpha, beta, tail_probability)
    return float(upper - lower)


def _find_min_trials(
    is_sufficient: Callable[[float], bool], parameter: str, value: float, rate: float
) -> int:
    """Return the smallest count that satisfies `is_sufficient`, rounded up to four digits.

    `parameter`, `value` and `rate` describe the target in the error for exceeding `MAX_TRIALS`.
    """
    upper = 10
    while not is_sufficient(upper):
        if upper >= MAX_TRIALS:
            raise InputError(
                f"{parameter} is {value:g}, which at rate {rate:g} requires more than "
                f"{MAX_TRIALS:,} trials. Give a larger {parameter}.",
                parameter=parameter,
            )
        upper *= 10
    step = max(upper // 10_000, 1)
    bracket = np.array([upper // 10 // step if upper > 10 else 0, upper // step], dtype=np.float64)
    step_count = bisect_integers(
        lambda steps: np.asarray(is_sufficient(step * float(steps))), *bracket
    )
    return step * int(step_count)
