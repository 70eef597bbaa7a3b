"""Each stage of selection, on an input where it has something to give."""

import numpy as np
import pytest
from scipy import sparse

import mlml_keras as mlml
from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.metrics.exact import mean_average_precision
from mlml_keras.objective.definition import Objective
from mlml_keras.selection.by_folds import select_by_folds
from mlml_keras.selection.settings import Settings
from tests.support.features import clusters
from tests.support.ranking import planted_problem


def selected(features, labels, free=(), engine=FullBatchEngine, objective=None, **settings):
    objective = objective or Objective(loss="softened")
    settings = {"relative_ridges": {"ridge": 0.005, "patch_ridge": 0.005}, **settings}
    start = np.zeros((1 + min(features.ndim - 1, 2) * features.shape[-1], labels.shape[1]))
    return select_by_folds(
        engine(features), labels, None, Settings(objective, frozenset(free), **settings), start
    )


def gain(features, truth, name, *, rows, known_share=1, stage=None, **settings):
    """What a stage adds to the mAP on the other rows. The record must credit it too."""
    labels = mlml.hide_labels(truth[:rows], known_share=known_share, seed=7)
    without = selected(features[:rows], labels, **settings)
    within = selected(features[:rows], labels, **settings, **stage or {"free": [name]})
    assert within.record()["earned"][name] > 0
    before, after = (
        mean_average_precision(truth[rows:], features[rows:] @ selection.weights[1:])
        for selection in (without, within)
    )
    return after - before


def rule(weights, rows=2400, noise=0.3):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((rows, len(weights)), np.float32)
    logits = features @ weights
    logits = logits / logits.std(axis=0) + noise * rng.standard_normal(logits.shape)
    return features, np.float32(logits > 0.8)


def test_the_ridge_weakens_where_the_signal_has_little_variance():
    features, truth = rule(np.eye(20, 4))
    features[:, :4] *= 0.02
    assert gain(features, truth, "ridge", rows=400) > 0.2


def test_the_group_lasso_drops_features_that_no_tag_needs():
    assert gain(*rule(np.eye(100, 4)), "group_lasso", rows=200) > 0.05


def test_tags_that_share_a_few_directions_learn_them_together():
    rng = np.random.default_rng(1)
    weights = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 30))
    assert gain(*rule(weights), "low_rank", rows=400, known_share=0.2) > 0.05


def test_class_smoothness_helps_tags_that_are_alike():
    weights = np.random.default_rng(1).normal(size=(40, 2)).repeat(5, axis=1)
    graph = sparse.csr_array(np.kron(np.eye(2), np.ones((5, 5))))
    assert (
        gain(*rule(weights), "class_smoothness", rows=400, known_share=0.2, class_similarity=graph)
        > 0.05
    )


def test_example_smoothness_finds_the_gap_between_narrow_clusters():
    rng = np.random.default_rng(0)
    truth = np.float32(rng.random((2400, 2)) < 0.4)
    features = np.hstack([0.1 * truth, 0.2 * rng.standard_normal((2400, 20), np.float32)])
    assert gain(features, truth, "example_smoothness", rows=1000, known_share=0.1) > 0.1


def test_self_training_learns_from_the_unknown_cells():
    data, stage = clusters(2400, tags=5, size=60, spread=2.5), {"self_training_rounds": 2}
    assert gain(*data, "self_training", rows=1000, known_share=0.03, stage=stage) > 0.05


def test_a_term_that_hurts_is_tried_and_not_kept():
    unrelated = rule(np.eye(10, 4), rows=800, noise=0)
    record = selected(*unrelated, ["class_smoothness"], class_similarity=np.ones((4, 4))).record()
    assert record["earned"] == {"class_smoothness": 0}
    assert record["objective"]["class_smoothness"] == 0


def test_a_challenger_does_not_win_by_being_optimised_for_longer():
    class Slow(FullBatchEngine):
        """It ignores the objective's weights, and every call moves a little further."""

        def advance(self, problem, start):
            noise = np.random.default_rng(0).normal(size=start.shape)
            return (start if start[1:].any() else noise) + 0.5 * np.eye(21, 4, k=-1)[:, None]

    free = ["ridge", "loss", "rare_tag_boost", "low_rank", "group_lasso", "example_smoothness"]
    earned = selected(*rule(np.eye(20, 4)), free, Slow).record()["earned"]
    assert earned == dict.fromkeys(free, 0)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_copies_of_rows_with_random_labels_do_not_look_learnable(noise):
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(150, 200)), np.float32(rng.random((150, 4)) < 0.3)
    copies = np.vstack([features, features + noise * rng.normal(size=features.shape)])
    low, high = selected(copies, np.vstack([labels, labels])).record()["test_map_interval"]
    assert low < 0.3 < high < 0.45


def test_copies_do_not_narrow_the_interval():
    features, labels = planted_problem(100, features=30)
    once, often = (
        np.diff(selected(features.repeat(n, 0), labels.repeat(n, 0)).record()["test_map_interval"])
        for n in (1, 8)
    )
    assert often == pytest.approx(once, rel=0.2)


def test_the_interval_covers_the_test_score_in_most_runs_and_is_narrow():
    covered, widths = [], []
    for seed in range(30):
        features, truth = planted_problem(900, features=30, seed=seed)
        labels = mlml.hide_labels(truth[:600], known_share=(0.15, 0.3, 1)[seed % 3], seed=99)
        selection = selected(features[:600], labels, ["ridge"])
        low, high = selection.record()["test_map_interval"] or (1, 0)  # Counts as a miss.
        score = mean_average_precision(truth[600:], features[600:] @ selection.weights[1:])
        covered.append(low <= score <= high)
        widths.append(high - low)
    assert np.mean(covered) >= 0.8
    assert np.median(np.abs(widths)) < 0.12
