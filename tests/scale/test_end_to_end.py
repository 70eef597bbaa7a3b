from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import mlml_keras as mlml
from mlml_keras.engines.minibatch.fitting import ObjectiveModel
from mlml_keras.engines.newton.solver import NewtonSolver
from mlml_keras.training.end_to_end import held_out, trainer
from tests.scale import jobs
from tests.support.photos import tiny_transformer

STEPS = 30  # Three epochs of ten.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    jobs.write_table(folder := tmp_path_factory.mktemp("end_to_end"))
    jobs.write_pale_photos(folder / "photos", 150, seed=1).to_csv(folder / "test.csv")
    return folder


@pytest.fixture(scope="module")
def frozen(folder):
    config = mlml.Config(head=jobs.PLAIN_HEAD)
    return mlml.train(folder / "photos.csv", config, backbone=jobs.weak_backbone())


@pytest.fixture(scope="module")
def tuned(folder):
    return jobs.end_to_end(folder)


def score(tagger, folder):
    return mlml.evaluate(tagger, folder / "test.csv")


def test_it_improves_a_weak_backbone(folder, frozen, tuned):
    assert score(tuned, folder)["map"] > score(frozen, folder)["map"] + 0.05
    for ours, before in zip(tuned.backbone.weights, frozen.backbone.weights, strict=True):
        assert np.abs(ours - before).max() > 0.01
    assert tuned.calibration.fitted
    assert not tuned.backbone.trainable


def test_it_goes_on_with_the_frozen_heads_objective(frozen, tuned):
    expected = frozen.head.objective.but(neighbours=1)
    assert tuned.head.objective.model_dump() == expected.model_dump()
    assert_array_equal(tuned.head.objective.prior, expected.prior)
    assert tuned.head.objective.loss == "softened"


def test_its_probabilities_and_answers_are_calibrated(folder, tuned):
    test = mlml.read(folder / "test.csv")
    probabilities = tuned.predict_proba(test)
    assert_allclose(probabilities.mean(axis=0), test.labels.mean(axis=0), atol=0.08)
    assert np.mean((probabilities >= tuned.calibration.thresholds) == test.labels) > 0.9


def test_the_last_blocks_train_alone_on_tiles_guesses_and_neighbours(folder, monkeypatch):
    data, guesses = mlml.read(folder / "photos.csv"), []
    data = replace(data, labels=mlml.hide_labels(data.labels, known_share=0.7, seed=0))
    monkeypatch.setattr(
        "mlml_keras.selection.search.Search._get_required_errors", lambda *_: -np.inf
    )
    monkeypatch.setattr(held_out, "hardened", lambda odds: guesses.append(odds) or odds > 0)
    settings = {"epochs": 6, "blocks": 2, "learning_rate": 0.01, "example_smoothness": 0.01}
    head, errors = {"tune": False, "self_training_rounds": 2}, []
    for seed in range(4):  # The gain varies from none to two thirds with the fold that is held out.
        before, after = (
            mlml.train(
                data,
                mlml.Config(head=head, detail=2, end_to_end=end_to_end, seed=seed),
                backbone=tiny_transformer(),
            )
            for end_to_end in ({}, settings)
        )
        errors.append([1 - score(tagger, folder)["map"] for tagger in (before, after)])
    frozen_error, trained_error = np.mean(errors, axis=0)
    assert trained_error < 0.85 * frozen_error
    pairs = zip(after.backbone.weights, before.backbone.weights, strict=True)
    moved = [not np.array_equal(ours, theirs) for ours, theirs in pairs]
    assert moved == [False] * (2 + 16) + [True] * (2 * 16)
    assert guesses


def test_running_out_of_memory_halves_the_batch(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("MLML_CACHE_DIR", str(tmp_path))
    take_steps, taken = ObjectiveModel.take_steps, []

    def on_a_small_device(model, batches, steps, callback):
        if batches.element_spec[0].shape[0] > 8:
            raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        taken.append(steps)
        take_steps(model, batches, steps, callback)

    monkeypatch.setattr(ObjectiveModel, "take_steps", on_a_small_device)
    assert jobs.end_to_end(folder).record["end_to_end"]["kept_epoch"]
    assert taken == [19] * 3


def test_the_frozen_model_is_kept_when_no_epoch_beats_it(folder, frozen):
    config = mlml.Config(head=jobs.PLAIN_HEAD, end_to_end={"epochs": 1, "learning_rate": 1e38})
    tagger = mlml.train(folder / "photos.csv", config, backbone=jobs.weak_backbone())
    assert tagger.record["end_to_end"]["kept_epoch"] == 0
    for ours, theirs in zip(tagger.get_weights(), frozen.get_weights(), strict=True):
        assert_array_equal(ours, theirs)


def test_tags_that_the_new_data_is_silent_on_are_not_forgotten(folder, frozen):
    before = score(frozen, folder)["by_tag"]
    weakest = min(before, key=lambda tag: before[tag]["ap"])
    jobs.write_pale_photos(folder / "photos", 200, seed=2)[[weakest]].to_csv(folder / "more.csv")
    config = mlml.Config(head=jobs.PLAIN_HEAD, end_to_end={"epochs": 4, "learning_rate": 0.02})
    tagger = mlml.finetune(frozen, folder / "more.csv", config)
    after = score(tagger, folder)["by_tag"]
    assert tagger.record["end_to_end"]["kept_epoch"] > 0
    assert all(after[tag]["ap"] > before[tag]["ap"] - 0.05 for tag in set(before) - {weakest})


def test_it_trains_in_bfloat16_and_returns_a_float32_model(folder, tuned, monkeypatch, tmp_path):
    monkeypatch.setenv("MLML_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(trainer, "training_policy", lambda config: "mixed_bfloat16")
    tagger = jobs.end_to_end(folder)
    assert not np.array_equal(tagger.head.kernel, tuned.head.kernel)
    assert score(tagger, folder)["map"] == pytest.approx(score(tuned, folder)["map"], abs=0.02)
    assert tagger.backbone.output.dtype == "float32"


def test_a_stopped_run_goes_on_from_its_checkpoint_to_the_same_model(
    folder, tuned, monkeypatch, tmp_path
):
    monkeypatch.setenv("MLML_CACHE_DIR", str(tmp_path))
    steps = []

    def stop_at_18():
        steps.append(None)
        if len(steps) == 18:
            raise KeyboardInterrupt

    def a_bit_off(*arguments, solve=NewtonSolver.solve):
        solution = solve(*arguments)
        np.nextafter(solution.weights, np.inf, out=solution.weights)
        return solution

    with jobs.after_each_step(stop_at_18):
        with pytest.raises(KeyboardInterrupt):
            jobs.end_to_end(folder)
        monkeypatch.setattr(NewtonSolver, "solve", a_bit_off)  # As a GPU's second fit may be.
        resumed = jobs.end_to_end(folder)
    assert len(steps) == STEPS + 18 % jobs.INTERVAL
    assert resumed.record["end_to_end"] == tuned.record["end_to_end"]
    for ours, theirs in zip(resumed.get_weights(), tuned.get_weights(), strict=True):
        assert_allclose(ours, theirs, atol=1e-4)
