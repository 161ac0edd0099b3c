"""The choice between the comparison of independent arms and that of paired arms."""

from tallybayes.analyses.compare.independent import compare_independent_arms
from tallybayes.analyses.compare.paired import compare_paired_arms
from tallybayes.analyses.compare.statistics import ComparisonOptions, MethodResult
from tallybayes.data.design import DesignData


def compare_arms(data: DesignData, options: ComparisonOptions) -> MethodResult:
    """Return the statistics and the evidence of every contrast in `data`."""
    return (compare_paired_arms if data.pair else compare_independent_arms)(data, options)
