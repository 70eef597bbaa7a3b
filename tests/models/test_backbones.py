import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlml_keras as mlml
from mlml_keras.backbones.compiled import CompiledBackbone
from mlml_keras.backbones.position_grids import resampled
from mlml_keras.backbones.pretrained import origins
from mlml_keras.layers.regions import Regions

ROWS, COLUMNS = np.mgrid[:140, :140]
WAVES = np.float32(127.5 + 127.5 * np.sin(np.dstack([ROWS / 9, COLUMNS / 5, ROWS * COLUMNS / 400])))


@pytest.fixture(scope="module")
def dinov2():
    return mlml.pretrained_backbone(image_size=140)


def test_dinov2_gives_the_original_models_outputs(dinov2):
    # The class token and the first and last patch, from the PyTorch model in Transformers.
    original = [
        [-2.3526, 2.0647, 1.2063, 0.0520],
        [-1.5416, -1.8669, -1.2050, -0.0468],
        [-1.4454, 2.4734, 0.0090, -1.4071],
    ]
    assert_allclose(np.asarray(dinov2(WAVES[None]))[0, [0, 1, -1], :4], original, atol=1e-3)


def test_fast_paths_agree_with_float32(dinov2, caplog):
    exact = np.asarray(dinov2(WAVES[None]))
    assert_allclose(CompiledBackbone(dinov2)(WAVES[None]), exact, atol=1e-3)
    halved = CompiledBackbone(dinov2, "bfloat16")(WAVES[None])
    assert np.linalg.norm(halved - exact) < 0.1 * np.linalg.norm(exact)
    assert "using float32" not in caplog.text


def test_origin_and_fine_tuned_position_embeddings_survive_saving(dinov2, tmp_path):
    tagger = mlml.Tagger(dinov2, ["tag"]).with_tags(["tag"])
    weights = {weight.name: weight for weight in tagger.weights}
    positions = weights["interpolated_position_embeddings"]
    # keras-hub's own test for a change overlooks one that adds.
    positions.assign_add(np.random.default_rng(0).random(positions.shape, np.float32) / 50)
    tagger.save(tmp_path)
    loaded = mlml.load(tmp_path).backbone
    assert_array_equal(loaded(WAVES[None]), tagger.backbone(WAVES[None]))
    assert origins(loaded) == [
        ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
    ]


def test_half_precision_that_gives_garbage_is_dropped(monkeypatch, caplog):
    monkeypatch.setattr("mlml_keras.backbones.compiled.cpu_has", "bf16".__eq__)
    tokens = keras.Input((4, 8))
    attended = keras.layers.MultiHeadAttention(1, 8)(tokens, tokens)
    # bfloat16 has too few digits to get a small number back out of a large one.
    fragile = keras.layers.Rescaling(1, -4096)(keras.layers.Rescaling(1, 4096)(attended + tokens))
    backbone = keras.Model(tokens, keras.layers.LayerNormalization()(fragile))
    inputs = np.random.default_rng(0).normal(size=(2, 4, 8)).astype(np.float32)

    assert_allclose(CompiledBackbone(backbone, "bfloat16")(inputs), backbone(inputs), atol=0.01)
    assert "using float32" in caplog.text


def test_a_later_row_that_overflows_half_precision_is_redone_in_float32(monkeypatch, caplog):
    monkeypatch.setattr("mlml_keras.backbones.compiled.cpu_has", "bf16".__eq__)
    tokens = keras.Input((4, 8))
    attended = keras.layers.MultiHeadAttention(1, 8)(tokens, tokens)
    # bfloat16 rounds 256.5 to 256, which leaves the logarithm of zero.
    distance = keras.ops.abs(keras.layers.Rescaling(1, -256)(tokens))
    backbone = keras.Model(tokens, keras.layers.Add()([keras.ops.log(distance), attended]))
    inputs = np.zeros((10, 4, 8), np.float32)
    inputs[9] = 256.5

    features = CompiledBackbone(backbone, "bfloat16")(inputs)
    assert_allclose(features[9], backbone(inputs)[9], rtol=1e-4, atol=1e-3)
    assert "using float32" not in caplog.text


def test_a_size_of_too_few_patches_is_refused():
    with pytest.raises(mlml.InputError, match="each side must be at least 56"):
        mlml.pretrained_backbone(image_size=40)
    with pytest.raises(mlml.InputError, match="takes squares only"):
        mlml.pretrained_backbone(image_size=(224, 448))


def test_a_size_need_not_be_square_nor_suit_the_patches():
    backbone = mlml.frozen_backbone(image_size=(60, 125), grid=4)
    assert (backbone.input_shape, backbone.output_shape) == ((None, 60, 125, 3), (None, 17, 768))
    assert tuple(backbone.layers[-1].patch_grid) == (4, 8)
    pixels = np.random.default_rng(0).uniform(0, 255, (1, 60, 125, 3)).astype(np.float32)
    assert_allclose(np.linalg.norm(backbone(pixels), axis=2), 1, atol=1e-5)


def test_position_embeddings_are_resampled_row_by_row():
    rows, columns = np.float32(np.indices((4, 4)))
    grid = resampled(np.stack([rows.ravel(), columns.ravel()], axis=1), (4, 8)).reshape(4, 8, 2)
    assert_allclose(grid[..., 0], np.indices((4, 8))[0], atol=1e-5)
    assert (np.diff(grid[..., 1]) > 0).all()


def test_a_backbone_of_one_size_says_so(caplog):
    caplog.set_level("INFO")
    fixed = keras.Sequential([keras.Input((16, 24, 3)), keras.layers.Conv2D(2, 4, 4)])
    assert mlml.frozen_backbone(fixed, 140).input_shape == (None, 16, 24, 3)
    assert "takes one size only, 16 by 24 pixels" in caplog.text


def test_a_region_keeps_a_small_object_that_a_grid_would_blend_away():
    tokens = np.tile(np.float32([1, 0, 0]), (1, 1 + 16 * 16, 1))
    tokens[0, [1, 2, 17, 18]] = [0, 5, 0]  # A quarter of the grid's first cell.
    regions = np.asarray(Regions(4)(tokens))
    assert regions.shape == (1, 17, 3)
    assert regions[0, 1:, 1].max() > 0.99
