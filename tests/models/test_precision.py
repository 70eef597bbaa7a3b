import json
from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mlml_keras as mlml
from mlml_cli.main import main
from mlml_keras.backbones import precision_check, quantised
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.parts import joined
from mlml_keras.backbones.precision_check import agrees, with_precision
from mlml_keras.models.scoring_copy import load_for_scoring
from tests.support.photos import SIZE, tiny_backbone, write_photos

QUICK = {"head": {"folds": 2, "tune": False, "self_training_rounds": 0}}


@pytest.fixture(autouse=True)
def _small_networks_count(monkeypatch):
    monkeypatch.setattr(precision_check, "_FEWEST_WEIGHTS", 0)
    monkeypatch.setattr("mlml_keras.backbones.compiled.cpu_has", lambda instructions: False)


@pytest.fixture(params=[{"avx2"}, {"avx2", "vnni"}], ids=["ONNX Runtime", "LiteRT"])
def _either_runtime(request, monkeypatch):
    monkeypatch.setattr(quantised, "cpu_has", request.param.__contains__)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_photos(folder, 40).to_csv(folder / "labels.csv")
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def pixels(table):
    return np.float32([Image.open(path) for path in mlml.read(table).images])


def transformer(*last):
    seeded = keras.initializers.GlorotUniform(seed=0)
    images = keras.Input((SIZE, SIZE, 3))
    tokens = keras.layers.Reshape((16, 48))(tiny_backbone(channels=48)(images))
    tokens += keras.layers.MultiHeadAttention(2, 24, kernel_initializer=seeded)(tokens, tokens)
    for layer in last:
        tokens = layer(tokens)
    return keras.Model(images, tokens)


@pytest.mark.usefixtures("_either_runtime")
def test_a_model_predicts_in_the_precision_that_it_was_trained_in(table, pixels, tmp_path):
    tagger = mlml.train(table, mlml.Config(**QUICK), backbone=transformer())
    tagger.save(tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["precision"] == "int8"
    assert tagger.with_tags(["red"]).precision == "int8"

    def predicted(*options):
        arguments = ["predict", tmp_path / "model", table, "--out", tmp_path / "scores.csv"]
        assert main([*map(str, arguments), *options]) == 0
        return pd.read_csv(tmp_path / "scores.csv", index_col=0).to_numpy()

    served, quick = np.asarray(tagger.infer(pixels)["probabilities"]), predicted()
    assert_allclose(quick, tagger.predict_proba(pixels), atol=1e-5)
    assert 1e-4 < np.abs(quick - served).max() < 0.1
    assert_allclose(predicted("--precision", "float32"), served, atol=1e-5)


def test_scoring_builds_no_backbone_while_its_conversions_are_cached(pixels, tmp_path, monkeypatch):
    backbone = joined([transformer(), transformer(keras.layers.ReLU())])
    tagger = mlml.Tagger(backbone, ["a", "b"], precision="int8")
    for seed in (0, 1):  # The second model replaces the first in its folder.
        rng = np.random.default_rng(seed)
        tagger.head.assign_stacked_weights(rng.normal(0, 0.01, tagger.head.stacked_weights.shape))
        tagger.save(tmp_path)
        expected = tagger.predict_proba(pixels)
        full, copy = load_for_scoring(tmp_path), load_for_scoring(tmp_path)
        assert (len(full.backbone.weights), len(copy.backbone.weights)) == (20, 0)
        assert_array_equal(copy.predict_proba(pixels), expected)

    monkeypatch.setattr(quantised, "_CONVERSIONS", "evicted")
    assert load_for_scoring(tmp_path).backbone.weights


@pytest.mark.usefixtures("_either_runtime")
def test_a_conversion_is_cached_and_follows_new_weights(pixels, monkeypatch):
    backbone = transformer()
    compiled = Extractor(backbone, precision="int8").compiled
    first = compiled(pixels)
    with monkeypatch.context() as patch:
        patch.delattr(quantised, "_converted")
        again = Extractor(transformer(), precision="int8").compiled(pixels[3:5])
    assert_array_equal(again, first[3:5])

    backbone.weights[-1].assign_add(np.ones(48, np.float32))
    assert_allclose(compiled(pixels), first + 1, atol=1e-4)


def test_a_backbone_that_rounding_ruins_stays_in_float32(table):
    # The first channel's weight of 1,000 leaves no step fine enough for the others.
    kernel = np.eye(48, dtype=np.float32)
    kernel[0] = 1000
    without_first = keras.layers.Rescaling([0.0] + [1.0] * 47)
    mixing = keras.layers.Dense(48, kernel_initializer=keras.initializers.Constant(kernel))
    extractor = Extractor(transformer(without_first, keras.layers.ReLU(), mixing))
    assert with_precision(extractor, "auto", mlml.read(table)).precision == "float32"


def test_the_check_passes_over_photos_that_cannot_be_read(table, tmp_path):
    data = mlml.read(table)
    data = replace(data, images=[tmp_path / "missing.png", *data.images[1:]])
    assert with_precision(Extractor(transformer()), "auto", data).precision == "int8"


@pytest.mark.parametrize(("spread", "accepted"), [(1, True), (0.01, False)])
def test_an_error_must_be_small_beside_the_differences_between_photos(spread, accepted):
    common, own, error = np.random.default_rng(0).normal(size=(3, 8, 17, 64))
    exact = common[0] + spread * own
    assert agrees(exact + 0.01 * error, exact) == accepted


def test_a_model_of_features_refuses_another_precision():
    tagger = mlml.Tagger(keras.Sequential([keras.Input((4,)), keras.layers.Dense(8)]), ["a"])
    with pytest.raises(mlml.InputError, match="must be float32; got 'int8'"):
        tagger.precision = "int8"
    assert tagger.precision == "float32"
