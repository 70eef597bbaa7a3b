import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.special import expit

import mlml_keras as mlml
from mlml_keras.metrics.exact import mean_average_precision
from tests.support.photos import tiny_backbone, write_photos

TAGS = ["dog", "кот", "sofa"]
FEATURES = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)
LABELS = np.float32(FEATURES[:, :3] > 0.5)


def feature_tagger():
    keras.utils.set_random_seed(0)
    return mlml.Tagger(keras.Sequential([keras.Input((5,)), keras.layers.Dense(8)]), TAGS)


@pytest.fixture
def calibrated():
    tagger = feature_tagger()
    tagger.head.adapt(LABELS)
    tagger.calibrate((FEATURES, LABELS))
    return tagger


def test_fits_positive_only_labels_as_it_comes():
    tagger = mlml.Tagger(keras.layers.Identity(), TAGS)
    tagger.optimizer.learning_rate = 0.05
    tagger.fit(FEATURES, np.where(LABELS, 1, np.nan), epochs=15, verbose=0)
    probabilities = tagger.predict_proba(FEATURES)
    assert mean_average_precision(LABELS, probabilities) > 0.95
    assert probabilities[LABELS == 0].mean() < 0.4


@pytest.mark.parametrize(
    "train",
    [
        lambda tagger: tagger.fit(FEATURES, LABELS, verbose=0),
        lambda tagger: tagger.train_on_batch(FEATURES, LABELS),
    ],
)
def test_further_training_drops_the_calibration(calibrated, train):
    calibrated.evaluate(FEATURES, LABELS, verbose=0)
    assert calibrated.calibration.fitted
    train(calibrated)
    assert_allclose(calibrated.predict_proba(FEATURES), expit(calibrated(FEATURES)), atol=1e-6)


def test_folder_holds_the_whole_model_and_its_record(calibrated, tmp_path):
    calibrated.record = {"seed": 3}
    calibrated.save(tmp_path / "model")
    loaded = mlml.load(tmp_path / "model")

    assert (loaded.tags, loaded.record) == (tuple(TAGS), {"seed": 3})
    assert_array_equal(loaded.predict_proba(FEATURES), calibrated.predict_proba(FEATURES))
    summary = json.loads((tmp_path / "model/model.json").read_bytes())
    assert (summary["format_version"], summary["versions"]["keras"]) == (3, keras.__version__)


@pytest.mark.parametrize("load", [keras.models.load_model, mlml.load])
def test_keras_file_goes_on_training_where_it_stopped(tmp_path, load):
    tagger = feature_tagger()
    tagger.fit(FEATURES, LABELS, verbose=0)
    tagger.save(tmp_path / "tagger.keras")
    loaded = load(tmp_path / "tagger.keras")
    for model in (tagger, loaded):
        model.fit(FEATURES, LABELS, shuffle=False, verbose=0)
    assert_allclose(loaded(FEATURES), tagger(FEATURES), atol=1e-6)


def test_a_loaded_frozen_backbone_can_be_unfrozen(tmp_path):
    backbone = keras.Sequential([keras.Input((16, 16, 3)), tiny_backbone()])
    backbone.trainable = False
    mlml.Tagger(backbone, TAGS).save(tmp_path)
    loaded = mlml.load(tmp_path).backbone
    assert not loaded.trainable_weights
    loaded.trainable = True
    assert len(loaded.trainable_weights) == 2


def test_saving_again_replaces_the_model_and_keeps_other_files(calibrated, tmp_path):
    calibrated.save(tmp_path)
    (tmp_path / "scores.csv").write_text("mine")
    calibrated.with_tags(["dog"]).save(tmp_path)
    assert mlml.load(tmp_path).tags == ("dog",)
    assert (tmp_path / "scores.csv").read_text() == "mine"


def test_saving_refuses_a_folder_that_is_not_a_model(calibrated, tmp_path):
    (tmp_path / "model.keras").write_text("somebody else's")
    with pytest.raises(mlml.InputError, match="not a model folder"):
        calibrated.save(tmp_path)


@pytest.mark.parametrize(
    ("place", "file"), [("m", "m/model.keras"), ("m", "m/model.json"), ("m.keras", "m.keras")]
)
def test_saving_replaces_an_edited_file_only_with_overwrite(tmp_path, place, file):
    tagger = feature_tagger()
    for _ in range(2):
        tagger.save(tmp_path / place)
    (tmp_path / file).write_text("mine")
    with pytest.raises(mlml.InputError, match="was edited"):
        tagger.save(tmp_path / place)
    assert (tmp_path / file).read_text() == "mine"
    tagger.save(tmp_path / place, overwrite=True)
    assert mlml.load(tmp_path / place).tags == tagger.tags


def test_loading_runs_no_stored_code(tmp_path):
    backbone = keras.Sequential([keras.Input((5,)), keras.layers.Lambda(lambda x: x, (5,))])
    with pytest.raises(mlml.InputError, match="Lambda"):
        mlml.Tagger(backbone, TAGS).save(tmp_path / "ours")
    mlml.Tagger(backbone, TAGS).save(tmp_path / "model.keras")
    with pytest.raises(mlml.InputError, match="Lambda"):
        mlml.load(tmp_path)


def test_loading_names_a_newer_format_or_a_damaged_file(calibrated, tmp_path):
    calibrated.save(tmp_path)
    with zipfile.ZipFile(tmp_path / "model.keras") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(b'"format_version": 3', b'"format_version": 99'))
    with pytest.raises(mlml.InputError, match="format version 99"):
        mlml.load(tmp_path)
    (tmp_path / "model.keras").write_bytes(b"cut off")
    with pytest.raises(mlml.InputError, match="Cannot open the model"):
        mlml.load(tmp_path)


def test_with_tags_keeps_scores_by_name_and_trains_apart_from_the_original(calibrated):
    before = calibrated.predict_proba(FEATURES)
    moved = calibrated.with_tags(["sofa", "new", "dog"])
    after = moved.predict_proba(FEATURES)
    assert_allclose(after[:, [0, 2]], before[:, [2, 0]], atol=1e-6)
    assert_allclose(after[:, 1], LABELS[:, [2, 0]].mean(), atol=0.01)

    moved.compile(optimizer="adam", loss=moved.head.masked_loss())
    moved.fit(FEATURES, LABELS[:, [2, 2, 0]], verbose=0)
    assert_array_equal(calibrated.predict_proba(FEATURES), before)
    assert np.argwhere(moved.head.get_class_graph().toarray()).tolist() == [[0, 1], [1, 0]]


def test_paths_and_arrays_of_any_size_score_alike(tmp_path):
    paths = list(write_photos(tmp_path, 3).index)
    Image.open(paths[1]).resize((40, 30)).save(paths[1])
    tagger = mlml.Tagger(keras.Sequential([tiny_backbone(), keras.layers.Flatten()]), TAGS)
    from_paths = tagger.predict_proba(paths)
    assert np.ptp(from_paths, axis=0).min() > 0.01
    assert_allclose(
        tagger.predict_proba([np.array(Image.open(p)) for p in paths]), from_paths, 1e-4
    )
    assert_array_equal(tagger.predict_proba(tmp_path), from_paths)


def test_unreadable_image_keeps_its_row_and_is_named(tmp_path, caplog):
    first, second = write_photos(tmp_path, 2).index
    scores = mlml.Tagger(tiny_backbone(), TAGS).predict_proba(
        [first, tmp_path / "gone.jpg", second]
    )
    assert np.isnan(scores).all(axis=1).tolist() == [False, True, False]
    assert "gone.jpg is missing" in caplog.text


@pytest.mark.parametrize(
    ("features", "message"),
    [(np.ones((2, 4)), "takes 5 features a row; got 4"), ([[0] * 5, [np.inf] * 5], "row 1 hold")],
)
def test_bad_features_are_named(features, message):
    with pytest.raises(mlml.InputError, match=message):
        feature_tagger().predict_proba(features)


def test_mixed_precision_model_predicts_in_float32():
    exact = feature_tagger()
    dense = keras.layers.Dense(8, dtype="mixed_bfloat16")
    mixed = mlml.Tagger(keras.Sequential([keras.Input((5,)), dense]), TAGS)
    mixed.set_weights(exact.get_weights())
    assert_array_equal(mixed.predict_proba(FEATURES), exact.predict_proba(FEATURES))
    assert dense.compute_dtype == "bfloat16"


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_two_threads_predict_at_once_and_leave_the_layers_alone(policy):
    both_inside, seen = threading.Barrier(2, timeout=30), []

    class Meeting(keras.layers.Identity):
        def call(self, inputs):
            both_inside.wait()
            seen.append(dense.dtype_policy.name)
            both_inside.wait()
            return inputs

    exact, dense = feature_tagger(), keras.layers.Dense(8, dtype=policy)
    tagger = mlml.Tagger(keras.Sequential([keras.Input((5,)), Meeting(), dense]), TAGS)
    tagger.set_weights(exact.get_weights())
    with ThreadPoolExecutor(2) as threads:
        halves = list(threads.map(tagger.predict_proba, np.split(FEATURES, 2)))
    assert_allclose(np.vstack(halves), exact.predict_proba(FEATURES), atol=1e-6)
    assert seen == [policy, policy]


def test_two_threads_share_a_compiled_backbone(tmp_path):
    paths = list(write_photos(tmp_path, 6).index)
    tagger = mlml.Tagger(keras.Sequential([tiny_backbone(), keras.layers.Flatten()]), TAGS)
    with ThreadPoolExecutor(2) as threads:
        halves = list(threads.map(tagger.predict_proba, [paths[:3], paths[3:]]))
    assert_allclose(np.vstack(halves), tagger.predict_proba(paths), atol=1e-6)


def test_mixed_precision_model_exports_float32_scores(tmp_path):
    dense = keras.layers.Dense(8, dtype="mixed_bfloat16")
    mixed = mlml.Tagger(keras.Sequential([keras.Input((5,)), dense]), TAGS)
    mixed.set_weights((exact := feature_tagger()).get_weights())
    served = tf.saved_model.load(mixed.export(tmp_path)).signatures["serving_default"]
    assert_allclose(served(features=FEATURES)["probabilities"], exact.predict_proba(FEATURES), 1e-5)
