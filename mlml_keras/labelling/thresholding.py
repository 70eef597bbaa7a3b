"""`choose_thresholds`: from a request such as "95% precision" to each tag's threshold."""

import logging
from collections.abc import Sequence

import numpy as np

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.datasets.subsets import for_scoring, with_dense_labels
from data_pipelines.errors import InputError
from data_pipelines.labels.convention import count_labels
from data_pipelines.readers import Data
from mlml_keras.labelling.opinions import estimate_sampling, gather_opinions
from mlml_keras.models.prediction import all_logits, data_for
from mlml_keras.models.tagger import Tagger
from mlml_keras.selection.thresholds import Measure, OperatingPoint, Unsupported, operating_point

logger = logging.getLogger(__name__)


def choose_thresholds(
    tagger: Tagger,
    data: Data,
    *,
    precision: float | None = None,
    recall: float | None = None,
    tags: Sequence[str] | None = None,
) -> dict[str, OperatingPoint | None]:
    """Set the tagger's thresholds so that each tag reaches a precision, or else a recall.

    Args:
        tagger: a trained model, which is changed.
        data: labelled data whose labels are a random sample. Those that it trained on are
            judged by their held-out logits.
        precision, recall: the least to reach, between 0 and 1. Give one.
        tags: the names of those to set; by default, all.

    Returns:
        Each tag's new threshold, with its precision and recall on `data`. A tag whose labels cannot
        support the request has None, keeps its threshold, and is named in a warning.
    """
    measure, least = _request(precision, recall)
    columns = tagger.columns_of(tagger.tags if tags is None else tags)
    labels, probabilities, is_biased = _unseen_scores(tagger, data_for(tagger, data))

    points: dict[str, OperatingPoint | None] = {}
    for column in columns:
        tag = tagger.tags[column]
        point = operating_point(labels[:, column], probabilities[:, column], measure, least)
        if measure == "precision" and is_biased[column]:
            point = Unsupported("its labels favour positives, which overstates precision")
        if isinstance(point, Unsupported):
            logger.warning(f"{tag!r} cannot be set to {100 * least:g}% {measure}: {point.reason}.")
        points[tag] = point if isinstance(point, OperatingPoint) else None
    tagger.set_thresholds({tag: point.threshold for tag, point in points.items() if point})
    return points


def _request(precision: float | None, recall: float | None) -> tuple[Measure, float]:
    measure: Measure = "recall" if precision is None else "precision"
    least = recall if precision is None else precision
    if least is None or None not in (precision, recall):
        raise InputError("Ask for either a precision or a recall.")
    if not 0 < least < 1:
        raise InputError(f"The {measure} must be between 0 and 1, such as 0.95; got {least:g}.")
    return measure, least


def _unseen_scores(tagger: Tagger, data: LabelledData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, probabilities from a model that did not see them or NaN, and the biased tags."""
    whole = with_dense_labels(data, tagger.tags)
    # A model with no digests can only tell its whole training data, by the numbers of labels.
    is_training_data = not tagger.held_out and _was_trained_on(tagger, whole)
    data = whole if is_training_data else with_dense_labels(for_scoring(data), tagger.tags)
    labels = np.asarray(data.labels)
    if not (tagger.held_out or is_training_data):
        logger.info("Taking these as labels that the model was not trained on.")
        probabilities = np.asarray(tagger.calibration(all_logits(tagger, data))[0])
        return labels, probabilities, estimate_sampling(labels, probabilities).is_biased
    opinions = gather_opinions(tagger, data)
    assert opinions.sampling is not None
    if left_out_count := np.sum(opinions.is_in_sample & ~np.isnan(labels)):
        logger.info(f"Leaving out {left_out_count:,} training labels that have no held-out score.")
    probabilities = np.where(opinions.is_in_sample, np.nan, opinions.probabilities)
    return labels, probabilities, opinions.sampling.is_biased


def _was_trained_on(tagger: Tagger, data: LabelledData) -> bool:
    """Training skips up to 5% of the photos as unreadable, so the numbers need only be close."""
    here, trained = np.array(count_labels(data.labels)[:2]), np.array(tagger.head.label_counts[:2])
    return bool(np.all(here >= trained) and here.sum() <= 1.05 * trained.sum())
