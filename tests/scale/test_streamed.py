from dataclasses import replace

import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import mlml_keras as mlml
from benchmarks.planted import PlantedRule
from data_pipelines.labels.convention import known_cells
from data_pipelines.labels.sparse import SparseLabels
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.metrics.exact import mean_average_precision
from mlml_keras.models import fitted_head
from mlml_keras.selection import by_folds
from mlml_keras.training import head

RULE = PlantedRule(features=32, tags=300, rank=3)
TEST = RULE.draw(1500, 1.0, seed=2)
UNTUNED = mlml.Config(head={"tune": False})


@pytest.fixture(scope="module", autouse=True)
def _small_data_counts_as_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitted_head, "MAX_DENSE_CELL_COUNT", 0)
        patch.setattr(head, "MOST_FLOATS_IN_MEMORY", 0)
        patch.setattr(by_folds, "MAX_DENSE_CELL_COUNT", 0)
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """About 160 labels a tag, from a memory map of badly scaled features, by the usual call."""
    data = RULE.draw(8000, 0.02, seed=1)
    np.save(path := tmp_path_factory.mktemp("features") / "x.npy", rescaled(data).features)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(SparseLabels, "__array__")
        return mlml.train(replace(data, features=np.load(path, mmap_mode="r")))


def rescaled(data):
    return replace(data, features=(data.features + 5) * np.geomspace(0.01, 100, 32, dtype="f4"))


def test_tags_with_few_labels_recover_a_rule_that_they_share(trained):
    assert trained.record["streamed"]
    assert trained.head.objective.low_rank > 0
    assert trained.record["earned"]["low_rank"] > 0.1
    assert mlml.evaluate(trained, rescaled(TEST))["map"] > 0.75


def test_probabilities_match_how_often_tags_apply(trained):
    probabilities, truth = trained.predict_proba(rescaled(TEST).features), TEST.labels[:]
    for low, high in [(0, 0.1), (0.1, 0.5), (0.5, 1)]:
        cells = (probabilities > low) & (probabilities <= high)
        assert truth[cells].mean() == pytest.approx(probabilities[cells].mean(), abs=0.06)


def test_tags_that_the_labels_are_silent_on_do_not_change(trained):
    data = rescaled(RULE.draw(600, 1.0, seed=3))
    labels = data.labels[:]
    labels[:, :290] = np.nan
    terms = {"class_smoothness": 0.1, "group_lasso": 1e-4}
    config = mlml.Config(unknown_weight=0.1, head={"tune": False}, streamed=terms)
    tagger = mlml.finetune(trained, replace(data, labels=labels), config)
    assert tagger.record["streamed"]
    before, after = (model.predict_proba(data.features) for model in (trained, tagger))
    assert_array_equal(after[:, :290], before[:, :290])
    assert (after[:, 290:] != before[:, 290:]).any(axis=0).all()


def test_positive_only_labels_teach_and_calibrate():
    rule = PlantedRule(features=8, tags=700, rank=3)
    data, test = rule.draw(4000, 0.2, seed=1), rule.draw(1000, 1.0, seed=2)
    rows, tags, values = known_cells(data.labels)
    positives = (part[values > 0] for part in (rows, tags, values))
    data = replace(data, labels=SparseLabels.from_cells(*positives, data.labels.shape))
    result = mlml.evaluate(mlml.train(data, UNTUNED), test)
    assert result["map"] > 0.75
    assert result["macro_f1"] > 0.5


def test_the_ranking_loss_orders_each_rows_tags_from_sparse_features():
    data = RULE.draw(2000, 0.04, seed=1)
    data = replace(data, features=sparse.csr_array(data.features))
    tagger = mlml.train(data, mlml.Config(method="ranking_loss", streamed={"epochs": 1}))
    assert mlml.evaluate(tagger, TEST)["ranking_auc"] > 0.85


def test_patches_find_what_their_mean_hides():
    rng = np.random.default_rng(0)
    patches = rng.standard_normal((1200, 3, 3, 4), np.float32) + 2
    labels = (patches.max(axis=(1, 2)) > 3.7).astype(np.float32)
    backbone = keras.Sequential([keras.Input((3, 3, 4)), keras.layers.Identity()])
    data = mlml.LabelledData(np.arange(800), tuple("abcd"), labels[:800])
    fitted = head.HeadTraining(patches[:800], data, UNTUNED).fit(data)
    tagger = fitted.to_tagger(Extractor(backbone), data.tags)
    assert tagger.record["streamed"]
    by_mean = mean_average_precision(labels[800:], patches[800:].mean(axis=(1, 2)))
    assert mean_average_precision(labels[800:], tagger(patches[800:])) > 0.9 > 0.7 > by_mean
