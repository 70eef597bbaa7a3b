import json
import pickle
import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mlml_keras as mlml
from data_pipelines.errors import InputError
from data_pipelines.labels.convention import hide_labels
from mlml_keras.estimators.base import known_label_scorer
from mlml_keras.estimators.classifier import MLMLClassifier
from mlml_keras.features.feature_function import transform
from mlml_keras.metrics.exact import mean_average_precision
from mlml_keras.selection.folds import KnownLabelKFold

EXPECTED_FAILURES = {
    **dict.fromkeys(
        [
            "check_classifier_data_not_an_array",
            "check_classifier_not_supporting_multiclass",
            "check_classifiers_classes",
            "check_estimators_dtypes",
            "check_fit2d_1feature",
        ],
        "it passes class names such as 2; a label here is from 0 to 1, or NaN",
    ),
    **dict.fromkeys(
        [
            "check_classifiers_one_label",
            "check_classifiers_train",
            "check_estimator_sparse_array",
            "check_estimator_sparse_matrix",
        ],
        "it expects vectors; labels and predictions here are matrices, even for one tag",
    ),
    "check_classifier_multioutput": "it expects a threshold at logit 0; each tag has its own",
    "check_classifiers_regression_target": "values between 0 and 1 are soft labels",
    "check_decision_proba_consistency": "it expects a probability column for each of two classes",
}


def linear_data(rows, seed=0, size=8):
    """Features, complete labels that hang on the first four, and the labels' true probabilities."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((rows, size)).astype(np.float32)
    chances = expit(3 * features[:, :4] - 2)
    return features, (rng.random(chances.shape) < chances).astype(np.float32), chances


@pytest.fixture(scope="module")
def train():
    features, labels, _ = linear_data(400)
    return features, hide_labels(labels, known_share=0.5, seed=1)


@pytest.fixture(scope="module")
def test():
    return linear_data(2000, seed=1)


@pytest.fixture(scope="module")
def model(train):
    return MLMLClassifier().fit(*train)


@parametrize_with_checks(
    [MLMLClassifier(kernel="linear")], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_probabilities_are_close_to_the_truth(model, test):
    features, _, chances = test
    assert np.abs(model.predict_proba(features) - chances).mean() < 0.06


def test_the_record_names_each_weight_and_what_it_earned(model):
    record = json.loads(json.dumps(model.record_))
    assert record["kernel"] == "linear"
    assert record["stationarity"] <= 1e-4
    for name in ("low_rank", "group_lasso", "example_smoothness"):
        assert (record["earned"][name] > 0) == (record["objective"][name] > 0)


@pytest.mark.parametrize("kernel", ["rbf", "chi2"])
def test_a_kernel_model_holds_no_training_row(kernel):
    rng = np.random.default_rng(0)
    features = rng.random((100, 20), np.float32).repeat([1, 6] * 50, axis=0)
    model = MLMLClassifier(kernel=kernel).fit(features, features[:, :2] > 0.5)
    place = [step.operation for step in model.feature_steps_].index("rbf")
    rows = transform(model.feature_steps_[:place], np.unique(features, axis=0))
    to_landmark = cdist(rows, model.feature_steps_[place].constant).min(axis=1)
    to_other_row = np.sort(cdist(rows, rows), axis=1)[:, 1]
    assert (to_landmark > 0.4 * to_other_row).all()


@pytest.mark.parametrize("scale", [1e30, 1e-25])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "chi2", "counts"])
def test_the_scale_of_the_features_does_not_matter(train, test, scale, kernel):
    floor = 0.6 if kernel == "counts" else -1
    features, new = (np.maximum(part - floor, 0) for part in (train[0], test[0]))
    model = MLMLClassifier(kernel=kernel.replace("counts", "linear"), gamma=0.5)
    expected = model.fit(features, train[1]).score(new, test[1])
    model.fit(scale * features, train[1])
    served = model.to_tagger(list("abcd")).predict_proba(scale * new)
    assert expected > 0.6
    assert mean_average_precision(test[1], served) == pytest.approx(expected, abs=0.01)


def test_thousands_of_tags_fit_in_little_memory():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(60, 4)), rng.random((60, 5000)) < 0.2
    tracemalloc.start()
    MLMLClassifier(kernel="linear", ridge=0.1, group_lasso=0, example_smoothness=0).fit(
        features, labels
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e8


def test_a_curved_boundary_gets_a_kernel():
    features = np.random.default_rng(0).standard_normal((600, 2))
    labels = np.linalg.norm(features, axis=1, keepdims=True) < 1
    model = MLMLClassifier().fit(features[:300], labels[:300])
    assert model.record_["kernel"] == "rbf"
    assert model.score(features[300:], labels[300:]) > 0.97


def test_a_winning_kernel_takes_more_landmarks_where_they_help(monkeypatch):
    monkeypatch.setattr("mlml_keras.estimators.kernel_search._SEARCH_LANDMARKS", 12)
    features = np.random.default_rng(0).uniform(-2, 2, (1200, 2))
    labels = np.sin(3 * features).prod(axis=1, keepdims=True) > 0
    few, more = (
        MLMLClassifier(kernel="rbf", gamma=4, landmarks=most).fit(features[:600], labels[:600])
        for most in (12, 100)
    )
    held = features[600:], labels[600:]
    assert (more.record_["candidates"][0]["features"], more.coef_.shape[1]) == (12, 100)
    assert more.score(*held) > few.score(*held) + 0.05


def test_tuning_drops_features_that_no_tag_needs():
    model = MLMLClassifier(kernel="linear").fit(*linear_data(300, size=100)[:2])
    used = model.coef_.any(axis=0)
    assert model.record_["earned"]["group_lasso"] > 0.05
    assert used[:4].all()
    assert not used.all()
    assert np.abs(model.coef_[:, 4:]).max() < 0.25 * model.coef_.diagonal().min()


@pytest.fixture(scope="module")
def rare_tags():
    """Each of 20 tags marks one cluster in 20, and most of the variance says nothing."""
    rng = np.random.default_rng(0)
    labels = np.eye(20, dtype=np.float32)[rng.integers(20, size=2400)]
    noise = rng.normal(size=(2400, 60)) + rng.normal(size=(2400, 20)) @ rng.normal(size=(20, 60))
    return 0.6 * labels @ rng.normal(size=(20, 60)) + noise, labels


def test_rare_tags_rank_better_by_the_softened_loss(rare_tags):
    features, labels = rare_tags
    default, plain = (
        MLMLClassifier(kernel="linear", soften=soften).fit(features[:400], labels[:400])
        for soften in ("auto", False)
    )
    held = features[400:], labels[400:]
    assert default.score(*held) > plain.score(*held) + 0.01
    assert default.predict_proba(held[0]).mean() == pytest.approx(0.05, abs=0.01)


def test_rare_tags_that_follow_an_exact_rule_go_back_to_the_plain_loss():
    features = np.random.default_rng(0).standard_normal((3000, 20))
    default, softened = (
        MLMLClassifier(kernel="linear", soften=soften).fit(features, features[:, :5] > 1.8).record_
        for soften in ("auto", True)
    )
    assert (default["objective"]["loss"], softened["objective"]["loss"]) == ("logistic", "softened")
    assert default["held_out_loss"] < softened["held_out_loss"]


@pytest.mark.parametrize("setting", [{"ridge": 0.01}, {"group_lasso": 0.01}, {"solver": "irwls"}])
def test_whoever_asks_for_the_papers_model_gets_its_loss(rare_tags, setting):
    features, labels = (part[:100] for part in rare_tags)
    model = MLMLClassifier(kernel="linear", max_steps=2, **setting).fit(features, labels)
    assert model.record_["objective"]["loss"] == "logistic"


def test_a_thinly_labelled_tag_borrows_from_its_twin():
    features, labels, _ = linear_data(2500, size=60)
    twins = labels[:, [0, 0]]
    known = twins[:500].copy()
    known[60:, 1] = np.nan
    plain = {"kernel": "linear", "low_rank": 0, "group_lasso": 0, "class_smoothness": 0}
    alone, mixed = (  # Self-training would let it borrow too.
        MLMLClassifier(tag_mixing=mixing, self_training_rounds=0, **plain).fit(
            features[:500], known
        )
        for mixing in (False, True)
    )
    held = features[500:], twins[500:]
    assert mixed.score(*held) > alone.score(*held) + 0.01


def test_positive_only_labels_are_learnt_by_default(test):
    features, labels, _ = linear_data(400)
    labels[labels == 0] = np.nan
    assert MLMLClassifier().fit(features, labels).score(*test[:2]) > 0.78
    assert MLMLClassifier(unknown_weight=0).fit(features, labels).score(*test[:2]) < 0.6


def test_a_tag_that_every_example_has_is_predicted(train, test):
    labels = np.column_stack([train[1], np.ones(len(train[1]))])
    assert MLMLClassifier(kernel="linear").fit(train[0], labels).predict(test[0])[:, -1].all()


def test_soft_labels_are_not_rounded(test):
    features, _, chances = linear_data(300)
    soft, rounded = (
        np.abs(MLMLClassifier().fit(features, labels).predict_proba(test[0]) - test[2]).mean()
        for labels in (chances, chances.round())
    )
    assert soft < rounded / 2


def test_groups_keep_one_subjects_rows_from_flattering_validation():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    features, noise = rng.standard_normal((60, 40))[groups], rng.random((60, 2))[groups] < 0.5
    features += 0.5 * rng.standard_normal(features.shape)  # Alike, but not copies.
    assert MLMLClassifier().fit(features, noise).record_["held_out_map"] > 0.9
    assert MLMLClassifier().fit(features, noise, groups).record_["held_out_map"] < 0.7


def test_large_data_is_tuned_on_a_sample_and_fitted_on_all(monkeypatch, train, test):
    fixed = {"ridge": 1e-3, "group_lasso": 0, "example_smoothness": 0, "class_smoothness": 0}
    whole = MLMLClassifier(kernel="linear", tag_mixing=False, **fixed)
    expected = whole.fit(*train).decision_function(test[0])
    monkeypatch.setattr("mlml_keras.estimators.kernel_search._SAMPLED_ROWS", 200)
    assert np.abs(whole.fit(*train).decision_function(test[0]) - expected).mean() < 0.1


def test_the_papers_model_keeps_fixed_weights_and_its_history(train, test):
    model = MLMLClassifier(
        kernel="linear", ridge=0, class_smoothness=0.05, class_similarity="paper", solver="irwls"
    ).fit(*train)
    weights = model.record_["objective"]
    assert (weights["ridge"], weights["class_smoothness"]) == (0, 0.05)
    assert weights["group_lasso"] > 0
    assert model.history_[-1] < model.history_[0]
    assert model.score(*test[:2]) > 0.78


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.coo_matrix, pd.DataFrame])
def test_other_containers_give_the_same_model(container, model, train):
    features, labels = train
    other = MLMLClassifier().fit(container(features), pd.DataFrame(labels))
    expected = model.predict_proba(features)
    np.testing.assert_allclose(other.predict_proba(container(features)), expected, atol=1e-3)


def test_it_works_in_a_pickled_grid_search_over_a_pipeline(train, test):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), MLMLClassifier(kernel="linear")),
        {"mlmlclassifier__pca": [1, None]},
        scoring=known_label_scorer,
        cv=KnownLabelKFold(3),
    )
    search = pickle.loads(pickle.dumps(search.fit(*train)))
    assert search.best_params_ == {"mlmlclassifier__pca": None}
    assert search.score(*test[:2]) > 0.78


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("settings", [{}, {"ridge": 0, "solver": "irwls", "max_steps": 5}])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    "labels",
    [
        [[1]],
        [[0], [0]],
        [[1, 0], [0, 1]],
        [[1], [np.nan], [np.nan]],
        [[1, 0, np.nan], [0, 0, np.nan], [1, np.nan, np.nan], [0, 0, np.nan]],
    ],
)
def test_degenerate_data_gives_finite_scores(labels, constant, settings):
    features = np.random.default_rng(0).random((len(labels), 3)) * (not constant)
    model = MLMLClassifier(**settings).fit(features, labels)
    assert np.isfinite(model.decision_function(features + 1)).all()
    assert np.isfinite(model.predict_proba(features + 1)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "poly"}, "`kernel` must be 'auto', 'linear'"),
        ({"ridge": -1}, "`ridge` must be"),
        ({"group_lasso": "some"}, "`group_lasso` must be"),
        ({"pca": 1.5}, "`pca` must be"),
        ({"kernel": "chi2"}, "features of 0 or more"),
        ({"class_similarity": np.eye(2)}, r"shape \(4, 4\)"),
    ],
)
def test_bad_settings_are_named(settings, message, train):
    with pytest.raises(InputError, match=message):
        MLMLClassifier(**settings).fit(*train)


def test_bad_data_is_named(train):
    features, labels = train
    with pytest.raises(InputError, match="400 rows, but `Y` has 399"):
        MLMLClassifier().fit(features, labels[1:])
    with pytest.raises(InputError, match="no known label"):
        MLMLClassifier().fit(features, labels * np.nan)
    with pytest.raises(InputError, match="NaN"):
        MLMLClassifier().fit(labels, labels)


@pytest.mark.parametrize(
    "settings", [{"kernel": "linear"}, {"kernel": "chi2", "pca": 5, "landmarks": 50}]
)
def test_a_saved_tagger_predicts_the_same(settings, train, tmp_path):
    features = np.maximum(train[0] - 0.6, 0)
    model = MLMLClassifier(**settings).fit(features, train[1])
    model.to_tagger(list("abcd")).save(tmp_path / "model")
    tagger = mlml.load(tmp_path / "model")
    assert tagger.record["objective"] == model.record_["objective"]
    expected = model.predict_proba(features)
    np.testing.assert_allclose(tagger.predict_proba(features), expected, atol=1e-4)


def test_a_tagger_can_follow_a_backbone(model, train):
    backbone = keras.Sequential([keras.Input((8,)), keras.layers.Rescaling(2.0)])
    inferred = model.to_tagger(list("abcd"), backbone).infer(train[0] / 2)
    np.testing.assert_allclose(inferred["probabilities"], model.predict_proba(train[0]), atol=1e-4)
