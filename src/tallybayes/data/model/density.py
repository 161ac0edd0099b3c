"""The limit on count matrices that are far larger than the data that fills them."""

from tallybayes.data.limits import check_cell_count
from tallybayes.errors import InputError

MAX_SPARSE_CELLS = 10_000_000
_MAX_CELLS_PER_ENTRY = 50


def check_matrix_size(row_count: int, category_count: int, entry_count: int) -> None:
    """Raise `InputError` before allocating a large matrix with `entry_count` nonzero cells or less.

    Every cell becomes a row of a result, so a sparse matrix would save nothing.
    """
    check_cell_count(row_count, category_count)
    cell_count = row_count * category_count
    if cell_count > max(MAX_SPARSE_CELLS, _MAX_CELLS_PER_ENTRY * entry_count):
        raise InputError(
            f"{row_count:,} groups or steps with {category_count:,} categories make "
            f"{cell_count:,} counts, of which at most {entry_count:,} are not 0. Is by or outcome "
            "an ID? Set success to reduce the categories to two, or use fewer groups or steps."
        )
