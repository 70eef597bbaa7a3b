"""The yes and no of a tag with a name, whatever its labels and whatever the other tags."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlml_keras as mlml
from mlml_keras.metrics.exact import f1_by_tag
from tests.support.features import picked
from tests.support.photos import SIZE

pytestmark = pytest.mark.usefixtures("toys")

BACKBONE = {"name": "google/siglip2-base-patch16-224", "image_size": SIZE, "grid": 4}
CONFIG = mlml.Config(backbone=BACKBONE)


def relabel(data, **columns):
    labels = np.float32(np.column_stack(list(columns.values())))
    return replace(data, tags=tuple(columns), labels=labels)


def decide(tagger, data, tag):
    return tagger.predict_proba(data)[:, tagger.tags.index(tag)] >= tagger.thresholds[tag]


def keep_mostly_red(data, other_count):
    is_red = data.labels[:, 0] == 1
    return data.take(is_red | (np.cumsum(~is_red) <= other_count))


def test_a_tags_prior_does_not_depend_on_the_other_names(photos):
    unlabelled = mlml.read_inputs(photos[0].images)
    alone, among = (
        mlml.train(unlabelled, CONFIG, tags=tags)
        for tags in (["red"], ["red", "dark red", "bright red", "rouge", "pale red"])
    )
    assert_allclose(
        among.predict_proba(photos[1])[:, 0], alone.predict_proba(photos[1])[:, 0], atol=1e-4
    )
    assert among.thresholds["red"] == pytest.approx(alone.thresholds["red"], abs=1e-4)


@pytest.mark.parametrize("uses_names", [True, False])
@pytest.mark.parametrize("negative_count", [0, 1])
def test_a_tag_that_every_photo_has_is_predicted(photos, uses_names, negative_count):
    everywhere = np.arange(len(photos[0])) >= negative_count
    data = relabel(photos[0], red=photos[0].labels[:, 0], photo=everywhere)
    tagger = mlml.train(data, mlml.Config(backbone=BACKBONE, head={"names": uses_names}))
    assert decide(tagger, photos[1], "photo").mean() > 0.97
    assert tagger.predict_proba(photos[1])[:, 1].min() > 0.8


def test_a_common_tag_gets_the_same_answers_by_every_route(photos):
    train, test = keep_mostly_red(photos[0], 8), keep_mostly_red(photos[1], 4)
    red = np.where(np.arange(len(train)) >= len(train) - 18, train.labels[:, 0], np.nan)
    red[np.flatnonzero(train.labels[:, 0] == 0)[:2]] = 0
    others = dict(zip(train.tags[1:], picked(train.labels[:, 1:], 10, 0).T, strict=True))
    by_name = mlml.train(relabel(train, red=red * np.nan), CONFIG)
    taggers = [
        mlml.train(relabel(train, red=red), CONFIG),
        mlml.train(relabel(train, red=red, **others), CONFIG),
        mlml.finetune(by_name, relabel(train, red=red)),
    ]
    f1 = [f1_by_tag(test.labels[:, :1], decide(t, test, "red")[:, None])[0] for t in taggers]
    assert min(f1) > 0.9
    assert np.ptp(f1) < 0.05


@pytest.mark.parametrize("other_count", [0, 200], ids=["universal", "rare"])
@pytest.mark.parametrize("positive_count", [1, 5, 20])
def test_correct_positives_never_lower_recall(photos, other_count, positive_count):
    train, test = keep_mostly_red(photos[0], other_count), keep_mostly_red(photos[1], 0)
    labels = picked(train.labels[:, :1], positive_count, 0)[:, 0]
    before, after = (
        decide(mlml.train(relabel(train, red=column), CONFIG), test, "red").mean()
        for column in (labels * np.nan, labels)
    )
    assert after >= before > 0.5


def test_finetuning_a_name_on_photos_that_all_have_it_changes_nothing(photos):
    by_name = mlml.train(mlml.read_inputs(photos[0].images), CONFIG, tags=["red"])
    red = keep_mostly_red(photos[0], 0)
    tuned = mlml.finetune(by_name, relabel(red, red=red.labels[:, 0]))
    assert_allclose(tuned.predict_proba(photos[1]), by_name.predict_proba(photos[1]), atol=1e-6)


@pytest.mark.parametrize("name", ["no red", "Not_red", "square without red", "non-red"])
def test_a_negated_name_with_no_positive_is_refused(photos, name):
    unlabelled = mlml.read_inputs(photos[0].images)
    with pytest.raises(mlml.InputError, match=r"Train 'red' and take its complement.*descriptions"):
        mlml.train(unlabelled, CONFIG, tags=["blue", name])
    with pytest.raises(mlml.InputError, match="ignores negation"):
        mlml.tagger_from_names(mlml.frozen_backbone(image_size=SIZE, grid=4), [name])
    literal = mlml.Config(backbone=BACKBONE, descriptions={name: "a sign in red"})
    assert mlml.train(unlabelled, literal, tags=[name]).tags == (name,)


def test_a_negated_name_learns_from_its_labels_alone(photos):
    data = relabel(photos[0], **{"no red": 1 - photos[0].labels[:, 0]})
    tagger = mlml.train(data, CONFIG)
    nameless = mlml.train(data, mlml.Config(backbone=BACKBONE, head={"names": False}))
    assert not tagger.record["by_tag"]["no red"]["name_kept"]
    assert_allclose(tagger.predict_proba(photos[1]), nameless.predict_proba(photos[1]), atol=1e-5)


def test_the_run_ends_with_a_table_of_the_tags(photos, caplog):
    caplog.set_level("INFO")
    red, green, *_ = photos[0].labels.T
    noise = picked(np.float32(np.random.default_rng(7).random((200, 1)) < 0.06), 3, 3)[:, 0]
    data = relabel(photos[0], red=red, green=green * np.nan, t17=noise)
    tagger = mlml.train(data, CONFIG)

    rows = {line.split()[0]: line.split()[1:] for line in caplog.messages[-3:]}
    counts = {tag: str(decide(tagger, data, tag).sum()) for tag in data.tags}
    assert rows["red"][:4] == [f"{red.sum():.0f}", f"{200 - red.sum():.0f}", counts["red"], "yes"]
    assert float(rows["red"][4]) > 0.9
    assert rows["green"] == ["0", "0", counts["green"], "yes", "unchecked"]
    assert rows["t17"][-1] == "unusable"
    assert "no better than chance: 't17'" in caplog.text
