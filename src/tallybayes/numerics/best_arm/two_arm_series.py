"""P(best) of two Beta arms by a series on floats, which has no fixed cost of NumPy calls.

Formula: for X ~ Beta(a, b) and Y ~ Beta(c, d), let Q = P(X < Y), N = a + b + c + d, and
         h = B(a + c, b + d) / (B(a, b) B(c, d)). Then Q decreases by h (N - 1) / (a d) if a and d
         increase by 1 while b and c decrease by 1, by h / a if only a increases, and
         by h / d if only d does. Each step multiplies h by a rational factor, and the
         steps take Q to 0, so they sum to Q / h. With the arms exchanged they sum to (1 - Q) / h.
Range:   any shapes for which `_MAX_TERM_COUNT` terms suffice: up to about 10,000 successes.
Error:   absolute, below 1e-12.
"""

from tallybayes.numerics.best_arm.uniform_grid import ROUNDING_TOLERANCE

_MAX_TERM_COUNT = 600  # More terms cost more than quadrature.
_MAX_MIN_SHAPE = 10_000.0  # The term count grows with the square root of the smallest shape.
_RELATIVE_TOLERANCE = 1e-14
_MAX_SUM = 1e30  # Above it, the complement of Q is negligible.


def sum_two_arm_series(a: float, b: float, c: float, d: float) -> tuple[float, float, float] | None:
    """Return P(X > Y), P(X < Y) and h, or None if the series converges too slowly."""
    if min(a, b, c, d) > _MAX_MIN_SHAPE or (second_sum := _sum_steps(a, b, c, d)) is None:
        return None
    if (first_sum := _sum_steps(c, d, a, b)) is None:
        return None
    total = first_sum + second_sum
    if min(first_sum, second_sum) < ROUNDING_TOLERANCE * total:
        return float(first_sum > second_sum), float(first_sum < second_sum), 0.0
    return first_sum / total, second_sum / total, 1 / total


def _sum_steps(a: float, b: float, c: float, d: float) -> float | None:
    """Return Q / h, or a lower bound on it that exceeds `_MAX_SUM`."""
    total, h, shape_sum = 0.0, 1.0, a + b + c + d
    for _ in range(_MAX_TERM_COUNT):
        if b >= 1.0 and c >= 1.0:
            b, c, h = b - 1.0, c - 1.0, h / (a * d)
            term = h * (shape_sum - 1.0)
            h *= b * c
        else:
            next_h = h * (a + b) * (a + c) / (shape_sum * a)
            term = h / a + next_h / d
            h = next_h * (b + d) * (c + d) / ((shape_sum + 1.0) * d)
            shape_sum += 2.0
        a, d, total = a + 1.0, d + 1.0, total + term
        if term <= _RELATIVE_TOLERANCE * total or total > _MAX_SUM:
            return total
    return None
