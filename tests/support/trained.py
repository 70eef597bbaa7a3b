"""Small trained taggers, with the data that they were trained on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import mlml_keras as mlml
from tests.support.photos import tiny_backbone, write_photos
from tests.support.ranking import planted_problem


class TrainedOnPhotos(NamedTuple):
    tagger: mlml.Tagger
    table: Path
    truth: pd.DataFrame
    known: pd.DataFrame


def photo_tagger(folder):
    """Trained on `table`, which names its photos by relative paths and hides half the labels."""
    truth = write_photos(folder / "images", 160).rename(lambda path: f"images/{path.name}")
    known = truth.mask(np.random.default_rng(1).random(truth.shape) < 0.5)
    known.to_csv(table := folder / "labels.csv", float_format="%.0f")
    config = mlml.Config(head={"tune": False, "self_training_rounds": 1})
    return TrainedOnPhotos(mlml.train(table, config, backbone=tiny_backbone()), table, truth, known)


def feature_tagger(tags=("a", "b", "c", "d", "e")):
    """A linear tagger, its training data with half the labels hidden, and the complete labels."""
    features, truth = planted_problem(tags=len(tags))
    labels = mlml.hide_labels(truth, known_share=0.5, seed=0)
    tagger = mlml.MLMLClassifier(kernel="linear").fit(features, labels).to_tagger(tags)
    ids = np.arange(len(labels)).astype(str)
    return tagger, mlml.LabelledData(ids, tuple(tags), labels, features=features), truth
