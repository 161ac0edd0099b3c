"""The sums of survey weights that accompany counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tallybayes.typing import FloatArray


@dataclass(frozen=True, eq=False)
class WeightSums:
    """Sums over the trials of each group and category, as groups × categories."""

    sums: FloatArray
    squared_sums: FloatArray
    """The sums of the squared weights."""

    def map_arrays(self, transform: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        """Apply a selection or a summation of groups or categories to both arrays."""
        return type(self)(transform(self.sums), transform(self.squared_sums))


def get_sum_dtype(values: NDArray[Any]) -> type[np.number[Any]]:
    """Return the dtype in which to sum `values`, which are either weights or counts."""
    return np.float64 if values.dtype.kind == "f" else np.int64
