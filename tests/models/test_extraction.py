from dataclasses import replace

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mlml_keras as mlml
from data_pipelines.cache import writable_folder
from mlml_keras.backbones.compiled import CompiledBackbone
from mlml_keras.backbones.copying import copy_of
from mlml_keras.backbones.extraction import feature_blocks
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.frozen import frozen_backbone
from mlml_keras.backbones.parts import joined
from tests.support.photos import tiny_backbone, write_photos


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("MLML_CACHE_DIR", str(tmp_path / "cache"))
    write_photos(tmp_path, 5).to_csv(tmp_path / "labels.csv")
    return mlml.read([tmp_path / "labels.csv"])


def features(backbone, data, cached=True):
    blocks = feature_blocks(Extractor(backbone), data, cached=cached)
    return np.concatenate([block.features.rows for block in blocks])


def test_a_second_run_reads_the_cache_even_for_renamed_files(data, monkeypatch):
    first = features(tiny_backbone(), data)
    data.images[0].rename(renamed := data.images[0].with_name("renamed.png"))
    data = replace(data, images=[renamed, *data.images[1:]])
    monkeypatch.delattr(CompiledBackbone, "__call__")
    assert_allclose(features(tiny_backbone(), data), first)


def test_an_edited_image_is_not_stale(data):
    before = features(tiny_backbone(), data)
    data.images[0].write_bytes(data.images[1].read_bytes())
    assert_allclose(features(tiny_backbone(), data)[0], before[1])


def test_other_weights_or_other_code_are_not_stale(data):
    features(tiny_backbone(), data)
    for backbone in (
        tiny_backbone(seed=1),
        keras.Sequential([tiny_backbone(), keras.layers.ReLU(1)]),
    ):
        assert_allclose(features(backbone, data), features(backbone, data, cached=False))


def test_prediction_reads_what_training_cached(data, monkeypatch):
    features(tiny_backbone(), data)
    monkeypatch.delattr(CompiledBackbone, "__call__")
    assert np.isfinite(mlml.Tagger(tiny_backbone(), data.tags).predict_proba(data)).all()


def test_a_joined_backbone_runs_each_part_only_on_the_photos_that_it_has_not_seen(
    data, monkeypatch
):
    parts = [frozen_backbone(tiny_backbone(seed, 8 + seed), 16, 4) for seed in (0, 1)]
    expected = np.concatenate([features(part, data, cached=False) for part in parts], axis=-1)
    features(parts[0], data.take(np.arange(4)))
    features(parts[1], data.take(np.arange(2, 5)))
    runs, run = [], CompiledBackbone.__call__
    monkeypatch.setattr(CompiledBackbone, "__call__", lambda c, x: runs.append(len(x)) or run(c, x))

    both = copy_of(frozen_backbone([tiny_backbone(0, 8), tiny_backbone(1, 9)], 16, 4))
    assert_array_equal(features(both, data), expected)
    assert_array_equal(features(parts[1], data), expected[..., 8:])
    assert runs == [1, 2]


def test_branches_of_one_trunk_are_not_run_as_parts():
    trunk = tiny_backbone()
    pooled = [
        keras.layers.MaxPool2D()(trunk.outputs[0]),
        keras.layers.AvgPool2D(2)(trunk.outputs[0]),
    ]
    extractor = Extractor(keras.Model(trunk.inputs[0], keras.layers.Concatenate()(pooled)))
    assert extractor.parts == [extractor]


def test_backbones_with_different_positions_cannot_be_joined():
    with pytest.raises(mlml.InputError, match="same positions"):
        joined([frozen_backbone(tiny_backbone(), 16, grid) for grid in (2, 4)])


def test_a_kept_graph_follows_new_weights(data):
    tagger = mlml.Tagger(tiny_backbone(), data.tags)
    next(feature_blocks(tagger.extractor, data))
    tagger.backbone.set_weights(tiny_backbone(seed=1).get_weights())
    expected = features(tiny_backbone(seed=1), data)
    assert_allclose(next(feature_blocks(tagger.extractor, data)).features.rows, expected, atol=1e-5)


def test_a_cache_that_cannot_be_written_changes_nothing(data, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert_array_equal(features(tiny_backbone(), data), features(tiny_backbone(), data, False))
    assert writable_folder().is_dir()


def test_non_finite_output_in_a_later_batch_is_named_and_never_cached(data, tmp_path):
    Image.new("RGB", (16, 16)).save(black := tmp_path / "black.png")
    data = data.take(np.arange(40) % 5)
    data = replace(data, images=[*data.images[:-1], black], ids=np.array([*data.ids[:-1], "black"]))
    pixels = keras.Input((16, 16, 3))
    extractor = Extractor(keras.Model(pixels, keras.ops.log(keras.ops.mean(pixels, (1, 2)))))

    (block,) = feature_blocks(extractor, data, cached=True)

    assert list(block.problems) == [39]
    assert "NaN or infinity for the example black" in str(block.problems[39])
    assert np.isnan(block.features.rows).all(axis=1).tolist() == [False] * 39 + [True]
    entries = [np.load(path) for path in (tmp_path / "cache").rglob("*.npy")]
    assert len(entries) > 5
    assert all(np.isfinite(entry).all() for entry in entries)
