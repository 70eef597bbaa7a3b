from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import mlml_keras as mlml
from mlml_keras.metrics.exact import average_precision_by_tag
from tests.support.photos import tiny_backbone, write_photos

UNTUNED = mlml.Config(head={"tune": False})


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    table = write_photos(tmp_path_factory.mktemp("photos"), 200)
    return mlml.read(table.reset_index().astype({"image": str}))


@pytest.fixture
def trainer(photos):
    """Knows half of the labels, but none of the last tag."""
    labels = mlml.hide_labels(photos.labels, known_share=0.5, seed=5)
    labels[:, 3] = np.nan
    return mlml.IncrementalTrainer(
        replace(photos, labels=labels), UNTUNED, backbone=tiny_backbone()
    )


def test_an_update_changes_one_tag_and_gives_the_weights_of_a_full_fit(trainer, photos):
    before = trainer.probabilities.copy()
    for rows in np.split(np.arange(80), 2):
        probabilities = trainer.update_tag("Yellow", rows, photos.labels[rows, 3])
    assert_array_equal(trainer.probabilities[:, :3], before[:, :3])
    assert average_precision_by_tag(photos.labels[80:, 3:], probabilities[80:, None])[0] > 0.9

    updated = trainer.to_tagger()
    retrained = mlml.train(trainer.data, UNTUNED, backbone=tiny_backbone())
    assert_allclose(updated.head.stacked_weights, retrained.head.stacked_weights, atol=0.02)
    # The copy of a labelled photo is held out with it.
    assert np.median(np.abs(updated.predict_proba(photos)[80:, 3] - probabilities[80:])) < 1e-5


def test_the_probability_of_a_known_cell_is_held_out(trainer, photos):
    noise = np.float32(np.random.default_rng(7).random(24) < 0.5)
    probabilities = trainer.update_tag("yellow", np.arange(24), noise)[:24]
    in_sample = trainer.to_tagger().predict_proba(photos)[:24, 3]
    assert roc_auc_score(noise, probabilities) < 0.55 < roc_auc_score(noise, in_sample)


def test_withdrawn_labels_leave_no_trace_and_the_callers_labels_do_not_change(photos):
    data = replace(photos, labels=mlml.hide_labels(photos.labels, known_share=0.5, seed=5))
    trainer = mlml.IncrementalTrainer(data, UNTUNED, backbone=tiny_backbone())
    before, rows = trainer.update_tag("red", [], []), np.flatnonzero(np.isnan(data.labels[:, 0]))
    assert not np.allclose(trainer.update_tag("red", rows, np.ones(len(rows))), before, atol=0.1)
    assert np.isnan(data.labels[rows, 0]).all()
    assert_allclose(trainer.update_tag("red", rows, np.full(len(rows), np.nan)), before, atol=1e-5)


@pytest.mark.parametrize(
    ("tag", "rows", "labels", "message"),
    [
        ("pink", [0], [1], "no tag 'pink'"),
        ("red", [200], [1], "from 0 to 199"),
        ("red", [0, 1], [1], "each of the 1 labels"),
        ("red", [0], [2], "Labels must be"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(trainer, tag, rows, labels, message):
    before = trainer.data.labels.copy()
    with pytest.raises(mlml.InputError, match=message):
        trainer.update_tag(tag, rows, labels)
    assert_array_equal(trainer.data.labels, before)
