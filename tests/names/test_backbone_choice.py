from dataclasses import replace

import pytest

import mlml_keras as mlml
from mlml_keras.backbones.pretrained import DEFAULT_BACKBONE, TEXT_BACKBONE, origins
from tests.support.reading_backbone import toy_tokens, use_toys

ALL, RED, GREEN_AND_BLUE = (0, 1, 2), (0,), (1, 2)
BEST = {"preset": "best", "detail": 1, "end_to_end": {"epochs": 0}, "head": {"tune": False}}


def train_with(monkeypatch, data, first_sees, second_sees, **settings):
    """Return the tagger's backbones, its record, and the names of all that were loaded."""
    sees, loaded = {TEXT_BACKBONE: first_sees, DEFAULT_BACKBONE: second_sees}, []

    def load(name, **size):
        loaded.append(name)
        return toy_tokens(name, **size, channels=sees[name])

    use_toys(monkeypatch, load)
    previous_model = settings.pop("previous_model", None)
    tagger = mlml.train(data, mlml.Config(**settings), previous_model=previous_model)
    return [origin.name for origin in origins(tagger.backbone)], tagger, loaded


@pytest.mark.parametrize(
    ("first_sees", "second_sees", "settings", "expected"),
    [
        (ALL, RED, {}, [TEXT_BACKBONE]),
        (RED, ALL, {}, [DEFAULT_BACKBONE]),
        (ALL, ALL, {"head": {"names": False}}, [DEFAULT_BACKBONE]),
        (RED, GREEN_AND_BLUE, {}, [DEFAULT_BACKBONE]),
        (RED, GREEN_AND_BLUE, BEST, [TEXT_BACKBONE, DEFAULT_BACKBONE]),
        (ALL, RED, {"backbone": DEFAULT_BACKBONE}, [DEFAULT_BACKBONE]),
    ],
)
def test_with_meaningless_names_a_slower_backbone_must_clearly_win(
    photos, monkeypatch, first_sees, second_sees, settings, expected
):
    data = replace(photos[0], tags=tuple("abcd"))
    chosen, tagger, _ = train_with(monkeypatch, data, first_sees, second_sees, **settings)
    assert chosen == expected
    recorded = None if "backbone" in settings else " and ".join(expected)
    assert tagger.record.get("backbone") == recorded


def test_names_that_the_labels_support_keep_their_backbone_with_no_comparison(photos, monkeypatch):
    chosen, _, loaded = train_with(monkeypatch, photos[0], ALL, ALL)
    assert chosen == loaded == [TEXT_BACKBONE]


def test_a_retrain_reuses_the_recorded_choice_for_the_same_tags(photos, monkeypatch, tmp_path):
    data = replace(photos[0], tags=tuple("abcd"))
    train_with(monkeypatch, data, RED, ALL)[1].save(tmp_path / "model")
    previous = {"previous_model": tmp_path / "model"}
    _, tagger, loaded = train_with(monkeypatch, data, ALL, RED, **previous)
    assert loaded == [DEFAULT_BACKBONE]
    assert tagger.record["backbone"] == DEFAULT_BACKBONE
    assert train_with(monkeypatch, photos[0], ALL, RED, **previous)[0] == [TEXT_BACKBONE]
