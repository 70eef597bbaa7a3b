from dataclasses import replace

import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import mlml_keras as mlml
from data_pipelines.labels.convention import count_labels, from_signed, hide_labels
from mlml_keras.engines.autodiff import with_gradient
from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.engines.full_batch.scorers import LinearScorer
from mlml_keras.engines.interface import GUESS_WEIGHT, Problem
from mlml_keras.objective.definition import Objective, Prior
from mlml_keras.solvers.irwls import IrwlsEngine

PAPERS_TERMS = Objective(
    ridge=0.02, group_lasso=0.01, example_smoothness=0.7, class_smoothness=0.3, unknown_weight=0
)
LINKS = np.triu(np.random.default_rng(3).random((4, 4)), 1)
GRAPH = sparse.csr_array(LINKS + LINKS.T)


def problem_of(objective, labels, graph=GRAPH):
    return Problem(objective, labels, graph, np.ones((len(labels), 1), bool))


def solved(engine, problem, tolerance=1e-12):
    size = 1 + len(engine.variances) * engine.shape[-1]
    start = np.zeros((size, problem.trains_on.shape[1], problem.labels.shape[1]))
    return engine.solve(problem, start, tolerance)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((60, 5)) * [3, 1, 1, 0.3, 1]
    complete = features @ rng.standard_normal((5, 4)) + rng.standard_normal((60, 4)) > 0
    return features + 2, hide_labels(complete, known_share=0.7, seed=1)


@pytest.fixture(scope="module")
def paper(reference):
    """The reference features and problem, and the factor from its means to the paper's sum."""
    labels = from_signed(reference["signed_labels"])
    known = int(np.isfinite(labels).sum())
    objective = Objective(
        group_lasso=reference["eta"] * labels.shape[1] ** 0.5 / known,
        example_smoothness=reference["beta"] * labels.size / known,
        class_smoothness=reference["gamma"] * labels.size / known,
        neighbours=None,
        unknown_weight=0,
    )
    graph = sparse.csr_array(reference["class_similarity_eq4"])
    return np.array(reference["features"]), problem_of(objective, labels, graph), known


@pytest.mark.parametrize(
    ("shape", "loss", "low_rank"),
    [
        ((5,), "logistic", 0),
        ((3,), "softened", 0.3),
        ((17, 5), "softened", 0.3),
        ((2, 3, 5), "logistic", 0),
    ],
)
def test_value_and_gradient_are_the_keras_heads(data, shape, loss, low_rank, monkeypatch):
    monkeypatch.setattr("mlml_keras.engines.full_batch.scorers._CHUNK_BYTES", 3000)
    rng, labels = np.random.default_rng(2), data[1]
    boost = 0.5 if low_rank else 0
    labels[:5, 0] = 1 if boost else 0.3
    features = rng.normal(0.5, 1, (60, *shape)).astype("f4")
    size = shape[-1] * min(len(shape), 2)
    prior = Prior(*rng.uniform(0.2, 1, (2, size, 4)).astype("f4"))
    objective = PAPERS_TERMS.but(
        loss=loss,
        low_rank=low_rank,
        patch_ridge=0.05,
        rare_tag_boost=boost,
        unknown_weight=0.2,
        prior=prior,
    )
    head = mlml.MLMLHead(4, class_similarity=GRAPH, **dict(objective))
    head.build(features.shape)
    head.adapt(labels)
    weights = rng.normal(0, 0.3, (1 + size, 4)).astype("f4")

    def by_keras(weights):
        parts = [weights[0], *ops.split(weights[1:], len(head.kernels))]
        state = [variable.value for variable in head.non_trainable_variables]
        logits, _, terms = head.stateless_call(
            parts, state, features, training=True, return_losses=True
        )
        return head.masked_loss()(labels, logits) + sum(terms)

    value, gradient = with_gradient(by_keras)(ops.convert_to_tensor(weights))

    engine = FullBatchEngine(features)
    ours, point = engine.objective(problem_of(objective, labels)), engine.centred(weights[:, None])
    values, smooth = ours.smooth_part(point)
    smooth[1:] += 0.01 / 4 * (point[1:] - prior.mean[:, None]) / ours.group_norms(point)
    moves = rng.normal(size=(5, *weights.shape))
    assert values.sum() + ours.lasso(point) == pytest.approx(float(value), rel=1e-4)
    slopes = [np.vdot(smooth, engine.centred(move[:, None])) for move in moves]
    assert_allclose(slopes, np.tensordot(moves, gradient), atol=1e-4)


def test_it_reaches_the_reference_minimum_with_its_zero_rows(paper, reference):
    features, problem, known = paper
    solution, minimum = solved(FullBatchEngine(features), problem), reference["minimum"]
    assert solution.stationarity <= 1e-12
    assert solution.history[-1] * known == pytest.approx(minimum["objective"], rel=1e-7)
    assert_allclose(solution.weights[:, 0], minimum["theta"], atol=1e-4)
    zero_rows = np.flatnonzero(~solution.weights[1:, 0].any(axis=1))
    assert zero_rows.tolist() == minimum["zero_feature_rows"]


def test_irwls_reaches_the_reference_minimum(paper, reference):
    features, problem, known = paper
    history = solved(IrwlsEngine(features), problem, 1e-6).history
    assert history[-1] * known == pytest.approx(reference["minimum"]["objective"], rel=1e-5)
    assert history[0] > 1.001 * history[-1]


def test_irwls_agrees_without_the_lasso(data):
    features, problem = data[0], problem_of(PAPERS_TERMS.but(group_lasso=0), data[1])
    fast, slow = (
        solved(FullBatchEngine(features), problem),
        solved(IrwlsEngine(features), problem, 1e-9),
    )
    assert fast.history[-1] == pytest.approx(slow.history[-1], rel=1e-5)
    assert fast.history[-1] < 0.9 * fast.history[0]


@pytest.mark.parametrize(
    ("loss", "floor", "temperature"), [("logistic", 0, 1), ("softened", 0.1, 3)]
)
def test_with_a_ridge_and_guesses_it_is_logistic_regression(data, loss, floor, temperature):
    features, labels = data
    guesses = np.random.default_rng(0).random((60, 1, 4))
    problem = replace(
        problem_of(Objective(loss=loss, ridge=0.02, unknown_weight=0), labels), guesses=guesses
    )
    ours = solved(FullBatchEngine(features), problem).weights[:, 0, 1]

    unknown = np.isnan(labels[:, 1])
    targets = floor + (1 - floor) * np.where(unknown, guesses[:, 0, 1], labels[:, 1])
    weights = np.ravel([targets, 1 - targets] * np.where(unknown, GUESS_WEIGHT, 1))
    peer = LogisticRegression(C=4 / (2 * 0.02 * problem.total_weight * temperature), tol=1e-10)
    peer.fit(np.tile(features, (2, 1)), np.repeat([1, 0], 60), weights)  # A soft label is both.
    assert_allclose(ours, temperature * np.append(peer.intercept_, peer.coef_), atol=1e-3)


@pytest.mark.parametrize("changes", [{}, {"group_lasso": 0, "low_rank": 0.1}])
def test_a_stacked_model_is_blind_to_the_rows_that_it_holds_out(data, changes):
    (features, labels), trains_on = data, np.arange(60)[:, None] % 3 != np.arange(3)
    problem = replace(problem_of(PAPERS_TERMS.but(**changes), labels), trains_on=trains_on)
    flipped = np.where(trains_on[:, [1]], labels, 1 - labels)
    other = replace(problem, labels=flipped, sampled_from=count_labels(labels))
    before, after = (solved(FullBatchEngine(features), p).weights for p in (problem, other))
    assert_allclose(after[:, 1], before[:, 1], atol=1e-4)
    assert np.abs(after - before)[:, 0].max() > 0.5


def test_models_that_are_too_large_to_stack_get_the_same_weights(data, monkeypatch):
    problem = problem_of(Objective(ridge=0.02), data[1])
    problem = replace(problem, trains_on=np.arange(60)[:, None] % 3 != np.arange(3))
    engine, start = FullBatchEngine(data[0]), np.zeros((6, 3, 4))
    monkeypatch.setattr("mlml_keras.engines.full_batch.engine.TOLERANCE", 0)
    stacked = engine.advance(problem, start)
    monkeypatch.setattr("mlml_keras.engines.full_batch.engine.BLOCK_SIZE", 1)
    assert_allclose(engine.advance(problem, start), stacked, atol=1e-6)


def test_sparse_counts_multiply_as_dense_ones_do():
    rng = np.random.default_rng(0)
    features = rng.poisson(0.02, (200, 30)) - rng.random(30)
    kernel, by_score = rng.random((30, 3)), rng.random((200, 3))
    scores, pull_back = LinearScorer(features, rank=4)(kernel)
    centred = features - features.mean(axis=0)
    assert_allclose(scores, centred @ kernel, atol=1e-12)
    assert_allclose(pull_back(by_score), centred.T @ by_score, atol=1e-12)


def test_it_finds_a_tag_that_shows_in_one_patch():
    rng = np.random.default_rng(0)
    features = np.float32(rng.normal(1, 1, (300, 20, 6)))
    labels = np.float32(rng.random((300, 1)) < 0.5)
    features[np.arange(300), rng.integers(20, size=300), 0] += 5 * labels[:, 0]
    engine = FullBatchEngine(features)
    weights = solved(engine, problem_of(Objective(loss="softened", ridge=1e-3), labels)).weights
    head = mlml.MLMLHead(1)
    head.build(features.shape)
    head.assign_stacked_weights(weights[:, 0])

    logits = engine.logits(weights, np.arange(300))[:, 0]
    assert np.mean((logits > 0) == labels) > 0.95
    assert_allclose(head(features), logits, atol=1e-4)
