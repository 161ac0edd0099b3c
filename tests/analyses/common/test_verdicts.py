import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tallybayes.analyses.common.verdicts import Verdict, build_verdict_table


def test_first_true_condition_determines_verdict():
    keys, log_factors = pl.DataFrame({"arm": list("abc")}), np.log([50, 30, 2])
    conditions = {
        Verdict.EQUIVALENT: np.array([True, False, False]),
        Verdict.DIFFERENT: np.array([True, True, False]),
    }
    table = build_verdict_table(keys, log_factors, conditions, {"bound": np.array([0.1, 0.2, 0.3])})
    assert table.columns == ["arm", "bayes_factor", "log_bayes_factor", "bound", "verdict"]
    assert table["verdict"].dtype == pl.String
    assert table["verdict"].to_list() == ["equivalent", "different", "undecided"]
    assert_allclose(table[:, 1:4].to_numpy().T, [[50, 30, 2], log_factors, [0.1, 0.2, 0.3]])


def test_single_row_without_keys_saturates_bayes_factor():
    conditions = {Verdict.CHANGED: np.array([True])}
    table = build_verdict_table(pl.DataFrame(), np.array([1e6]), conditions)
    assert table.rows() == [(pytest.approx(np.finfo(np.float64).max), 1e6, "changed")]
