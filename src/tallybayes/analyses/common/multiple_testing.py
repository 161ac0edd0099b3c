"""False discovery rate control over all the tests of one call.

Every test is judged, and every decision interval built, at the one significance level that the
step-up procedure selects: α R / K for R discoveries among K tests, and α / K for none.
"""

import math
from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from tallybayes.display.formatting import format_level
from tallybayes.typing import FloatArray
from tallybayes.validation import validate_choice

# A plain alias, not a `type` statement: the command line inspects its members.
Correction = Literal["fdr", "none"]
_CORRECTIONS = get_args(Correction)


def validate_correction(correction: Correction) -> Correction:
    """Return `correction`, or raise `InputError` if it is neither "fdr" nor "none"."""
    validate_choice("correction", correction, _CORRECTIONS)
    return correction


def select_alpha(
    count_rejections: Callable[[float], int], test_count: int, level: float, correction: Correction
) -> float:
    """Return the significance level of each test, by the Benjamini-Hochberg step-up procedure.

    Args:
        count_rejections: Returns the number of tests that reject at a significance level.
        test_count: The number of tests, K.
        level: One minus the false discovery rate.
        correction: "none" returns `1 - level`.
    """
    if correction == "none" or test_count <= 1:
        return 1 - level
    # The iteration decreases to the largest R at which R tests reject.
    discovery_count = test_count
    while True:
        alpha = (1 - level) * discovery_count / test_count
        rejection_count = max(count_rejections(alpha), 1)
        if rejection_count >= discovery_count:
            return alpha
        discovery_count = rejection_count


def compute_log_threshold(
    log_bayes_factors: FloatArray, level: float, correction: Correction
) -> float:
    """Return the log Bayes factor at or above which a test rejects.

    Bayes factors are e-values, so this is the e-BH procedure, which is valid under any dependence.
    """

    def count_rejections(alpha: float) -> int:
        return int(np.count_nonzero(log_bayes_factors >= -math.log(alpha)))

    return -math.log(select_alpha(count_rejections, log_bayes_factors.size, level, correction))


def build_correction_sentence(
    test_count: int, verdict: str, level: float, correction: Correction
) -> str:
    """Return the sentence that says how `test_count` tests, at least 2, were judged."""
    error_rate = format_level(round(1 - level, 12))
    if correction == "none":
        return (
            f"Each of the {test_count:,} tests is judged on its own. Chance alone gives the "
            f"verdict {verdict} in at most {error_rate} of such tests."
        )
    return (
        f"The verdicts allow for making {test_count:,} tests at once: on average, at most "
        f"{error_rate} of those called {verdict} are due to chance."
    )
