import io

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mlml_keras as mlml
from data_pipelines.images.decoding import decode_file
from data_pipelines.images.in_memory import image_sources
from data_pipelines.views import Views
from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.engines.interface import Problem
from mlml_keras.objective.class_graph import cooccurrence_similarity
from mlml_keras.objective.definition import Objective
from mlml_keras.report.heat_maps import heat_map_of_file
from mlml_keras.training import head
from tests.support.photos import SIZE, write_photos

QUICK = {"head": {"folds": 2, "tune": False, "self_training_rounds": 0}}


def encoded(pixels, kind="png", **options):
    Image.fromarray(np.uint8(pixels)).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def by_pixel():
    """Like a real backbone, it knows an object wherever that lies."""
    random = keras.initializers.RandomNormal(stddev=0.7, seed=0)
    colours = keras.layers.Conv2D(32, 1, activation="relu", kernel_initializer=random)
    scaled = keras.layers.Rescaling(1 / 128, -1)
    return keras.Sequential([keras.Input((SIZE, SIZE, 3)), scaled, colours])


def panoramas(table, seed=0):
    """Each photo, somewhere on a grey strip six times as long."""
    strips = np.full((len(table), SIZE, 6 * SIZE, 3), 100, np.uint8)
    lefts = np.random.default_rng(seed).integers(5 * SIZE, size=len(table))
    for strip, left, path in zip(strips, lefts, table.index, strict=True):
        strip[:, left : left + SIZE] = Image.open(path)
    return list(strips)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), 200)


@pytest.fixture(scope="module")
def tagger(table):
    data = mlml.LabelledData(np.arange(200), tuple(table), table.to_numpy(), images=table.index)
    return mlml.train(data, mlml.Config(**QUICK), backbone=by_pixel())


@pytest.mark.parametrize(
    ("shape", "detail", "views"),
    [
        ((20, 44), 1, 1),
        ((20, 120), 0, 1),
        ((20, 120), 1, 7),
        ((60, 20), 1, 4),
        ((20, 30), 2, 5),
        ((20, 60), 2, 13),
        ((2, 4000), 1, 13),
    ],
)
def test_the_number_of_views_follows_the_shape_and_the_detail(shape, detail, views):
    assert decode_file(encoded(np.zeros((*shape, 3))), (10, 10), detail).shape == (views, 10, 10, 3)


def test_tiles_overlap_by_a_fifth_and_lie_upright():
    upright = np.random.default_rng(0).integers(256, size=(10, 26, 3))
    (exif := Image.Exif())[0x0112] = 6
    views = decode_file(encoded(np.rot90(upright), exif=exif), (10, 10), 1)
    assert_array_equal(views[1:], [upright[:, left : left + 10] for left in (0, 8, 16)])


def test_a_batch_has_one_shape_and_keeps_every_whole_photo():
    counts = np.array([1, 7, 1, 1, 7, 1, 1, 1, 1, 1, 1, 1])
    views = Views(np.arange(counts.sum()), counts)
    for examples in np.array([[0, 2], [1, 3], [4, 1]]):
        rows, owners = views.batch(examples)
        assert len(rows) == 10
        assert_array_equal(views.owners[rows], examples[owners])
        assert set(views.starts[examples]) <= set(rows)
    assert set(views.batch(np.array([1, 3]))[0]) == set(views[np.array([1, 3])].rows)


def test_the_gradient_through_the_highest_view_matches_finite_differences():
    rng = np.random.default_rng(0)
    counts, labels = rng.integers(1, 4, 30), np.float64(rng.random((30, 2)) < 0.4)
    engine = FullBatchEngine(Views(rng.normal(size=(counts.sum(), 5)), counts))
    graph, everything = cooccurrence_similarity(labels), np.ones((30, 1), bool)
    objective = engine.objective(Problem(Objective(ridge=0.1), labels, graph, everything))
    weights, step = rng.normal(size=(2, 6, 1, 2))
    ahead, behind = (objective.smooth_part(weights + h * step)[0].sum() for h in (1e-6, -1e-6))
    slope = np.vdot(objective.smooth_part(weights)[1], step)
    assert (ahead - behind) / 2e-6 == pytest.approx(slope, rel=1e-4)


def test_objects_in_panoramas_are_found_only_with_tiles(tagger, table):
    def recall(model, photos):
        found = model.predict_proba(photos) >= model.calibration.thresholds
        assert found[table.to_numpy() == 0].mean() < 0.1
        return found[table.to_numpy() == 1].mean()

    stretching = mlml.Tagger(tagger.backbone, tagger.tags, head=tagger.head)
    stretching.calibration.assign(tagger.calibration.table.numpy())
    assert recall(tagger, panoramas(table)) > 0.9 * recall(tagger, list(table.index)) > 0.8
    assert recall(stretching, panoramas(table)) < 0.5


@pytest.mark.parametrize("streamed", [False, True])
def test_training_on_panoramas_gives_calibrated_answers(table, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(head, "MOST_FLOATS_IN_MEMORY", 0)
        monkeypatch.setattr("mlml_keras.engines.minibatch.engine._STEPS_A_SOLVE", 0)
    labels, photos = table.to_numpy(), [*table.index[:50], *panoramas(table[50:])]
    data = mlml.LabelledData(np.arange(200), tuple(table), labels, images=image_sources(photos))
    model = mlml.train(data, mlml.Config(**QUICK), backbone=by_pixel())
    assert model.record["streamed"] == streamed
    probabilities = model.predict_proba(panoramas(table, seed=1))
    assert np.mean((probabilities >= model.calibration.thresholds) == labels) > 0.9
    assert probabilities.mean() == pytest.approx(labels.mean(), abs=0.05)


def test_files_arrays_a_reloaded_model_and_its_export_agree(tagger, table, tmp_path):
    arrays = [*panoramas(table[:2]), np.asarray(Image.open(table.index[2]))]
    files, expected = list(map(encoded, arrays)), tagger.predict_proba(arrays)
    tagger.save(tmp_path / "model")
    for _ in ("computed", "cached"):
        assert_allclose(mlml.load(tmp_path / "model").predict_proba(files), expected, atol=1e-5)
    served = tf.saved_model.load(str(tagger.export(tmp_path / "export"))).signatures
    scores = served["serving_default"](image_bytes=tf.constant(files))["probabilities"]
    assert_allclose(scores, expected, atol=1e-5)
    assert len(served["embedding"](image_bytes=tf.constant(files))["embedding"]) == 3


@pytest.mark.parametrize("turns", [0, 1])
def test_heat_lies_on_the_object_in_a_panorama(tagger, turns):
    pixels = np.full((SIZE, 6 * SIZE, 3), 100)
    pixels[4:8, 70:75] = 255, 0, 0
    heat = heat_map_of_file(tagger, encoded(np.rot90(pixels, turns)), tagger.tags.index("red"))
    heat = np.rot90(heat, -turns)
    peak = np.divide(np.unravel_index(heat.argmax(), heat.shape), heat.shape) * pixels.shape[:2]
    assert_allclose(peak, (6, 72), atol=4)


def test_regions_start_from_the_cells_of_a_grid_that_is_not_square():
    images = keras.Input((8, 16, 3))
    patches = keras.layers.Reshape((-1, 3))(keras.layers.AveragePooling2D(2)(images))
    tokens = keras.Model(images, keras.ops.concatenate([patches[:, :1], patches], axis=1))
    pixels = np.tile(np.float32([0, 255, 0]), (1, 8, 16, 1))
    pixels[0, 2:4, 12:] = 255, 0, 0
    regions = np.asarray(mlml.frozen_backbone(tokens, (8, 16), grid=4)(pixels))[0, 1:]
    assert np.flatnonzero(regions[:, 0] > 0.99).tolist() == [7]
