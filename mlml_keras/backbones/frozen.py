"""The backbone that a config asks for, with an output small enough to cache."""

import logging
import math
from pathlib import Path

import keras

from data_pipelines.errors import InputError
from mlml_keras.backbones.copying import check_loadable, sublayers
from mlml_keras.backbones.parts import joined
from mlml_keras.backbones.pretrained import (
    TEXT_BACKBONE,
    check_has_preprocessing,
    pretrained_backbone,
)
from mlml_keras.backbones.siglip_layers import AttentionPooling
from mlml_keras.layers.positions import SMALLEST_GRID, Size, as_size, has_class_token, patch_grid
from mlml_keras.layers.regions import Regions

logger = logging.getLogger(__name__)

_USUAL_SIZE = 224


def frozen_backbone(
    name: str | keras.Model | list[str | keras.Model] = TEXT_BACKBONE,
    image_size: int | Size = _USUAL_SIZE,
    grid: int = 6,
) -> keras.Model:
    """A frozen backbone whose patches are reduced to about `grid` by `grid`.

    Args:
        name: what `pretrained_backbone` takes, a `.keras` file, or a model itself. Several are
            `joined`. One that has its regions already is returned as it is.
        image_size: a side, or a height and a width; unless the model has its own.
        grid: see `Regions`. A convolutional network's grid is averaged down instead.
    """
    if isinstance(name, list):
        return joined([frozen_backbone(part, image_size, grid) for part in name])
    network = _load(name, image_size) if isinstance(name, str) else name
    check_loadable(network)
    check_has_preprocessing(network)
    if any(isinstance(layer, Regions) for layer in sublayers(network)):
        return network
    shape = getattr(network, "input_shape", (None, None, None, 3))
    if len(shape) != 4 or shape[3] != 3:
        raise InputError(f"The backbone must take `(batch, height, width, 3)`; it takes {shape}.")
    asked = as_size(image_size)
    size = shape[1] or asked[0], shape[2] or asked[1]
    if asked not in (size, as_size(_USUAL_SIZE)):
        logger.info("The backbone takes one size only, %d by %d pixels.", *size)
    images = keras.Input((*size, 3), name="images")
    features = network(images)
    if len(features.shape) == 3 and (patches := _grid_after_class_token(features.shape[1], size)):
        matches_texts = any(isinstance(layer, AttentionPooling) for layer in sublayers(network))
        side = min(grid, math.isqrt(features.shape[1]))
        features = Regions(side, blend=not matches_texts, patch_grid=patches)(features)
    elif len(features.shape) == 4:
        window = [max(side // grid, 1) for side in features.shape[1:3]]
        features = keras.layers.AveragePooling2D(window, padding="same")(features)
    backbone = keras.Model(images, features, name="backbone")
    backbone.trainable = False
    return backbone


def one_vector(backbone: keras.Model) -> keras.Model:
    """`backbone`, giving only the vector for the whole image that `MLMLHead` would use."""
    features = backbone.output
    if len(features.shape) == 3 and has_class_token(features.shape[1]):
        return keras.Model(backbone.input, features[:, 0])
    positions = tuple(range(1, len(features.shape) - 1))
    return (
        keras.Model(backbone.input, keras.ops.mean(features, positions)) if positions else backbone
    )


def _grid_after_class_token(tokens: int, size: Size) -> Size | None:
    if tokens > SMALLEST_GRID**2 and (grid := patch_grid(tokens - 1, size)):
        return grid
    return as_size(math.isqrt(tokens)) if has_class_token(tokens) else None


def _load(name: str, image_size: int | Size) -> keras.Model:
    if Path(name).suffix != ".keras":
        return pretrained_backbone(name, image_size=image_size)
    try:
        return keras.saving.load_model(name, compile=False, safe_mode=True)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"Cannot load the backbone {name}: {error}") from error
