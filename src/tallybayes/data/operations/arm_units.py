"""The number of units in each arm of an experiment, for the check of its allocation."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tallybayes.data.model.counts import UNIT_TOTAL_COLUMN, CountData
from tallybayes.data.model.histograms import CountHistogram
from tallybayes.data.model.roles import METRIC_COLUMN


def count_arm_units(
    count_data: CountData,
    names: Sequence[str],
    clusters: CountHistogram | None,
    pair: Sequence[str],
) -> pl.DataFrame:
    """Return the distinct values of the columns `names`, each with its most units in any metric.

    A unit is a member of `clusters`, a value of the columns `pair`, or else a trial.
    """
    sizes, total = count_data.counts.sum(axis=1), pl.col(UNIT_TOTAL_COLUMN)
    if clusters:
        sizes = np.bincount(clusters.group_indices, clusters.multiplicities, len(sizes))
    rows = pl.DataFrame([*count_data.groups, pl.Series(UNIT_TOTAL_COLUMN, sizes).cast(pl.Int64)])
    keys = list(dict.fromkeys([*names, *[METRIC_COLUMN] * count_data.has_metrics]))
    if pair:
        item_keys = list(dict.fromkeys([*keys, *pair]))
        rows = rows.group_by(item_keys, maintain_order=True).agg(total.max().clip(0, 1))
    if not names:
        return rows.select((total.sum().over(keys) if keys else total.sum()).max())
    rows = rows.group_by(keys, maintain_order=True).agg(total.sum())
    return rows.group_by(names, maintain_order=True).agg(total.max())
