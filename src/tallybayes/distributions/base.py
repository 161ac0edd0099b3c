"""The immutable base class of the distributions, and validation of their shared arguments."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tallybayes.display.formatting import format_parameter_value
from tallybayes.display.tables import DisplayColumn, make_value_column, render_html_table
from tallybayes.errors import InputError
from tallybayes.typing import FloatArray
from tallybayes.validation import (
    validate_broadcast_shape,
    validate_elements,
    validate_float_array,
    validate_integer,
    validate_positive_array,
)

type SampleSize = int | tuple[int, ...] | None
type Seed = np.random.Generator | int | None

_MIN_CONCENTRATION, _MAX_CONCENTRATION = 1e-100, 1e100


def validate_concentrations(name: str, values: ArrayLike) -> FloatArray:
    """Return concentration parameters as a copy, because the caller may mutate `values`."""
    array = validate_positive_array(name, values)
    is_valid = (array >= _MIN_CONCENTRATION) & (array <= _MAX_CONCENTRATION)
    requirement = f"from {_MIN_CONCENTRATION} to {_MAX_CONCENTRATION}"
    return validate_elements(name, array, is_valid, requirement).copy()


def validate_evaluation_points(name: str, values: ArrayLike) -> FloatArray:
    """Return the arguments of a density or CDF as floats. Only NaN is invalid."""
    array = validate_float_array(name, values)
    return validate_elements(name, array, ~np.isnan(array), "a number")


def resolve_sampling_arguments(
    size: SampleSize, batch_shape: tuple[int, ...], rng: Seed
) -> tuple[tuple[int, ...], np.random.Generator]:
    """Return the output shape, (*size, *batch_shape), and the generator for `rng`."""
    sample_shape = () if size is None else size if isinstance(size, tuple | list) else (size,)
    try:
        generator = np.random.default_rng(rng)
    except TypeError, ValueError:
        raise InputError(
            f"rng is {rng!r}, but must be a NumPy Generator or a non-negative integer seed.",
            parameter="rng",
        ) from None
    return (*(validate_integer("size", length) for length in sample_shape), *batch_shape), generator


class Distribution(ABC):
    """An immutable array of distributions."""

    def _set_parameters(self, **parameters: FloatArray) -> None:
        # broadcast_to gives read-only views, so a shared prior is stored only once.
        shape = validate_broadcast_shape(**parameters)
        for name, array in parameters.items():
            vars(self)[name] = np.broadcast_to(array, shape)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(
            f"Cannot modify {name!r}: {type(self).__name__} is immutable. Create a new instance."
        )

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(array, vars(other)[name]) for name, array in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash(tuple(array.tobytes() for array in vars(self).values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(vars(self).values())

    def __repr__(self) -> str:
        formatter: Any = {"float_kind": "{:.12g}".format}
        parameters = (
            np.array2string(array, separator=", ", threshold=24, formatter=formatter)
            for array in vars(self).values()
        )
        return f"{type(self).__name__}({', '.join(parameters)})"

    @abstractmethod
    def to_scipy(self) -> Any:
        """Return the equivalent frozen distribution of `scipy.stats`."""

    @abstractmethod
    def _build_summary_table(self) -> tuple[dict[str, FloatArray], list[DisplayColumn]]:
        """Return the summary statistics to display after the parameters, and their columns."""

    def _repr_html_(self) -> str:
        statistics, statistic_columns = self._build_summary_table()
        arrays = vars(self) | statistics
        table = pl.DataFrame({name: np.ravel(array) for name, array in arrays.items()})
        parameter_columns = [make_value_column(name, format_parameter_value) for name in vars(self)]
        table_html = render_html_table(table, parameter_columns + statistic_columns)
        return f"<div><b>{type(self).__name__}</b>{table_html}</div>"
