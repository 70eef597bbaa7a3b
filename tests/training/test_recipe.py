import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlml_keras as mlml
from mlml_keras.metrics.exact import average_precision_by_tag
from tests.support.photos import tiny_backbone, write_photos

QUICK = mlml.load_config(head={"folds": 2, "tune": False})


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Complete labels of training and of test photos."""
    folder = tmp_path_factory.mktemp("photos")
    return write_photos(folder, 240), write_photos(folder, 100, seed=1)


@pytest.fixture(scope="module")
def tagger(photos):
    """Knows red, green and blue from 30% of their labels."""
    table = photos[0][["red", "green", "blue"]]
    return mlml.train(as_data(table, known_share=0.3), backbone=tiny_backbone())


def as_data(table, known_share=1):
    labels = mlml.hide_labels(table.to_numpy(), known_share=known_share, seed=9)
    return mlml.LabelledData(np.array(table.index, str), tuple(table), labels, list(table.index))


def precision(tagger, table):
    scores = tagger.predict_proba(list(table.index))
    return average_precision_by_tag(table[list(tagger.tags)].to_numpy(), scores)


def test_learns_from_few_labels_and_is_calibrated(tagger, photos):
    metrics = mlml.evaluate(tagger, as_data(photos[1][list(tagger.tags)]))
    assert metrics["map"] > 0.95
    assert metrics["macro_f1"] > 0.9
    assert tagger.calibration.fitted


def test_the_tagger_holds_the_objective_that_it_minimised(photos, tmp_path, caplog):
    caplog.set_level("INFO")
    data = as_data(photos[0], known_share=0.5)
    terms = {"class_smoothness": 0.2, "group_lasso": 1e-3, "low_rank": 0.01, "loss": "logistic"}
    config = mlml.Config(head={**terms, "self_training_rounds": 0, "folds": 2, "tune": "all"})
    mlml.train(data, config, backbone=tiny_backbone()).save(tmp_path / "model")
    tagger = mlml.load(tmp_path / "model")
    record = json.loads((tmp_path / "model/model.json").read_text())

    assert record["objective"] == tagger.head.objective.model_dump(include=set(record["objective"]))
    assert terms.items() <= record["objective"].items()
    assert set(record["earned"]) == {
        "ridges",
        "ridge",
        "patch_ridge",
        "rare_tag_boost",
        "example_smoothness",
    }
    assert "class_smoothness 0.2" in caplog.text
    assert "Held-out mAP" in caplog.text

    def objective():
        pixels, labels = next(iter(mlml.to_dataset(data, batch_size=240, image_size=(16, 16))))
        return float(tagger.loss(labels, tagger(pixels, training=True)) + sum(tagger.losses))

    at_minimum, weights = objective(), tagger.head.stacked_weights
    for factor in (0.8, 1.25):
        tagger.head.assign_stacked_weights(factor * weights)
        assert objective() > at_minimum


@pytest.mark.parametrize(
    ("kind", "settings", "key"),
    [
        ("photos", {"method": "ranker", "end_to_end": {"epochs": 1}}, "end_to_end"),
        ("photos", {"classifier": {"kernel": "rbf"}}, "classifier"),
        ("photos", {"ranker": {"C": 2}}, "ranker"),
        ("photos", {"faces": True, "unknown_weight": 0.1}, "unknown_weight"),
        ("features", {"head": {"ridge": 1}}, "head"),
        ("features", {"backbone": "other"}, "backbone"),
        ("features", {"method": "ranking_loss", "classifier": {"pca": 2}}, "classifier"),
    ],
)
def test_a_setting_that_a_run_would_ignore_is_refused(photos, kind, settings, key):
    data = as_data(photos[1])
    if kind == "features":
        data = replace(data, images=None, features=np.eye(len(data)))
    with pytest.raises(mlml.InputError, match=f"`{key}` has no effect"):
        mlml.train(data, mlml.Config(**settings))


def test_same_seed_gives_the_same_model_from_a_cold_or_a_warm_cache(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("MLML_CACHE_DIR", str(tmp_path))
    data = as_data(photos[1], known_share=0.5)
    cold, warm = (mlml.train(data, QUICK, backbone=tiny_backbone()) for _ in "ab")
    for first, second in zip(cold.get_weights(), warm.get_weights(), strict=True):
        assert_array_equal(first, second)


def test_positive_only_and_never_seen_tags_beside_ordinary_ones(photos):
    table = photos[0].assign(red=photos[0].red.replace(0, np.nan), yellow=np.nan, blue=0)
    tagger = mlml.train(as_data(table, known_share=0.6), QUICK, backbone=tiny_backbone())
    scores = tagger.predict_proba(list(photos[1].index))
    assert np.isfinite(scores).all()
    assert np.mean((scores[:, :2] > 0.5) == photos[1][["red", "green"]], axis=0).min() > 0.9
    assert scores[:, 2].max() < 0.1


def test_one_photo_of_each_kind_is_enough_and_positives_alone_are_refused(photos):
    red = photos[0][["red"]].sort_values("red")
    data = as_data(red.iloc[[0, -1]])
    negative, positive = mlml.train(data, backbone=tiny_backbone()).predict_proba(data)
    assert negative < positive
    with pytest.raises(mlml.InputError, match="Add other examples"):
        mlml.train(as_data(red[-15:]), backbone=tiny_backbone())


def test_a_few_unreadable_images_are_skipped_and_many_stop_the_run(photos, caplog):
    data = as_data(photos[1])
    data.images[3] = data.images[3].with_name("gone.png")
    assert precision(mlml.train(data, QUICK, backbone=tiny_backbone()), photos[0]).min() > 0.9
    assert "gone.png is missing. It is skipped." in caplog.text

    data.images[:6] = [data.images[3]] * 6
    with pytest.raises(mlml.InputError, match="Over 5% of the 100 images"):
        mlml.train(data, QUICK, backbone=tiny_backbone())


def test_finetuning_adds_a_tag_and_leaves_the_others_as_they_were(tagger, photos):
    tuned = mlml.finetune(tagger, as_data(photos[0][["yellow"]], known_share=0.3), QUICK)
    assert tuned.tags == ("red", "green", "blue", "yellow")
    assert precision(tuned, photos[1])[3] > 0.9
    paths = list(photos[1].index)
    assert_allclose(tuned.predict_proba(paths)[:, :3], tagger.predict_proba(paths), atol=1e-5)


def test_a_handful_of_new_labels_does_not_undo_a_known_tag(tagger, photos):
    few = photos[0][["red"]][:5].rename(columns=str.upper)
    tuned = mlml.finetune(tagger, as_data(few), QUICK, replace_tags=True)
    assert tuned.tags == ("red",)
    assert precision(tuned, photos[1]) >= precision(tagger, photos[1])[0] - 0.01


def test_ranker_trains_on_images_too(photos):
    tagger = mlml.train(as_data(photos[0]), mlml.Config(method="ranker"), backbone=tiny_backbone())
    assert mlml.evaluate(tagger, as_data(photos[1]))["ranking_ap"] > 0.85
