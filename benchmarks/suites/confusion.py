"""Benchmarks of `confusion`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
lazy import prob_conf_mat

import tallybayes as tb
from benchmarks.timing import Measurement, time_call

_MAX_PEER_CLASSES = 30  # The peer's draws take memory proportional to the square.


def _summarize_with_peer(matrix: np.ndarray) -> list[object]:
    """Compute the same metrics with prob_conf_mat's 10,000 draws, from a counted matrix."""
    study = prob_conf_mat.Study(seed=0, num_samples=10_000, ci_probability=0.95)
    study.add_experiment("model/test", matrix, prevalence_prior=0, confusion_prior=0)
    metrics = {"acc": [None], "f1@macro": [None]}
    metrics |= dict.fromkeys(["ppv", "tpr", "f1"], range(len(matrix)))
    for metric in metrics:
        study.add_metric(metric)
    return [
        study.report_metric_summaries(metric, class_label=label)
        for metric, labels in metrics.items()
        for label in labels
    ]


def benchmark_predictions(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `confusion` on rows of predictions that are 80% correct."""
    for class_count, row_count in (10, 10_000), (30, 50_000), (1000, 1_000_000):
        actual, guesses = rng.integers(class_count, size=(2, row_count))
        predicted = np.where(rng.random(row_count) < 0.8, actual, guesses)
        name = f"`confusion`, {row_count:,} predictions of {class_count:,} classes"
        seconds = time_call(
            partial(tb.confusion, pl.DataFrame({"actual": actual, "predicted": predicted}))
        )
        if class_count > _MAX_PEER_CLASSES:
            yield Measurement(name, seconds)
            continue
        matrix = np.bincount(actual * class_count + predicted).reshape(class_count, class_count)
        peer_seconds = time_call(partial(_summarize_with_peer, matrix), 2)
        yield Measurement(name, seconds, "prob_conf_mat", peer_seconds)
