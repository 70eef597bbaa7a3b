"""The mAP to expect on new examples, where the held-out labels can tell."""

from typing import Any

import numpy as np

from data_pipelines.labels.convention import YES_FROM
from mlml_keras.metrics.by_cell import average_precision_by_tag
from mlml_keras.objective.label_sampling import LabelSampling

_STANDARD_ERRORS = 1.645  # Nine runs in ten.
MIN_LABELS_OF_A_KIND, _MOST_BIASED_SHARE = 5, 0.1
# An error that all tags share, such as the final fit's gain, in units of sqrt(mAP (1 - mAP)).
_COMMON_ERROR = 0.05


def expected_map(
    units: np.ndarray,
    tags: np.ndarray,
    labels: np.ndarray,
    logits: np.ndarray,
    sampling: LabelSampling,
    untaught: int,
) -> dict[str, Any]:
    """The held-out mAP and an interval for a test set's, as JSON.

    Both are None if the labels are too few or too selective. Each tag's AP has a binomial error
    (Boyd et al. 2013), here and in a fully labelled test set half the training set's size.

    Args:
        units: the number of each cell's group or set of copies, which counts as one example.
        tags, labels, logits: of each held-out cell.
        sampling: of those tags.
        untaught: how many other tags there are, which had no positive to learn from.
    """
    known, size = ~np.isnan(labels), len(sampling.bias)
    units, tags, labels, logits = units[known], tags[known], labels[known], logits[known]
    distinct = np.unique((units.astype(np.int64) * size + tags) * 2 + (labels >= YES_FROM))
    scarcer = np.bincount(distinct % (2 * size), minlength=2 * size).reshape(size, 2).min(axis=1)
    too_few = np.median(np.pad(scarcer, (0, untaught))) < MIN_LABELS_OF_A_KIND
    if too_few or sampling.is_biased.mean() > _MOST_BIASED_SHARE:
        return {"held_out_map": None, "test_map_interval": None}

    scored, total = scarcer > 0, size + untaught
    precision = average_precision_by_tag(tags, labels, logits, size)[scored]
    scarcer = scarcer[scored]
    mean, unscored = precision.mean(), total - len(precision)
    smoothed = (precision * scarcer + 0.5) / (scarcer + 1)
    known_share = 1 - sampling.counts.unknown.sum() / np.sum(sampling.counts)
    variance = np.sum(smoothed * (1 - smoothed) / scarcer) * (1 + 2 * known_share)
    # A tag with too few labels to score does about half as well as the others.
    score, variance = mean * (1 - unscored / total / 2), variance + unscored * (mean / 3) ** 2
    error = np.sqrt(variance / total**2 + _COMMON_ERROR**2 * mean * (1 - mean))
    interval = np.clip(score + _STANDARD_ERRORS * error * np.array([-1, 1]), 0, 1)
    return {"held_out_map": float(score), "test_map_interval": interval.tolist()}
