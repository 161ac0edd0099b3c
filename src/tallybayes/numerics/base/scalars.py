"""Evaluation of one formula on Python floats for a few rows, and on arrays for many.

A NumPy call on a tiny array costs as much as 30 operations on floats. A formula therefore takes
its functions from a namespace `xp`, which is either NumPy or `_SCALAR_NAMESPACE`.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from tallybayes.numerics.base.parallel import apply_to_unique_rows
from tallybayes.typing import FloatArray

type Real = Any
"""A float, or an array of floats."""

MAX_SCALAR_ROWS = 12

_MAX_EXPONENT = math.log(sys.float_info.max)
_SCALAR_NAMESPACE = SimpleNamespace(
    exp=math.exp,
    expm1=lambda x: math.inf if x > _MAX_EXPONENT else math.expm1(x),
    log=math.log,
    log1p=math.log1p,
    sqrt=math.sqrt,
    asinh=math.asinh,
    copysign=math.copysign,
    minimum=min,
    maximum=max,
    all=bool,
    where=lambda condition, if_true, if_false: if_true if condition else if_false,
)


def map_rows(
    formula: Callable[..., Sequence[Real] | FloatArray],
    columns: FloatArray,
    *constants: object,
    max_scalar_rows: int = MAX_SCALAR_ROWS,
    deduplicate: bool = False,
) -> FloatArray:
    """Return `formula(xp, *columns, *constants)` as outputs × rows, for inputs × rows of `columns`.

    `max_scalar_rows` is the largest row count that is evaluated on floats. `deduplicate` evaluates
    each unique row of a long array once, which pays for an expensive formula. An overflow gives
    infinity without a warning.
    """
    if 0 < columns.shape[1] <= max_scalar_rows:
        try:
            rows = [formula(_SCALAR_NAMESPACE, *row, *constants) for row in columns.T.tolist()]
            return np.array(rows).T
        except ArithmeticError, ValueError:
            pass  # Floats raise where arrays give infinity or NaN.

    @np.errstate(over="ignore")
    def evaluate_arrays(*arrays: FloatArray) -> FloatArray:
        return np.asarray(formula(np, *arrays, *constants))

    if deduplicate:
        return apply_to_unique_rows(evaluate_arrays, *columns)
    return evaluate_arrays(*columns)


def map_parameter(
    xp: Any, function: Callable[[Real], Sequence[Real]], values: FloatArray
) -> Iterable[Sequence[Real]]:
    """Return the outputs of `function` × the 1-D `values`, in a formula. Arrays take one call."""
    if xp is np:
        return function(values[:, None])
    return zip(*map(function, values.tolist()), strict=True)
