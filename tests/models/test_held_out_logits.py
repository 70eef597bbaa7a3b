"""Training computes the held-out logits once, and later commands find them by content."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mlml_keras as mlml
from data_pipelines.datasets.digests import compute_feature_digests
from mlml_keras.labelling.opinions import gather_opinions
from mlml_keras.metrics.exact import mean_average_precision
from mlml_keras.training.head import HeadTraining
from tests.support.photos import tiny_backbone, write_photos


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    table = write_photos(tmp_path_factory.mktemp("photos"), 120)
    data = mlml.read(table.reset_index().astype({"image": str}))
    return replace(data, labels=mlml.hide_labels(data.labels, known_share=0.6, seed=5))


@pytest.fixture(scope="module")
def tagger(data):
    return mlml.train(data, backbone=tiny_backbone())


def test_no_command_refits_a_saved_model(tagger, data, tmp_path, monkeypatch):
    tagger.save(tmp_path / "model")
    loaded = mlml.load(tmp_path / "model")
    monkeypatch.delattr(HeadTraining, "refit")
    mlml.suggest(loaded, data, tmp_path / "asked.csv")
    mlml.complete(loaded, data, tmp_path / "completed.csv")
    assert all(mlml.choose_thresholds(loaded, data, recall=0.7).values())
    assert_array_equal(loaded.held_out.logits, tagger.held_out.logits)


def test_they_give_the_reported_score(tagger, data):
    probabilities = gather_opinions(tagger, data).probabilities
    score = mean_average_precision(data.labels, probabilities)
    assert score == pytest.approx(tagger.record["held_out_map"], abs=1e-3)


def test_copied_and_reordered_photos_are_recognised(tagger, data, tmp_path):
    part = data.take(np.arange(30, 0, -1))
    copies = [tmp_path / f"{index}.png" for index in range(len(part))]
    for image, copy in zip(part.images, copies, strict=True):
        shutil.copy(image, copy)
    found = gather_opinions(tagger, replace(part, images=copies)).probabilities
    assert_allclose(found, gather_opinions(tagger, data).probabilities[30:0:-1], atol=1e-5)
    is_own = np.isclose(found, tagger.predict_proba(part), rtol=1e-4, atol=0)
    assert is_own[np.isnan(part.labels)].all()
    assert is_own[~np.isnan(part.labels)].mean() < 0.1


def test_they_survive_finetuning_and_a_change_of_columns(tagger, data):
    again = replace(data, tags=("extra",), labels=data.labels[:, :1])
    tuned = mlml.finetune(tagger, again).with_tags(["extra", "green"])
    both = replace(data, tags=tuned.tags, labels=data.labels[:, :2])
    expected = gather_opinions(tagger, data).probabilities[:, :2]
    assert_allclose(gather_opinions(tuned, both).probabilities[:, 1], expected[:, 1], atol=1e-5)
    assert_allclose(gather_opinions(tuned, both).probabilities[:, 0], expected[:, 0], atol=0.2)


def test_a_model_that_was_trained_further_refits_in_their_place(tagger, data):
    noise = np.float32(np.random.default_rng(7).random(data.labels.shape) < 0.5)
    copy = tagger.with_tags(tagger.tags)
    assert copy.held_out is not None
    copy.fit(mlml.to_dataset(data, image_size=(16, 16)), verbose=0)
    assert copy.held_out is None
    opinions = gather_opinions(copy, replace(data, labels=noise))
    assert not opinions.is_in_sample.any()
    assert abs(np.corrcoef(opinions.probabilities.ravel(), noise.ravel())[0, 1]) < 0.15


def test_a_rows_digest_is_the_same_dense_or_sparse_and_differs_between_rows():
    counts = np.unique(np.random.default_rng(0).poisson(0.2, (500, 30)), axis=0)
    digests = compute_feature_digests(counts)
    assert_array_equal(compute_feature_digests(sparse.csr_array(counts.astype("f8"))), digests)
    assert len(set(digests)) == len(counts)
