import os
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import mlml_keras as mlml
from benchmarks.planted import PlantedRule
from data_pipelines.cache import cache_usage, clear_cache
from data_pipelines.labels.sparse import SparseLabels
from mlml_keras.engines.interface import Problem
from mlml_keras.engines.minibatch import engine as engine_module
from mlml_keras.engines.minibatch.config import DistributionConfig, StreamedConfig
from mlml_keras.engines.minibatch.engine import MinibatchEngine
from mlml_keras.engines.minibatch.fitting import ObjectiveModel
from mlml_keras.engines.minibatch.whitened_head import WhitenedKernel
from mlml_keras.objective.definition import Objective, Prior

ROWS, SIZE, TAGS, STEPS, INTERVAL = 4000, 6, 100, 100, 30
DATA = PlantedRule(SIZE, TAGS, rank=2, noise=0.5).draw(ROWS, 0.04, seed=1)
FEATURES = DATA.features * np.float32([0.3, 0.5, 1, 1, 2, 3]) + 2
TRAINS_ON = (np.arange(ROWS) % 5 > 0)[:, None]
NO_LINKS = sparse.csr_array((TAGS, TAGS))
OBJECTIVE = Objective(ridge=0.005, low_rank=0.1, unknown_weight=0)
PROBLEM = Problem(OBJECTIVE, DATA.labels, NO_LINKS, TRAINS_ON)
START = np.vstack([np.full((1, 1, TAGS), -3.0), np.zeros((SIZE, 1, TAGS))])


def new_engine(features=FEATURES, seed=0):
    distribution = DistributionConfig(checkpoint_steps=INTERVAL)
    return MinibatchEngine(features, StreamedConfig(), distribution, seed=seed, sharpness=10.0)


@pytest.fixture(scope="module")
def engine():
    return new_engine()


@pytest.fixture(scope="module")
def expected(engine):
    return engine.advance(PROBLEM, START)


@pytest.fixture
def cache(expected, tmp_path, monkeypatch):
    monkeypatch.setenv("MLML_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def steps(cache, monkeypatch):
    """How many steps each call of `fit` was asked for."""
    asked, fit = [], ObjectiveModel.fit

    def counted(model, *arguments, **options):
        asked.append(options["steps_per_epoch"])
        return fit(model, *arguments, **options)

    monkeypatch.setattr(ObjectiveModel, "fit", counted)
    return asked


def test_sparse_labels_give_each_tag_its_logistic_regression(engine):
    problem = replace(PROBLEM, objective=OBJECTIVE.but(low_rank=0))
    weights = engine.solve(problem, START).weights[:, 0]
    strength = 2 * OBJECTIVE.ridge * DATA.labels.known.nnz / TAGS
    for tag, labels in list(enumerate(DATA.labels[:].T))[-10:]:
        rows = TRAINS_ON[:, 0] & ~np.isnan(labels)
        peer = LogisticRegression(C=1 / strength, tol=1e-8).fit(FEATURES[rows], labels[rows])
        assert np.abs(peer.coef_).max() > 0.4
        assert_allclose(weights[1:, tag], peer.coef_[0], atol=0.03)


def test_new_weights_of_terms_and_a_new_start_or_prior_are_not_traced(
    engine, expected, monkeypatch
):
    monkeypatch.setattr("mlml_keras.engines.minibatch.batch_objective.summed_loss", None)
    prior = Prior(expected[1:, 0], np.full((SIZE, TAGS), 3.0))
    objective = OBJECTIVE.but(ridge=0.1, low_rank=2, rare_tag_boost=0.5, prior=prior)
    problem = replace(PROBLEM, objective=objective, trains_on=np.ones_like(TRAINS_ON))
    assert not np.allclose(engine.advance(problem, expected), expected, atol=0.1)


def test_a_stopped_run_goes_on_to_the_same_weights(engine, expected, steps, monkeypatch):
    majorise, calls = WhitenedKernel.majorise, iter(range(3))

    def stop_after_75_steps(kernel, low_rank):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return majorise(kernel, low_rank)

    with monkeypatch.context() as patch:
        patch.setattr(WhitenedKernel, "majorise", stop_after_75_steps)
        with pytest.raises(KeyboardInterrupt):
            engine.advance(PROBLEM, START)
    for _ in range(2):
        assert_array_equal(engine.advance(PROBLEM, START), expected)
    assert steps == [STEPS, STEPS - 2 * INTERVAL]


def test_a_changed_job_starts_afresh(engine, cache, monkeypatch):
    monkeypatch.setattr(engine_module.Run, "fit", lambda run, *arguments: run.save())
    known, features = DATA.labels.known.copy(), FEATURES.copy()
    known.data[:2], features[-1, 0] = 0.25, 9
    prior = Prior(*np.ones((2, SIZE, TAGS)))
    changes = [
        {"objective": OBJECTIVE.but(ridge=0.006)},
        {"objective": OBJECTIVE.but(prior=prior)},
        {"labels": SparseLabels(known)},
        {"trains_on": np.roll(TRAINS_ON, 1)},
        {"class_graph": sparse.eye_array(TAGS, k=1).tocsr()},
        *({"guesses": np.full((ROWS, 1, TAGS), guess)} for guess in (0.0, 1.0)),
    ]
    for change in [{}, *changes]:
        engine.advance(replace(PROBLEM, **change), START)
    engine.advance(PROBLEM, START + 1)
    for other in (new_engine(FEATURES.copy()), new_engine(features), new_engine(seed=1)):
        other.advance(PROBLEM, START)
    assert len(list(cache.glob("*/*"))) == 1 + len(changes) + 3


@pytest.mark.parametrize("pattern", ["checkpoint", "*.index", "*.data*"])
def test_a_damaged_checkpoint_is_replaced(engine, expected, cache, steps, pattern):
    engine.advance(PROBLEM, START)
    (path,) = cache.rglob(pattern)
    os.truncate(path, path.stat().st_size // 3)
    for _ in range(2):
        assert_array_equal(engine.advance(PROBLEM, START), expected)
    assert steps == [STEPS, STEPS]


def test_a_cache_that_cannot_be_written_stops_nothing(engine, expected, cache, monkeypatch, caplog):
    (cache / "file").touch()
    monkeypatch.setenv("MLML_CACHE_DIR", str(cache / "file"))
    assert_array_equal(engine.advance(PROBLEM, START), expected)
    assert caplog.text.count("without checkpoints") == 1


def test_checkpoints_are_cleared_with_the_cache_and_kept_to_its_limit(engine, cache, monkeypatch):
    engine.advance(PROBLEM, START)
    assert cache_usage().size_gb > 0
    clear_cache()
    assert not list(cache.glob("*/*"))
    engine.advance(PROBLEM, START)
    monkeypatch.setenv("MLML_CACHE_GB", "0")
    new_engine()
    assert not list(cache.glob("*/*"))


@pytest.mark.parametrize("shape", [(40, 70), (40, 17, 5), (40, 2, 2, 5)])
def test_logits_are_the_heads_and_embeddings_are_principal_components(shape, monkeypatch):
    monkeypatch.setattr(engine_module, "BLOCK_SIZE", 500)
    rng, head = np.random.default_rng(0), mlml.MLMLHead(3)
    features = rng.standard_normal(shape, np.float32) + 1
    head.build(shape)
    weights = rng.standard_normal((len(head.stacked_weights), 2, 3), np.float32)
    head.assign_stacked_weights(weights[:, 1])
    engine, rows = new_engine(features), np.arange(3, 40, 2)
    assert_allclose(engine.logits(weights, rows)[:, 1], head(features[rows]), atol=1e-4)

    whole = {2: features, 3: features[:, 0], 4: features.reshape(40, -1, shape[-1]).mean(axis=1)}
    peer, embeddings = PCA(4).fit(whole[len(shape)]), engine.embeddings()
    assert embeddings.shape == (40, min(shape[-1], 64))
    assert_allclose(abs(embeddings[:, :4]), abs(peer.transform(whole[len(shape)])), atol=1e-3)
    assert engine.variances[0] == pytest.approx(whole[len(shape)].var(axis=0).sum())


def test_too_many_features_a_row_are_refused():
    with pytest.raises(mlml.InputError, match="at most 8,192 features"):
        new_engine(np.zeros((2, 9000)))
