"""Aggregation of a dataset to each group's histogram of clusters, or of table rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tallybayes.data.aggregation.batches import ROW_COUNT_ALIAS, BatchReader
from tallybayes.data.aggregation.datasets import Dataset
from tallybayes.data.aggregation.time_bins import TimeBinner
from tallybayes.data.aggregation.units import UNIT_ALIAS, reduce_unit_cells
from tallybayes.data.aggregation.unordered import AggregationResult, count_cells
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.grouping import Grouping, group_rows
from tallybayes.data.model.histograms import CountHistogram
from tallybayes.data.model.weights import WeightSums
from tallybayes.data.sources.base import UNIT_COUNT_COLUMN
from tallybayes.display.formatting import format_count_with_noun, format_labels, quote_label
from tallybayes.notes import Note, NoteKind
from tallybayes.numerics.base.ragged import find_unique_pairs
from tallybayes.typing import BoolArray, IntArray


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitCounts:
    """The counts of each unit in each group in which it has trials: one entry per such pair."""

    column: str
    count_data: CountData
    group_indices: IntArray
    """The group of each entry."""
    unit_indices: IntArray
    """The unit of each entry, or -1 for the rows with a blank unit."""
    unit_hashes: pl.Series
    """The hash of each entry's unit label."""
    counts: IntArray
    """Entries × categories, for one unit."""
    row_counts: IntArray
    """The number of source rows of each entry, for one unit."""
    multiplicities: IntArray
    """The number of identical units that each entry represents."""
    weights: WeightSums | None
    """With `sample_weight`: entries × categories, summed over the identical units."""
    exposures: UnitCounts | None
    """The units of `count_data.exposures`."""

    def has_repeated_rows(self, columns: Sequence[str]) -> bool:
        """Return whether a value of `columns` has several units, and one has several rows."""
        partitions, is_named = self._index_entries(columns), self.unit_indices >= 0
        first_entries, cluster_indices = _index_clusters(partitions, self.unit_indices)
        unit_counts = np.bincount(
            partitions[first_entries], (self.multiplicities * is_named)[first_entries]
        )
        row_counts = np.bincount(cluster_indices, self.row_counts * is_named)
        return bool((unit_counts > 1).any() and (row_counts > 1).any())

    def count_shared_units(
        self, arm_columns: Sequence[str], within: Sequence[str], is_arm: BoolArray
    ) -> tuple[IntArray, IntArray]:
        """Return, per value of `within`, the number of units in every arm, and of all units.

        `is_arm` selects the groups to consider.
        """
        entries = self._tabulate_entries(arm_columns, within, is_arm)
        is_shared = (pl.col("arm") == pl.col("arm count")) & (pl.col("arm") > 1)
        sizes = (
            entries.with_columns(pl.col("arm").n_unique().over("partition").alias("arm count"))
            .group_by("partition", "unit")
            .agg(pl.col("arm").n_unique(), pl.col("arm count", "size").first())
            .group_by("partition")
            .agg(shared=(pl.col("size") * is_shared).sum(), total=pl.col("size").sum())
        )
        return sizes["shared"].to_numpy(), sizes["total"].to_numpy()

    def count_overlapping_units(
        self, arm_columns: Sequence[str], within: Sequence[str], is_arm: BoolArray
    ) -> int:
        """Return the number of units that are in several arms for some value of `within`."""
        entries = self._tabulate_entries(arm_columns, within, is_arm)
        arm = pl.col("arm")
        overlapping = entries.filter((arm.min() < arm.max()).over("partition", "unit"))
        return int(overlapping.unique("unit")["size"].sum())

    def find_small_cluster(self, columns: Sequence[str], min_trial_count: int) -> int | None:
        """Return the hash of the smallest cluster if it has under `min_trial_count` trials."""
        entries = np.flatnonzero(self.unit_indices >= 0)
        first_entries, cluster_indices = _index_clusters(
            self._index_entries(columns)[entries], self.unit_indices[entries]
        )
        trial_counts = np.bincount(cluster_indices, self.counts[entries].sum(axis=1))
        if trial_counts.min(initial=min_trial_count) >= min_trial_count:
            return None
        return int(self.unit_hashes[int(entries[first_entries[trial_counts.argmin()]])])

    def build_clusters(self, columns: Sequence[str]) -> tuple[CountData, CountHistogram]:
        """Return the counts and the histogram of clusters: a unit within a value of `columns`.

        A cluster that spans several groups moves to the one in which it has the most trials.
        """
        count_data, notes = self.count_data, []
        is_blank, trials = self.unit_indices < 0, self.counts.sum(axis=1)
        entries = np.flatnonzero(~is_blank)
        entries = entries[np.lexsort((self.group_indices[entries], -trials[entries]))]
        first_entries, cluster_indices = _index_clusters(
            self._index_entries(columns)[entries], self.unit_indices[entries]
        )
        counts = np.zeros((len(first_entries), self.counts.shape[1]), dtype=np.int64)
        np.add.at(counts, cluster_indices, self.counts[entries])
        first_entries = entries[first_entries]
        if self.weights:
            weights = self._sum_cluster_weights(
                self.weights, entries, cluster_indices, first_entries
            )
            count_data = replace(count_data, weights=weights)
        blank_entries, categories = np.nonzero(self.counts * is_blank[:, None])
        blank_counts = categories[:, None] == np.arange(counts.shape[1])
        histogram = CountHistogram.from_members(
            self.group_indices[np.append(first_entries, blank_entries)],
            np.concatenate([counts, blank_counts]),
            np.append(self.multiplicities[first_entries], self.counts[blank_entries, categories]),
        )
        if blank_trial_count := int(trials[is_blank].sum()):
            description = format_count_with_noun(blank_trial_count, "trial")
            text = f"Counted {description} with no {quote_label(self.column)} as one cluster each."
            notes.append(Note(NoteKind.ANALYSIS, text))
        if len(first_entries) < len(entries):
            strata = [name for name in count_data.groups.columns if name not in columns]
            text = (
                f"A {quote_label(self.column)} with several values of "
                f"{format_labels(name for name in strata if name != count_data.time)} counts "
                "under its most frequent one."
            )
            notes.append(Note(NoteKind.ANALYSIS, text))
            count_data = replace(count_data, counts=histogram.sum_by_group(len(count_data.counts)))
        return replace(count_data, typed_notes=(*count_data.typed_notes, *notes)), histogram

    def _sum_cluster_weights(
        self,
        weights: WeightSums,
        entries: IntArray,
        cluster_indices: IntArray,
        first_entries: IntArray,
    ) -> WeightSums:
        """Return each group's weight sums, with a cluster as one trial that has its mean weight.

        The weight of a cluster is divided among the categories in their weighted proportions.
        """
        sizes = self.multiplicities[first_entries, None]
        trial_counts = np.bincount(cluster_indices, self.counts[entries].sum(axis=1))[:, None]
        sums = np.zeros((len(first_entries), self.counts.shape[1]))
        np.add.at(sums, cluster_indices, weights.sums[entries])
        sums /= trial_counts
        squared_sums = sums * sums.sum(axis=1, keepdims=True) / sizes
        blank_entries = np.flatnonzero(self.unit_indices < 0)
        group_indices = self.group_indices[np.append(first_entries, blank_entries)]
        totals = np.zeros((2, *self.count_data.counts.shape))
        np.add.at(totals[0], group_indices, np.vstack([sums, weights.sums[blank_entries]]))
        squared_sums = np.vstack([squared_sums, weights.squared_sums[blank_entries]])
        np.add.at(totals[1], group_indices, squared_sums)
        return WeightSums(*totals)

    def _tabulate_entries(
        self, arm_columns: Sequence[str], within: Sequence[str], is_arm: BoolArray
    ) -> pl.DataFrame:
        """Return the entries of named units in the groups that `is_arm` selects."""
        return pl.DataFrame(
            {
                "partition": self._index_entries(within),
                "arm": self._index_entries(arm_columns),
                "unit": self.unit_indices,
                "size": self.multiplicities,
            }
        ).filter(is_arm[self.group_indices] & (self.unit_indices >= 0))

    def _index_entries(self, columns: Sequence[str]) -> IntArray:
        """Return the index of each entry's value of the group columns `columns`."""
        groups, group_count = self.count_data.groups, len(self.count_data.counts)
        keys = pl.DataFrame([groups[name] for name in dict.fromkeys(columns)])
        return group_rows(keys, group_count, "keep").group_indices[self.group_indices]


def aggregate_units(
    dataset: Dataset, *, by_time: bool, binner: TimeBinner | None = None
) -> UnitCounts:
    """Count the dataset by group and by the unit in its first retained column.

    With `by_time`, the groups include the time: that of each row or, given a `binner`, that of
    the first row of its unit.
    """
    reader = dataset.create_reader(include_time=by_time)
    cells = reduce_unit_cells(dataset, reader, binner)
    result = count_cells(dataset, reader, cells, split_by_time=reader.has_time, binner=binner)
    return _tabulate_units(dataset, reader, result)


def _tabulate_units(dataset: Dataset, reader: BatchReader, result: AggregationResult) -> UnitCounts:
    cells, cell_groups = result.cells, result.grouping.group_indices
    cell_units = cells[UNIT_ALIAS].rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    first_cells, entry_indices = _index_clusters(cell_groups, cell_units)
    multiplicities = cells[UNIT_COUNT_COLUMN].to_numpy()[first_cells]
    entries = _group_by_index(entry_indices, len(first_cells))
    totals = result.outcome_encoder.sum_by_group(cells, entries)
    weights = result.outcome_encoder.sum_weights(reader, cells, entries)
    if ROW_COUNT_ALIAS in cells.columns:
        row_counts = np.bincount(entry_indices, cells[ROW_COUNT_ALIAS]).astype(np.int64)
    elif dataset.original_roles.count_columns:
        row_counts = np.bincount(entry_indices)
    else:  # These are existing counts of rows that were single trials.
        row_counts = totals.sum(axis=1)
    has_trials = totals.any(axis=1)
    first_cells, multiplicities = first_cells[has_trials], multiplicities[has_trials]
    return UnitCounts(
        column=dataset.roles.keep[0],
        count_data=result.count_data,
        group_indices=cell_groups[first_cells],
        unit_indices=cell_units[first_cells],
        unit_hashes=cells[UNIT_ALIAS].gather(first_cells),
        counts=totals[has_trials] // multiplicities[:, None],
        row_counts=row_counts[has_trials] // multiplicities,
        multiplicities=multiplicities,
        weights=weights and weights.map_arrays(lambda sums: sums[has_trials]),
        exposures=result.exposures and _tabulate_units(dataset, reader, result.exposures),
    )


def aggregate_table_rows(dataset: Dataset) -> tuple[CountData, CountHistogram]:
    """Count a table of totals by group, and return the histogram of its rows too.

    A table must retain its count columns, so that an engine merges only equal rows.
    """
    reader = dataset.create_reader(include_time=False)
    keys = [*reader.key_aliases, *reader.retained_aliases]
    cells = dataset.reduce_batches(reader, reader.iter_batches(in_order=False), keys)
    result = count_cells(dataset, reader, cells, split_by_time=False)
    cell_count = result.cells.height
    row_counts = result.cells.get_column(ROW_COUNT_ALIAS, default=pl.Series([1])).to_numpy()
    row_counts = np.broadcast_to(row_counts, cell_count)
    rows = _group_by_index(np.arange(cell_count), cell_count)
    counts = result.outcome_encoder.sum_by_group(result.cells, rows) // row_counts[:, None]
    histogram = CountHistogram.from_members(result.grouping.group_indices, counts, row_counts)
    return result.count_data, histogram


def _group_by_index(indices: IntArray, index_count: int) -> Grouping:
    return Grouping(pl.DataFrame({"index": np.arange(index_count)}), indices)


def _index_clusters(partitions: IntArray, unit_indices: IntArray) -> tuple[IntArray, IntArray]:
    """Return the first entry of each distinct (partition, unit), and each entry's pair index."""
    if not len(partitions):
        return partitions, partitions
    *_, indices = find_unique_pairs(partitions, unit_indices + 1)  # A blank unit is -1.
    first_entries = np.full(indices.max() + 1, len(indices))
    np.minimum.at(first_entries, indices, np.arange(len(indices)))
    return first_entries, indices
