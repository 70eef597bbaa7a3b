"""Models stored by earlier releases must load, and give the scores stored beside them.

Never rewrite these files. When the format changes, add new ones.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlml_keras as mlml
from mlml_keras.labelling.opinions import gather_opinions

HERE = Path(__file__).parent


STORED = [
    *(f"format_1/{kind}" for kind in ("images", "features", "ranker", "faces", "faces_paper")),
    *(f"format_2/{kind}" for kind in ("siglip", "joined", "features", "ranker")),
    "format_3/images",
]


@pytest.mark.parametrize("name", STORED)
def test_a_stored_model_gives_its_stored_scores(name):
    folder = HERE / name
    tagger = mlml.load(folder)
    with np.load(folder / "scores.npz") as archive:
        stored = dict(archive)
    inputs = {name: np.float32(stored[name]) for name in ("face", "landmarks") if name in stored}

    scores = tagger.infer(inputs or np.float32(stored["inputs"]))

    assert tagger.tags == ("AU1", "AU12", "chïen")
    assert np.ptp(stored["probabilities"], axis=0).max() > 0.01
    assert_allclose(scores["probabilities"], stored["probabilities"], atol=1e-4)
    assert_array_equal(scores["predicted"], stored["predicted"])


def test_a_stored_model_keeps_its_held_out_logits():
    with np.load(HERE / "format_3/images/scores.npz") as stored:
        is_trained, logits = mlml.load(HERE / "format_3/images").held_out.look_up(stored["digests"])
        assert 0.3 < is_trained.mean() < 0.7
        assert_array_equal(logits, stored["held_out_logits"])


@pytest.mark.parametrize("name", ["format_1/features", "format_2/features"])
def test_labels_of_a_model_with_no_held_out_logits_are_scored_by_a_refit(name):
    tagger, rng = mlml.load(HERE / name), np.random.default_rng(0)
    features = rng.standard_normal((400, tagger.backbone_input.shape[1]), np.float32)
    labels = np.float32(features[:, :3] > 0)
    data = mlml.LabelledData(np.arange(400), tagger.tags, labels, features=features)
    assert tagger.held_out is None
    assert np.mean((gather_opinions(tagger, data).probabilities > 0.5) == labels) > 0.85
