"""A small part of `benchmarks.decisions`, on real photos."""

import numpy as np
import pytest

import mlml_keras as mlml
from benchmarks.decisions import summarise_grid
from benchmarks.stored_features import StoredSet
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.training.readable_rows import training_features


@pytest.fixture(scope="module")
def photos(shared):
    """120 training and 120 test scenes, at a small input size."""
    data = mlml.read(shared / "data/scenes/train.csv")
    data = data.take(np.sort(np.random.default_rng(1).permutation(len(data))[:240]))
    extractor = Extractor(mlml.frozen_backbone(image_size=128, grid=4))
    features, _ = training_features(extractor, data)
    is_train = np.arange(len(data)) % 2 == 0
    test = data.labels[~is_train], features[~is_train]
    return StoredSet(extractor, data.take(is_train), features[is_train], *test)


def test_no_way_of_labelling_does_worse_than_the_names_alone(photos):
    by_names, *cells = summarise_grid(photos, counts=(4, 20), seed=0)
    assert by_names["macro F1"] > 60
    assert len(cells) == 10
    assert [cell for cell in cells if cell["below names"]] == []
    assert max(cell["macro F1"] for cell in cells) > by_names["macro F1"] + 2
