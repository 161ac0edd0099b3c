"""Evidence from the counts alone that a table has totals under ordinary labels, as regions are."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from tallybayes.data.aggregation.total_rule import (
    MAX_DECISIVE_PROBABILITY,
    MIN_SIGNIFICANT_SUM,
    MIN_UNLABELED_DETAIL_ROWS,
    RowClass,
    RowSet,
)
from tallybayes.typing import IntArray

_MAX_LEVELS = 8
_MIN_SINGLE_COLUMN_TOTAL = 1000
"""In a single count column, sums are a multiple of a total `t` with probability 1 / `t`."""
_LARGEST_ROW_COUNT = 10
_MIN_SUBTOTAL_BLOCKS = 2
_MIN_BLOCK_ROWS = 3
_HEAD_ROW_COUNT = 1000


def extract_counts(rows: pl.DataFrame, count_columns: Sequence[str]) -> list[IntArray]:
    """Return each parsed count column as an array, with 0 for null."""
    columns = (rows[name] for name in count_columns)
    return [(item.fill_null(0) if item.has_nulls() else item).to_numpy() for item in columns]


def is_repeated_maximum(count_sum: int, maximum: int) -> bool:
    """Return whether `count_sum` is `maximum` times a plausible number of hierarchy levels."""
    return maximum > 0 and count_sum % maximum == 0 and 2 <= count_sum // maximum <= _MAX_LEVELS


def count_hierarchy_levels(rows: RowSet) -> int:
    """Return how many times the rows sum to the largest row, if that suggests named subtotals.

    Districts, their regions and the country sum to three times the country. Returns 0 otherwise.
    """
    if len(rows.sums) == 1:
        is_significant = rows.maxima[0] >= _MIN_SINGLE_COLUMN_TOTAL
    else:
        is_significant = rows.has_two_counts and max(rows.maxima) >= MIN_SIGNIFICANT_SUM
    if not (is_significant and is_repeated_maximum(sum(rows.sums), sum(rows.maxima))):
        return 0
    levels = sum(rows.sums) // sum(rows.maxima)
    is_multiple = rows.sums == tuple(levels * maximum for maximum in rows.maxima)
    has_min_row_count = rows.row_count > max(2 * levels - 1, MIN_UNLABELED_DETAIL_ROWS)
    return levels if is_multiple and has_min_row_count else 0


def find_hierarchy_root(
    batches: Iterable[pl.DataFrame], count_columns: Sequence[str], maxima: Sequence[int]
) -> pl.DataFrame | None:
    """Return the row that has all `maxima`, unless the next largest rows suggest a coincidence."""
    size = pl.sum_horizontal(pl.selectors.by_name(count_columns))
    frames = (batch.top_k(_LARGEST_ROW_COUNT, by=size) for batch in batches)
    rows = pl.concat(frames, how="vertical_relaxed").sort(size, descending=True)
    counts = np.column_stack(extract_counts(rows.head(_LARGEST_ROW_COUNT), count_columns))
    largest, *others = counts.tolist()
    if len(largest) == 1:  # Rounded counts have fewer possible sums.
        is_coincidence = largest[0] < _MIN_SINGLE_COLUMN_TOTAL * int(np.gcd.reduce(counts[:, 0]))
    else:  # Proportional columns are one piece of evidence.
        is_coincidence = all(
            value * sum(largest) == maximum * sum(row)
            for row in others
            for value, maximum in zip(row, largest, strict=True)
        )
    return None if is_coincidence or largest != list(maxima) or largest == others[0] else rows[0]


class CellHierarchyDetector:
    """Detects a hierarchy in a table with a weight column, and one row per area and outcome.

    A cell is a combination of group and outcome. In a hierarchy every cell sums to the same
    multiple of its largest row, so one cell is enough to clear a table without grouping it.
    """

    def __init__(self, cell_columns: Sequence[str], count_column: str) -> None:
        self._cell_columns, self._count_column = cell_columns, count_column
        self._sampled_cell: pl.DataFrame | None = None
        self._sum = self._maximum = 0

    @property
    def is_suspect(self) -> bool:
        """Whether the sampled cell is consistent with a hierarchy."""
        return is_repeated_maximum(self._sum, self._maximum)

    def update(self, batch: pl.DataFrame, counts: IntArray) -> None:
        """Add the rows of `batch` that are in the cell of the first batch's largest row."""
        if self._sampled_cell is None or not self._sum:
            self._sampled_cell = batch.slice(int(counts.argmax()), 1)
        cell_counts = counts[match_row(batch, self._sampled_cell, self._cell_columns)]
        self._sum += int(cell_counts.sum())
        self._maximum = max(self._maximum, int(cell_counts.max(initial=0)))

    def find_root(self, batches: Iterable[pl.DataFrame]) -> tuple[pl.DataFrame, int] | None:
        """Group all `batches` by cell. Return a hierarchy's largest row and number of levels."""
        count, summaries, largest_rows = pl.col(self._count_column), [], []
        keys = [pl.col(name).alias(f"key {index}") for index, name in enumerate(self._cell_columns)]
        for batch in batches:
            groups = batch.filter(count > 0).group_by(keys)
            summaries.append(groups.agg(sum=count.sum(), max=count.max(), rows=pl.len()))
            largest_rows.append(batch.top_k(1, by=count))
        cells = (
            pl.concat(summaries, how="vertical_relaxed")
            .group_by(pl.selectors.starts_with("key "))
            .agg(pl.col("sum", "rows").sum(), pl.col("max").max())
        )
        if cells.height < 2 or (cells["sum"] % cells["max"] > 0).any():
            return None
        row_count = cells["rows"].sort()[-2]  # Two cells must have enough rows to be evidence.
        rows = RowSet([RowClass((), row_count, tuple(cells["sum"]), tuple(cells["max"]))])
        root = pl.concat(largest_rows, how="vertical_relaxed").top_k(1, by=count)
        return (root, levels) if (levels := count_hierarchy_levels(rows)) else None


def match_row(batch: pl.DataFrame, row: pl.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Return the mask of the rows of `batch` that equal the single `row` in the columns `names`."""
    masks = (
        batch[name].eq_missing(row[name].cast(batch[name].dtype, strict=False)).to_numpy()
        for name in names
    )
    return np.logical_and.reduce(list(masks))


class SubtotalDetector:
    """Detects that a table starts with blocks of two or more rows and their exact sum.

    A subtotal directly follows or precedes the rows that it sums, as a region does its districts.
    """

    def __init__(self) -> None:
        self._scanners = [_BlockScanner(is_leading=False), _BlockScanner(is_leading=True)]

    @property
    def first_subtotal(self) -> pl.DataFrame | None:
        """The row of the first subtotal, if the blocks are too many to be a coincidence."""
        return next((item.subtotals[0] for item in self._scanners if item.is_confirmed), None)

    def update(self, batch: pl.DataFrame, counts: Sequence[IntArray]) -> None:
        """Scan the next rows. After the head, the running sum usually excludes a subtotal."""
        head_row_count = min(batch.height, _HEAD_ROW_COUNT)
        for scanner in self._scanners:
            for start, stop in (0, head_row_count), (head_row_count, batch.height):
                while start < stop and not (scanner.is_confirmed or scanner.is_rejected):
                    start = scanner.scan_block(batch, [item[start:stop] for item in counts], start)


class _BlockScanner:
    """The state of a scan for blocks whose subtotal is their first row, or their last."""

    def __init__(self, *, is_leading: bool) -> None:
        self.subtotals: list[pl.DataFrame] = []
        self.is_confirmed = self.is_rejected = False
        self._is_leading, self._coincidence_probability = is_leading, 1.0
        self._row_count = 0  # In the current block.

    def scan_block(self, batch: pl.DataFrame, counts: Sequence[IntArray], start: int) -> int:
        """Continue the block with `counts`, from row `start` of `batch`. Return the next row."""
        if not self._row_count:
            self._first_row = batch.slice(start, 1)
            self._first_counts = np.array([column[:1] for column in counts])
            self._sums = np.zeros_like(self._first_counts)
        if (end := self._find_block_end(counts)) is None:
            self._sums += np.array([[column.sum()] for column in counts])
            self._row_count += len(counts[0])
            return start + len(counts[0])
        block = np.hstack([self._first_counts, [column[: end + 1] for column in counts]])
        subtotal = block[:, 0 if self._is_leading else -1]
        self.subtotals.append(self._first_row if self._is_leading else batch.slice(start + end, 1))
        self._row_count = 0
        if subtotal.max() < MIN_SIGNIFICANT_SUM or (subtotal > 0).sum() < min(len(counts), 2):
            self.is_rejected = True
        else:  # Equal sums in two columns are decisive. Rounded counts have fewer possible sums.
            self._coincidence_probability *= np.gcd.reduce(block[0]) / max(subtotal[0], 1)
            self.is_confirmed = len(self.subtotals) >= _MIN_SUBTOTAL_BLOCKS and (
                len(counts) > 1 or self._coincidence_probability <= MAX_DECISIVE_PROBABILITY
            )
        return start + end + 1

    def _find_block_end(self, counts: Sequence[IntArray]) -> int | None:
        """Return the first index at which the block sums to twice its subtotal."""
        limit = 2 * self._first_counts[-1, 0] if self._is_leading else counts[-1].max()
        if self._sums[-1, 0] > limit:
            return None
        rows = np.array(counts)
        subtotals = self._first_counts if self._is_leading else rows
        is_end = (self._sums + rows.cumsum(axis=1) == 2 * subtotals).all(axis=0)
        is_end[: max(_MIN_BLOCK_ROWS - 1 - self._row_count, 0)] = False
        return int(is_end.argmax()) if is_end.any() else None
