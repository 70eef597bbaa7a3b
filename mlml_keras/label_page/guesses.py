"""One round of learning: from the labels so far to what the page asks and pre-marks."""

from dataclasses import dataclass

import keras
import numpy as np

from data_pipelines.datasets.labelled_data import LabelledData
from mlml_keras.label_page.stability import Stability
from mlml_keras.labelling.choosing import Cells, Chooser, looks_wrong
from mlml_keras.labelling.opinions import gather_opinions
from mlml_keras.models.tagger import Tagger
from mlml_keras.training.config import Config
from mlml_keras.training.recipe import finetune, train


@dataclass(frozen=True)
class Guesses:
    """What one model makes of every cell. Matrices are photos by tags, with NaN for no opinion.

    Attributes:
        tagger: the model.
        labels: those that were known at the time.
        probabilities: each from a model that had not seen the cell's label.
        decisions: 1 or 0, by the tagger's thresholds.
        chooser: of the unknown cells most worth asking about.
        doubts: the labels that look wrong.
        changes: by tag, how far the last answers moved the decisions.
    """

    tagger: Tagger
    labels: np.ndarray
    probabilities: np.ndarray
    decisions: np.ndarray
    chooser: Chooser
    doubts: Cells
    changes: np.ndarray


class Student:
    """Learns from the labels so far, round after round.

    Args:
        config: for the model to keep. Rounds search only for the ridge, with the backbone frozen.
        start: a trained model to fine-tune, whose tags come first in all data.
    """

    def __init__(self, config: Config, start: Tagger | None = None) -> None:
        self.start, self._config, self._stability = start, config, Stability()
        self._backbone: keras.Model | None = None

    def final_model(self, data: LabelledData) -> Tagger:
        if self.start:
            return finetune(self.start, data, self._config)
        return train(data, self._config)

    def first_impression(self, data: LabelledData) -> Guesses:
        """The guesses of the model that it starts from, which has not seen the answers."""
        assert self.start is not None
        return self._compute_predictions(self.start.with_tags(data.tags), data)

    def study(self, data: LabelledData) -> Guesses:
        if self.start:
            tagger = finetune(self.start, data, quick(self._config))
        else:
            tagger = train(data, quick(self._config), backbone=self._backbone)
            self._backbone = self._backbone or tagger.backbone  # Chosen and loaded only once.
        return self._compute_predictions(tagger, data)

    def _compute_predictions(self, tagger: Tagger, data: LabelledData) -> Guesses:
        labels, opinions = np.asarray(data.labels), gather_opinions(tagger, data)
        is_known, thresholds = ~np.isnan(labels), tagger.calibration.thresholds
        probabilities = np.where(opinions.is_in_sample, np.nan, opinions.probabilities)

        called, answers = probabilities >= thresholds, is_known.sum(axis=0)
        seed = self._config.seed + answers.sum()
        return Guesses(
            tagger,
            labels,
            probabilities,
            np.where(np.isnan(probabilities), probabilities, called),
            Chooser(labels, probabilities, opinions.embeddings, seed=seed),
            looks_wrong(labels, probabilities, labels.size),
            self._stability.changes(answers, called),
        )


def quick(config: Config) -> Config:
    """`config` without the stages that take most of the time."""
    if config.method == "ranker":  # It has neither.
        return config
    head = config.head.model_copy(
        update={"tune": bool(config.head.tune), "self_training_rounds": 0}
    )
    return config.model_copy(update={"head": head, "end_to_end": Config().end_to_end})
