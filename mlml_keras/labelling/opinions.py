"""A probability for each cell, from a model that did not train on that cell's label."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from data_pipelines.datasets.digests import compute_digests
from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.labels.convention import count_labels
from data_pipelines.views import Views
from mlml_keras.backbones.extraction import feature_blocks
from mlml_keras.layers.positions import split_positions
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.models.tagger import Tagger
from mlml_keras.objective.label_sampling import LabelSampling
from mlml_keras.selection.calibration import calibrate, dense_histogram
from mlml_keras.training.config import Config
from mlml_keras.training.head import HeadTraining, should_stream

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opinions:
    """A row whose example cannot be read is NaN. It unpacks as `probabilities, embeddings`.

    Attributes:
        probabilities: `(examples, tags)`, calibrated, and held out but for `is_in_sample`.
        embeddings: `(examples, d)`, near each other where examples are alike.
        sampling: how the known cells were selected; by default, as their counts suggest.
        is_in_sample: a mask of the cells that the tagger trained on and has no held-out logit for.
    """

    probabilities: np.ndarray
    embeddings: np.ndarray
    sampling: LabelSampling | None = None
    is_in_sample: np.ndarray | np.bool_ = np.False_

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.probabilities, self.embeddings))

    def __getitem__(self, index: int) -> np.ndarray:
        return tuple(self)[index]


def gather_opinions(tagger: Tagger, data: LabelledData) -> Opinions:
    """The tagger's probabilities at unknown cells, and held-out ones at known cells.

    A model agrees with the labels that it trained on, right or wrong. So those cells get the
    held-out logits that training stored. For a model that has none, new heads compute them.

    Args:
        tagger: a trained model. It is not changed.
        data: with the tagger's tags, in its order.
    """
    labels, shape = np.asarray(data.labels), (len(data), tagger.extractor.usual_views)
    refits = tagger.held_out is None and not should_stream(data, (*shape, *tagger.feature_shape))
    features: list[np.ndarray] = []
    own, embeddings = _score_examples(tagger, data, keep_features_in=features if refits else None)
    held_out, is_readable = np.full_like(own, np.nan), ~np.isnan(own[:, 0])
    if tagger.held_out:
        is_trained, logits = tagger.held_out.look_up(compute_digests(data))
        is_trained &= ~np.isnan(labels)
        held_out = np.asarray(tagger.calibration(logits)[0])
    else:
        is_trained = ~np.isnan(labels) & _find_trained_tags(tagger, data)
        if refits and is_trained[is_readable].any():
            views = Views.joined([features[row] for row in np.flatnonzero(is_readable)])
            held_out[is_readable] = _refit(tagger, views, data.take(is_readable))
    is_in_sample = is_trained & np.isnan(held_out)
    probabilities = np.where(is_trained & ~is_in_sample, held_out, own)
    sampling = estimate_sampling(labels, probabilities)
    return Opinions(probabilities, embeddings, sampling, is_in_sample)


def estimate_sampling(labels: np.ndarray, held_out: np.ndarray) -> LabelSampling:
    """How the known cells were selected, by the `held_out` probabilities of all cells."""
    return calibrate(*dense_histogram(logit(held_out.clip(1e-6, 1 - 1e-6)), labels))[1]


def _score_examples(
    tagger: Tagger, data: LabelledData, keep_features_in: list[np.ndarray] | None
) -> Opinions:
    probabilities = np.empty((len(data), len(tagger.tags)), np.float32)
    embeddings = np.empty((len(data), tagger.feature_shape[-1]), np.float32)
    done = 0
    for block, problems in feature_blocks(tagger.extractor, data, cached=True):
        for problem in problems.values():
            logger.warning("%s It gets no scores.", problem)
        rows = slice(done, done + len(block))
        done = rows.stop
        probabilities[rows] = tagger.calibration(block.highest(tagger.head(block.rows)))[0]
        embeddings[rows] = split_positions(block.wholes)[0]
        if keep_features_in is not None:
            keep_features_in += block.split(block.rows)
    return Opinions(probabilities, embeddings)


def _find_trained_tags(tagger: Tagger, data: LabelledData) -> np.ndarray:
    """Guess which tags' labels a model without digests trained on, by their numbers alone.

    Under half as many labels as it trained on are more likely new, and too few to refit on.
    """
    here, trained = (
        counts.yes + counts.no for counts in (count_labels(data.labels), tagger.head.label_counts)
    )
    return (trained > 0) & (2 * here >= trained)


def _refit(tagger: Tagger, features: Views, data: LabelledData) -> np.ndarray:
    """Return held-out probabilities from new heads on the tagger's features, or NaN."""
    counts = count_labels(data.labels)
    head = FittedHead.untrained(len(tagger.head.stacked_weights) - 1, counts)
    if counts.have_contrast.any():
        # The names have seen no label. An earlier model may have seen these very ones.
        prior = None if "fine_tuned_from" in tagger.record else tagger.head.objective.prior
        training = HeadTraining(
            features, data, Config(), sharpness=tagger.head.sharpness, per_tag=True
        )
        tags, settings = np.flatnonzero(counts.have_contrast), training.get_settings(data, prior)
        head = training.refit(head, data, tags, settings)
    assert head.held_out_logits is not None
    return head.calibration.probabilities(head.held_out_logits)
