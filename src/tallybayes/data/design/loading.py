"""`load_design`, the entry point of the verbs whose trials may depend on each other."""

from dataclasses import replace
from typing import Literal

import numpy as np

from tallybayes.data.caching import cache_loads
from tallybayes.data.design.inference import infer_design
from tallybayes.data.design.model import DesignData, drop_blank_arms, drop_weighted_clusters
from tallybayes.data.design.reader import DesignReader
from tallybayes.data.design.unit_counts import add_unit_counts
from tallybayes.data.loading import load_counts, open_input
from tallybayes.data.model.counts import CountData
from tallybayes.data.options import DataInput, DataOptions, to_string_tuple, validate_data_options
from tallybayes.data.sources.dispatch import normalize_input
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.typing import ColumnName, ColumnNames


@cache_loads
def load_design(
    data: DataInput,
    options: DataOptions,
    *,
    cluster: ColumnName | Literal[False] | None = None,
    pair: ColumnNames = None,
    strata: ColumnNames = None,
    within: ColumnNames = None,
    is_comparison: bool = False,
    is_ranking: bool = False,
    count_units: bool = False,
    min_cluster_size: int = 1,
    keeps_time: bool = False,
    has_scores: bool = False,
) -> DesignData:
    """Count the data for `estimate` or, if `is_comparison`, for `compare`.

    Args:
        data: The verb's `data` argument.
        options: The verb's data options.
        cluster: The unit column, None to infer it, or False for independent rows.
        pair: The columns that identify the items that the groups share.
        strata: The columns to stratify by.
        within: The columns that partition the data.
        is_comparison: Split by time unless there are strata or pairs, infer `pair` and the time,
            make each row of a table of totals a group if there is no `by`, and drop blank groups.
            Several metrics are the first column of `within`.
        is_ranking: With `is_comparison`, treat the time as `estimate` does, and omit `rows`.
        count_units: Set `CountData.unit_counts`.
        min_cluster_size: The number of trials below which `smallest_cluster_label` is set.
        keeps_time: Split a comparison by a given time even if there are strata or pairs.
        has_scores: Whether the caller scores the categories, so that they can be paired.
    """
    if strata and pair:
        raise InputError("Give strata or pair, not both: pairing already stratifies by item.")
    if cluster and pair:
        raise InputError("Give cluster or pair, not both: pairing already counts each item once.")
    if cluster is not None and cluster is not False:
        if cluster is True or len(names := to_string_tuple(cluster)) != 1:  # type: ignore[comparison-overlap]
            raise InputError(
                f"cluster is {quote_label(cluster)}, but must be one column or False.", "cluster"
            )
        cluster = names[0]
    within, strata, pair = (to_string_tuple(names or ()) for names in (within, strata, pair))
    data, extra_keys = normalize_input(data), within + strata + pair
    if not (cluster or extra_keys or count_units or _needs_column_inference(data, options)):
        design = DesignData(load_counts(data, options, accepts_weights=True))
        return drop_blank_arms(design) if is_comparison else design
    read_options = validate_data_options(options, extra_keys, cluster or ())
    is_contrast = is_comparison and not is_ranking
    allows_time = (keeps_time or not (strata or pair)) and options.get("time") is not False
    with open_input(data, read_options) as (opened, read_options):
        if count_units and not isinstance(opened, CountData):
            read_options = replace(read_options, counts_exposures=True)
        reader = DesignReader(
            opened,
            within=within,
            strata=strata,
            pair=pair,
            is_comparison=is_comparison,
            is_contrast=is_contrast,
            min_cluster_size=min_cluster_size,
            has_scores=has_scores,
            uses_time=is_contrast and allows_time,
        )
        design = infer_design(reader, read_options, infer_unit=cluster is None and not pair)
        design = drop_blank_arms(design) if is_comparison else design
        if design.count_data.weights and pair:
            raise InputError(
                "sample_weight cannot be combined with pair. Give the column as cluster instead.",
                "sample_weight",
            )
        design = add_unit_counts(reader, design, read_options) if count_units else design
        return drop_weighted_clusters(design)


def _needs_column_inference(data: DataInput, options: DataOptions) -> bool:
    if not isinstance(data, CountData):
        return not isinstance(data, np.ndarray)
    has_order = data.sequence is not None or data.time is not None
    return (
        has_order
        or data.has_metrics
        or len(data.by) < data.groups.width
        or options.get("by") is not None
    )
