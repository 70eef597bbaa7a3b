"""The per-tag solver against the full-batch engine, scikit-learn, and real refits."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import mlml_keras as mlml
from data_pipelines.labels.convention import count_labels
from data_pipelines.views import Views
from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.engines.head_logits import compute_head_logits
from mlml_keras.engines.interface import Problem
from mlml_keras.engines.newton.solver import MAX_ROW_COUNT, NewtonSolver
from mlml_keras.metrics.exact import mean_average_precision
from mlml_keras.objective.definition import Objective, Prior


def create_problem(objective, labels):
    no_links = sparse.csr_array((labels.shape[1],) * 2, dtype=np.float32)
    return Problem(objective, labels, no_links, np.ones((len(labels), 1), bool))


def solve(features, problem, groups=None, sharpness=10.0):
    groups = np.arange(len(problem.labels)) if groups is None else groups
    return NewtonSolver(Views.of(features), sharpness=sharpness).solve(problem, groups)


def draw_examples(row_count, shape, view_counts=None):
    """Return views whose first features decide three tags, and 70% of their labels."""
    rng = np.random.default_rng(0)
    view_counts = np.ones(row_count, int) if view_counts is None else view_counts
    rows = np.float32(rng.normal(0.3, 1, (view_counts.sum(), *shape)) / shape[-1] ** 0.5)
    views = Views(rows, view_counts)
    scores = views.highest(rows.reshape(len(rows), -1, shape[-1])[..., :3].max(axis=1))
    labels = rng.random(scores.shape) < expit(2 * (scores - scores.mean()) / scores.std() - 1)
    return views, mlml.hide_labels(labels, known_share=0.7, seed=1)


@pytest.mark.parametrize("loss", ["logistic", "softened"])
@pytest.mark.parametrize(("shape", "sharpness"), [((12,), 10.0), ((17, 12), 0.01), ((1, 12), 10.0)])
def test_it_reaches_the_full_batch_engines_minimum(loss, shape, sharpness):
    views, labels = draw_examples(120, shape)
    labels[:10, 0] = 0.3
    prior = Prior(*np.random.default_rng(2).uniform(0.2, 1, (2, 12 * len(shape), 3)).astype("f4"))
    objective = Objective(
        loss=loss,
        ridge=2e-3,
        patch_ridge=5e-4,
        unknown_weight=(0, 0.2, 0),
        rare_tag_boost=0.5,
        prior=prior,
    )
    problem = create_problem(objective, labels)
    engine = FullBatchEngine(views, sharpness=sharpness, max_steps=500)
    start = np.zeros((1 + len(prior.mean), 1, 3), np.float32)
    expected = engine.solve(problem, start, 1e-9).weights[:, 0]
    assert np.abs(expected[1:] - prior.mean).max() > 2
    found = solve(views, problem, sharpness=sharpness).weights
    found_value, expected_value = (
        engine.objective(problem).smooth_part(engine.centred(weights[:, None]))[0].sum()
        for weights in (found, expected)
    )
    assert found_value == pytest.approx(expected_value, rel=1e-4)
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


def test_it_agrees_with_scikit_learn():
    views, labels = draw_examples(200, (12,))
    is_known = ~np.isnan(labels[:, 0])
    solution = solve(views, create_problem(Objective(ridge=1e-3, unknown_weight=0), labels[:, :1]))
    peer = LogisticRegression(C=1 / (2e-3 * is_known.sum()), tol=1e-8)
    peer.fit(views.rows[is_known], labels[is_known, 0])
    assert_allclose(solution.logits[:, 0], peer.decision_function(views.rows), atol=0.01)


@pytest.mark.parametrize("loss", ["logistic", "softened"])
@pytest.mark.parametrize("has_groups", [False, True], ids=["rows", "groups"])
@pytest.mark.parametrize("has_tiles", [False, True], ids=["whole", "tiles"])
@pytest.mark.parametrize("shape", [(40,), (17, 40)], ids=["vectors", "regions"])
def test_held_out_logits_are_close_to_those_of_real_refits(loss, has_groups, has_tiles, shape):
    views, labels = draw_examples(60, shape, 1 + has_tiles * (np.arange(60) % 3))
    labels, groups = labels[:, :1], np.arange(60) // (3 if has_groups else 1)
    mean = np.tile(6 * np.eye(40, 1, dtype=np.float32), (len(shape), 1))
    objective = Objective(
        loss=loss, ridge=2e-3, unknown_weight=0, prior=Prior(mean, np.ones_like(mean))
    )
    problem = create_problem(objective, labels)
    solution, expected = solve(views, problem, groups), np.empty(60)
    for group in np.unique(groups):
        refit = solve(views, replace(problem, trains_on=groups[:, None] != group), groups).logits
        expected[groups == group] = (refit - refit.mean() + solution.logits.mean())[
            groups == group, 0
        ]

    is_known = ~np.isnan(labels[:, 0])
    errors, in_sample_errors = (
        (logits[:, 0] - expected)[is_known]
        for logits in (solution.held_out_logits, solution.logits)
    )
    is_linear = len(shape) == 1 and not has_tiles
    # A real refit also moves the other rows' attention and highest views, which adds noise.
    assert errors.var() < (0.0025 if is_linear else 1 / 3) * in_sample_errors.var()
    signs = 2 * labels[is_known, 0] - 1
    # A label also reaches its own logit through the views that the other rows select.
    leak = np.mean(signs * errors) / np.mean(signs * in_sample_errors)
    assert abs(leak) < (0.4 if has_tiles else 0.15)


@pytest.mark.parametrize("row_count", [240, 2 * MAX_ROW_COUNT])
def test_random_labels_of_groups_look_unlearnable_when_held_out(row_count):
    rng, groups = np.random.default_rng(0), np.arange(row_count) // 4
    features = rng.normal(size=(row_count // 4, 17, 100))[groups] / 10
    features = np.float32(features + rng.normal(size=features.shape) / 50)
    labels = np.float32(rng.random((row_count // 4, 4)) < 0.3)[groups]
    problem = create_problem(Objective(loss="softened", ridge=1e-5), labels)
    solution = solve(features, problem, groups)
    assert roc_auc_score(labels, solution.logits) > 0.8
    assert roc_auc_score(labels, solution.held_out_logits) == pytest.approx(0.5, abs=0.06)


def test_unknown_rows_do_not_change_a_fit():
    views, labels = draw_examples(3000, (12,))
    labels[100:] = np.nan
    objective = Objective(loss="softened", ridge=1e-3, unknown_weight=0)
    few, many = (solve(views[:n], create_problem(objective, labels[:n])) for n in (100, 3000))
    assert_allclose(many.weights, few.weights, atol=0.01)


def test_a_sample_of_many_rows_keeps_the_scarce_positives_and_the_prevalence():
    views, _ = draw_examples(6000, (12,))
    labels = np.float32(views.rows[:, :1] > np.quantile(views.rows[:, 0], 0.99))
    solution = solve(views, create_problem(Objective(ridge=1e-5), labels))
    assert count_labels(labels).yes == 60
    assert mean_average_precision(labels, solution.held_out_logits) > 0.85
    assert expit(solution.logits).mean() == pytest.approx(0.01, rel=0.25)


@pytest.mark.parametrize("shape", [(5,), (17, 5), (3, 4, 5)])
def test_the_numpy_forward_pass_is_the_keras_heads(shape):
    views, _ = draw_examples(20, shape, 1 + np.arange(20) % 2)
    head = mlml.MLMLHead(3, sharpness=4)
    head.build((None, *shape))
    weights = np.float32(np.random.default_rng(0).normal(size=head.stacked_weights.shape))
    head.assign_stacked_weights(weights)
    expected = views.highest(head(views.rows))
    assert_allclose(compute_head_logits(views, weights, 4), expected, atol=1e-5)
