"""Type aliases shared by all layers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]

type ColumnName = str
"""Marks a verb's option that names a column, for which the local page offers a menu."""
type ColumnNames = ColumnName | Sequence[str] | None
