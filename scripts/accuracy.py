"""Print the errors against the reference tables: python -m scripts.accuracy [DIRECTORY]."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

import tallybayes as tb
from tallybayes.numerics.contrasts.independent import compute_contrast_quantiles
from tallybayes.typing import FloatArray

REFERENCE_DIRECTORY = Path(__file__).parent.parent / "tests" / "reference"

type Measurements = Iterator[tuple[str, str, float | None, FloatArray]]
"""The function's name, the error metric, the tolerance, and the error of each case."""


def _measure_quantile_errors(table: pl.DataFrame) -> Measurements:
    a, b, p, x, complement = table.drop("regime").to_numpy().T
    yield "`ppf`", "relative", 1e-12, abs(tb.Beta(a, b).ppf(p) / x - 1)
    yield "`isf`", "relative", 1e-12, abs(tb.Beta(b, a).isf(p) / complement - 1)
    yield "SciPy's `betaincinv`", "relative", None, abs(special.betaincinv(a, b, p) / x - 1)


def _measure_hdi_errors(table: pl.DataFrame) -> Measurements:
    expected = table.select("lower", "upper").to_numpy()
    actual = np.array([tb.Beta(a, b).hdi(level) for a, b, level, *_ in table.rows()])
    errors = np.maximum(abs(actual - expected) - 4 * np.spacing(expected), 0).max(axis=1)
    widths = np.diff(expected).ravel().clip(1e-300)
    yield "`hdi`", "of the width, past 4 ulps", 1e-8, errors / widths


def _measure_evidence_errors(table: pl.DataFrame) -> Measurements:
    cases = table.select(pl.col("alpha", "counts").str.split(";").cast(pl.List(pl.Float64)))
    actual = np.array([tb.Dirichlet(alpha).log_evidence(counts) for alpha, counts in cases.rows()])
    expected = table["log_evidence"].to_numpy()
    errors = abs(actual - expected) / abs(expected).clip(1)
    yield "`log_evidence`", "relative, or absolute below 1", 1e-12, errors


def _measure_multi_arm_errors(table: pl.DataFrame) -> Measurements:
    p_best_errors, loss_errors = [], []
    for case in table.partition_by("case"):
        a, b, p_best, loss = case.drop("case", "arm").to_numpy().T
        p_best_errors.append(abs(tb.Beta(a, b).p_best() - p_best).max())
        loss_errors.append(abs(tb.Beta(a, b).expected_loss() - loss).max() / loss.max())
    yield "`p_best`, several arms", "absolute", 1e-9, np.array(p_best_errors)
    yield "`expected_loss`, several arms", "of the largest loss", 1e-8, np.array(loss_errors)


def _measure_two_arm_errors(table: pl.DataFrame) -> Measurements:
    values = table.to_numpy()
    arms, losses = tb.Beta(values[:, [0, 2]], values[:, [1, 3]]), values[:, 5:]
    yield "`p_best`, two arms", "absolute", 1e-9, abs(arms.p_best()[:, 1] - values[:, 4])
    errors = abs(arms.expected_loss() - losses).max(axis=1) / losses.max(axis=1)
    yield "`expected_loss`, two arms", "of the larger loss", 1e-8, errors


def _measure_contrast_errors(table: pl.DataFrame) -> Measurements:
    errors = []
    for a1, b1, a2, b2, p, difference, ratio in table.rows():
        tail, quantile_index = (0.025, 0) if p == 0.5 else (p, 1) if p < 0.5 else (1 - p, 2)
        a, b = np.array([[a1], [a2]]), np.array([[b1], [b2]])
        quantiles = compute_contrast_quantiles(a, b, tail)[..., 0]
        widths = quantiles[:, 2] - quantiles[:, 1]
        errors.append(abs(quantiles[:, quantile_index] - [difference, ratio - 1]) / widths)
    yield "Difference and lift", "of the interval's width", 1e-6, np.max(errors, axis=1)


def measure_errors(directory: Path = REFERENCE_DIRECTORY) -> Measurements:
    """Yield the errors on each table that scripts/make_reference.py wrote to `directory`."""
    for name, measure_table in {
        "beta_quantiles": _measure_quantile_errors,
        "beta_hdi": _measure_hdi_errors,
        "log_evidence": _measure_evidence_errors,
        "beta_compare": _measure_two_arm_errors,
        "beta_best": _measure_multi_arm_errors,
        "beta_contrast": _measure_contrast_errors,
    }.items():
        yield from measure_table(pl.read_csv(directory / f"{name}.csv", infer_schema_length=None))


if __name__ == "__main__":
    print("| Function | Cases | Error | Goal | Worst | Median |\n|---|--:|---|--:|--:|--:|")
    for name, metric, tolerance, errors in measure_errors(*map(Path, sys.argv[1:])):
        cells = f"{tolerance or ''} | {np.nanmax(errors):.1e} | {np.nanmedian(errors):.1e}"
        cells = cells.replace("0.0e+00", "0")
        print(f"| {name} | {len(errors):,} | {metric} | {cells} |".replace("e-0", "e-"))
