"""The `confusion` verb: a classifier's metrics, each with a credible interval."""

from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from tallybayes.analyses.common.priors import JEFFREYS_CONCENTRATION, Prior, resolve_prior
from tallybayes.analyses.common.tables import build_result_table
from tallybayes.analyses.confusion.centering import average_proportions, center_class_means
from tallybayes.analyses.confusion.columns import ClassColumnSelector
from tallybayes.analyses.confusion.matrix import ConfusionMatrices
from tallybayes.analyses.confusion.metrics import (
    compute_f1_mean,
    compute_proportion_mean,
    summarize_f1,
    summarize_macro_f1,
    summarize_proportion,
)
from tallybayes.analyses.confusion.result import Confusion
from tallybayes.data.labeled_rows import LabeledRows, load_labeled_rows, reject_options
from tallybayes.data.options import DataInput, DataOptions
from tallybayes.data.parsing.labels import convert_to_label
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.typing import ColumnName, FloatArray, IntArray
from tallybayes.validation import compute_tail_probability

_METRICS = ("accuracy", "macro_f1", "precision", "recall", "f1")


def confusion(
    data: DataInput,
    *,
    actual: ColumnName | None = None,
    predicted: ColumnName | None = None,
    prior: Prior = None,
    level: float = 0.95,
    **options: Unpack[DataOptions],
) -> Confusion:
    """How good is this classifier?

    Example: tallybayes confusion predictions.csv --actual label --predicted prediction

    With `success`, that class is the positive one, and all the others are one negative class.

    Args:
        actual: The column of true classes. Default: a known name, such as actual, y_true or label.
        predicted: The column of predicted classes. Default: a known name, such as predicted,
            prediction or y_pred.
        prior: The prior pseudocount of correct and of wrong predictions, for each metric.
            Default: 0.5, the Jeffreys prior. For each class's mean, the default is centered on
            the average class.
        level: The probability of each credible interval.
    """
    tail = compute_tail_probability(level)
    concentration = resolve_prior(prior, 2, JEFFREYS_CONCENTRATION)
    reject_options(options, ["outcome"], "confusion, which takes actual and predicted")
    names = (None if name is None else convert_to_label(name) for name in (actual, predicted))
    rows = load_labeled_rows(data, options, ClassColumnSelector(*names))
    _check_predictions_are_classes(rows)
    matrices, labels = ConfusionMatrices.from_rows(rows), pl.Series(rows.labels, dtype=pl.String)
    groups = rows.grouping.groups
    has_positive_class = any(options.get(name) is not None for name in ("success", "failure"))
    group_indices, columns = _build_metric_columns(
        matrices, labels, has_positive_class, concentration, tail, centers_prior=prior is None
    )
    class_labels = labels.gather(matrices.class_labels)
    cell_columns = {
        "actual": class_labels.gather(matrices.actual),
        "predicted": class_labels.gather(matrices.predicted),
        "count": pl.Series(matrices.counts.astype(np.int64)),
    }

    def select_keys(indices: IntArray) -> pl.DataFrame:
        return groups[matrices.group_indices[indices]] if groups.width else groups

    return Confusion(
        table=build_result_table(select_keys(group_indices), columns),
        matrix=build_result_table(
            select_keys(matrices.class_groups[matrices.actual]), cell_columns
        ),
        categories=tuple(labels.gather(np.unique(matrices.class_labels))),
        prior=concentration,
        by=tuple(groups.columns),
        level=float(level),
        typed_notes=(*rows.typed_notes, *_make_disjoint_label_notes(matrices)),
        sources=rows.source_paths,
    )


def _build_metric_columns(
    matrices: ConfusionMatrices,
    labels: pl.Series,
    has_positive_class: bool,
    prior: FloatArray,
    tail: float,
    *,
    centers_prior: bool,
) -> tuple[IntArray, dict[str, pl.Series]]:
    """Return each row's group and the columns: a group's overall metrics, then those by class."""
    class_counts = np.array(matrices.class_counts)
    group_correct, group_errors = map(matrices.sum_by_group, class_counts[:2])
    group_range = np.arange(len(group_correct))
    class_groups, class_labels = matrices.class_groups, matrices.class_labels
    if has_positive_class:  # Every group reports that class, even if it does not occur there.
        is_positive = class_labels == 0
        class_counts = np.array([matrices.sum_by_group(row * is_positive) for row in class_counts])
        class_groups, class_labels = group_range, np.zeros_like(group_range)
    correct, false_positives, false_negatives = class_counts
    overall = [
        summarize_proportion(group_correct, group_errors, prior, tail),
        summarize_macro_f1(matrices, prior, tail),
    ]
    by_class = []
    for summarize_metric, compute_mean, errors, targets in (
        (summarize_proportion, compute_proportion_mean, false_positives, None),
        (summarize_proportion, compute_proportion_mean, false_negatives, None),
        (summarize_f1, compute_f1_mean, false_positives + false_negatives, overall[1][1]),
    ):
        summary = summarize_metric(correct, errors, prior, tail)
        if centers_prior and not has_positive_class:
            compute_means = partial(compute_mean, correct, errors)
            averages = (
                average_proportions(matrices, correct, errors, prior)
                if targets is None
                else targets
            )
            summary = center_class_means(matrices, summary, compute_means, prior, averages)
        by_class.append(summary)
    group_indices = np.concatenate([group_range.repeat(2), class_groups.repeat(3)])
    order = np.argsort(group_indices, kind="stable")
    statistics = np.hstack([np.stack(parts, -1).reshape(4, -1) for parts in (overall, by_class)])
    metric_indices = np.r_[np.tile([0, 1], len(group_range)), np.tile([2, 3, 4], len(correct))]
    categories = pl.Series([None] * (2 * len(group_range)), dtype=pl.String)
    support = np.r_[(group_correct + group_errors).repeat(2), (correct + false_negatives).repeat(3)]
    columns = {
        "metric": pl.Series(_METRICS).gather(metric_indices),
        "category": categories.append(labels.gather(class_labels.repeat(3))),
        "support": pl.Series(support.astype(np.int64)),
        **dict(zip(("mle", "mean", "lower", "upper"), map(pl.Series, statistics), strict=True)),
    }
    return group_indices[order], {name: values.gather(order) for name, values in columns.items()}


def _check_predictions_are_classes(rows: LabeledRows) -> None:
    """Raise `InputError` if only the predicted labels include fractions, as probabilities do."""
    labels = pl.Series(rows.labels, dtype=pl.String)
    is_fraction = (labels.cast(pl.Float64, strict=False) % 1 > 0).fill_null(False).to_numpy()
    if is_fraction.any() and not is_fraction[rows.first_indices].any():
        predicted = np.unique(rows.second_indices)
        if len(fractions := labels.gather(predicted[is_fraction[predicted]])):
            raise InputError(
                f"Column {quote_label(rows.columns.second)} must hold classes, but has the scores "
                f"{format_labels(fractions, 3)}. For classes of 0 and 1, give a threshold as "
                "success, such as '>=0.5'.",
                "predicted",
            )


def _make_disjoint_label_notes(matrices: ConfusionMatrices) -> list[Note]:
    """Return a note if no predicted label is an actual label, as for scores or another coding."""
    actual, predicted = (matrices.class_labels[c] for c in (matrices.actual, matrices.predicted))
    if np.isin(predicted, actual).any():
        return []
    text = (
        "No predicted label occurs as an actual label. Check that both columns hold classes, "
        "spelled alike, and not scores."
    )
    return [Note(NoteKind.LABELS, text)]
