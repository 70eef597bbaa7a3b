from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest

import mlml_keras as mlml
from mlml_keras.labelling.completion import complete, probabilities_path
from mlml_keras.labelling.opinions import gather_opinions
from mlml_keras.labelling.suggestion import suggest
from tests.support.trained import feature_tagger

MANY_TAGS = tuple(map(str, range(5000)))


@pytest.fixture(scope="module")
def features():
    return feature_tagger()


def test_complete_fills_photos_labels_and_leaves_a_missing_photos_gaps(photos, tmp_path):
    table = photos.known.reindex([*photos.known.index, "gone.png"]).assign(remark="fine")
    table.to_csv(source := tmp_path / "labels.csv")
    out = tmp_path / "completed.csv"
    complete(photos.tagger, source, out, mlml.ReadOptions(images=photos.table.parent))

    completed, chances = (pd.read_csv(path, index_col=0) for path in (out, probabilities_path(out)))
    assert completed.where(table.notna()).compare(table).empty
    assert completed.loc["gone.png"].count() == 1
    assert (completed.iloc[:-1, :-1] == photos.truth).to_numpy().mean() > 0.98
    assert chances.round().equals(completed.drop(columns="remark"))
    assert 0 < chances.to_numpy()[:-1][photos.known.isna()].min() < 0.5


def test_complete_gives_a_feature_file_a_table_by_row_number(features, tmp_path):
    tagger, data, truth = features
    np.savez(
        source := tmp_path / "x.npz", features=data.features, labels=data.labels, tags=data.tags
    )
    complete(tagger, source, out := tmp_path / "completed.csv")
    completed = pd.read_csv(out, index_col="id")
    assert completed.index.tolist() == list(range(len(data)))
    assert (completed.to_numpy() == truth)[np.isnan(data.labels)].mean() > 0.9


def test_a_known_cells_score_does_not_lean_towards_its_label():
    rng = np.random.default_rng(0)
    features, noise = (
        np.float32(rng.normal(size=(120, 200))),
        np.float32(rng.random((120, 2)) < 0.5),
    )
    tagger = (
        mlml.MLMLClassifier(kernel="linear", ridge=1e-4).fit(features, noise).to_tagger(["a", "b"])
    )
    data = mlml.LabelledData(np.arange(120), tagger.tags, noise, features=features)
    own, (held_out, _) = tagger.predict_proba(data), gather_opinions(tagger, data)
    assert np.corrcoef(own.ravel(), noise.ravel())[0, 1] > 0.5
    assert np.corrcoef(held_out.ravel(), noise.ravel())[0, 1] < 0.2


def test_a_few_new_rows_are_scored_by_the_tagger_itself(features):
    tagger, data, _ = features
    few = data.take(np.arange(20))
    few = replace(few, features=few.features + 0.1)
    np.testing.assert_allclose(
        gather_opinions(tagger, few).probabilities, tagger.predict_proba(few)
    )


def test_answers_merge_from_any_folder_and_a_correction_replaces_the_label(photos, tmp_path):
    known = photos.known.copy()
    spoilt = known.index[known["red"] == 1][0]
    known.loc[spoilt, "red"] = 0
    known.to_csv(source := photos.table.with_name("spoilt.csv"))
    suggest(photos.tagger, source, tmp_path / "asked.csv", count=30)

    asked = pd.read_csv(tmp_path / "asked.csv")
    names = asked["image"].str.removeprefix(f"{source.parent}/")
    assert (names[0], asked["tag"][0]) == (spoilt, "red")
    assert asked["reason"][0] == "labelled no, looks wrong"
    assert np.array_equal(mlml.read([source, tmp_path / "asked.csv"]).labels, known, equal_nan=True)

    asked["value"] = [photos.truth.loc[cell] for cell in zip(names, asked["tag"], strict=True)]
    (tmp_path / "elsewhere").mkdir()
    asked.to_csv(answers := tmp_path / "elsewhere/answers.csv", index=False)
    merged = pd.DataFrame(mlml.read([source, answers]).labels, known.index, known.columns)
    assert merged.count().sum() == known.count().sum() + 30
    assert merged.equals(photos.truth.where(merged.notna()))


def test_a_confirmed_label_is_not_asked_about_again(features, tmp_path):
    tagger, data, truth = features
    labels = truth.copy()
    labels[:20] = 1 - labels[:20]
    np.savez(source := tmp_path / "x.npz", features=data.features, labels=labels, tags=data.tags)
    suggest(tagger, source, first := tmp_path / "first.csv")
    asked = pd.read_csv(first)
    asked["value"] = asked["reason"].str.extract("(yes|no),").iloc[:10]
    asked.to_csv(first, index=False)

    suggest(tagger, [source, first], second := tmp_path / "second.csv")
    assert len(asked) > 20
    assert pd.read_csv(second)[["row", "tag"]].equals(
        asked[["row", "tag"]].iloc[10:].reset_index(drop=True)
    )


def test_suggestions_for_features_name_training_rows_and_keep_tags_as_text(tmp_path):
    tagger, data, _ = feature_tagger(["=a", "b"])
    data = replace(data, splits=np.repeat(["test", "train"], [200, 100]))
    suggest(tagger, data, out := tmp_path / "asked.csv", count=40)
    asked = pd.read_csv(out)
    assert asked["row"].min() >= 200
    assert set(asked["tag"]) == {"'=a", "b"}


def test_answers_to_suggestions_find_their_rows_among_several_feature_files(features, tmp_path):
    tagger, data, truth = features
    files = [tmp_path / "a.npz", tmp_path / "b.npz"]
    for file, rows in zip(files, np.split(np.arange(len(data)), 2), strict=True):
        np.savez(file, features=data.features[rows], labels=data.labels[rows], tags=data.tags)
    suggest(tagger, files, answers := tmp_path / "asked.csv", count=30)
    asked = pd.read_csv(answers).query("reason == 'unknown'")
    true = pd.DataFrame(truth, mlml.read(files).ids, data.tags).stack()
    asked["value"] = true[list(zip(asked["row"], asked["tag"], strict=True))].to_numpy()
    asked.to_csv(answers, index=False)
    labels = mlml.read([*files, answers]).labels
    assert np.sum(labels == truth) == np.sum(data.labels == truth) + 30


def test_a_few_noes_among_yeses_do_not_make_complete_say_yes_to_everything(features, tmp_path):
    _, data, truth = features
    labels = np.where(data.labels == 1, data.labels, np.nan)
    labels[:10] = truth[:10]
    data = replace(data, labels=labels)
    tagger = mlml.train(data, mlml.Config(classifier={"kernel": "linear"}))
    complete(tagger, data, out := tmp_path / "completed.csv")
    completed = pd.read_csv(out, index_col="id").to_numpy()
    np.testing.assert_array_equal(completed[:10], truth[:10])
    assert (completed == truth)[np.isnan(labels)].mean() > 0.75


@pytest.mark.parametrize("write", [complete, suggest, mlml.write_report])
def test_more_cells_than_memory_holds_are_refused(write, tmp_path):
    tagger = mlml.Tagger(keras.Sequential([keras.Input([1]), keras.layers.Identity()]), MANY_TAGS)
    ones = np.ones((1_000_000, 1), np.float32)
    data = mlml.LabelledData(np.arange(len(ones)), MANY_TAGS[:1], ones, features=ones)
    with pytest.raises(mlml.InputError, match="at most 20,000 examples at a time"):
        write(tagger, data, tmp_path / "out")


def test_suggest_refuses_a_count_of_zero(features, tmp_path):
    with pytest.raises(mlml.InputError, match="at least 1"):
        suggest(*features[:2], tmp_path / "asked.csv", count=0)
