"""Where in an image the head saw each tag."""

import keras
import numpy as np
from PIL import Image

from data_pipelines.images.decoding import decode_file, decode_image, resize
from data_pipelines.images.tiling import canvas_size, tile_stride
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.layers.positions import patch_grid, split_positions
from mlml_keras.layers.regions import Regions
from mlml_keras.models.tagger import Tagger

_PIXELS_A_PATCH = 5  # So that tiles overlap by whole pixels.
# As RGBA. Cold places are dimmed, so that hot ones stand out on a photo of any colour.
_COLD, _HOT = np.array([[0, 0, 48, 130], [255, 110, 0, 130]])


def heat_map_of_file(tagger: Tagger, encoded: bytes, tag: int) -> np.ndarray | None:
    """A tag's heat over what `read_image` returns. Face and feature models have none.

    Where there are tiles, each view counts by its odds against those of the highest.
    """
    if tagger.input_kind != "images":
        return None
    views = decode_file(encoded, tagger.extractor.image_size, tagger.detail).numpy()
    if (maps := heat_maps(tagger, views)) is None or len(views) == 1:
        return None if maps is None else maps[0, :, :, tag]
    logits = np.asarray(tagger.head(tagger.extractor.exact(views)))[:, tag]
    whole, *tiles = maps[..., tag] * np.exp(logits - logits.max())[:, None, None]
    stretch = np.divide(decode_image(encoded).shape[:2], tagger.extractor.image_size)
    grid = np.where(np.arange(2) == stretch.argmax(), len(tiles) // tagger.detail, tagger.detail)
    return _laid_together(whole, tiles, grid.astype(np.int32))


def _laid_together(whole: np.ndarray, tiles: list[np.ndarray], grid: np.ndarray) -> np.ndarray:
    size = np.array(whole.shape, np.int32) * _PIXELS_A_PATCH
    canvas = resize(whole[..., None], canvas_size(grid, size)).numpy()[..., 0]
    for place, tile in zip(np.ndindex(*grid), tiles, strict=True):
        top, left = place * tile_stride(size).numpy()
        covered = canvas[top : top + size[0], left : left + size[1]]
        np.maximum(covered, resize(tile[..., None], size)[..., 0], out=covered)
    return canvas / canvas.max()


def overlay(heat: np.ndarray) -> Image.Image:
    """One map, as one translucent pixel a patch; the browser stretches it over the photo."""
    return Image.fromarray(np.rint(_COLD + heat[..., None] * (_HOT - _COLD)).astype(np.uint8))


def heat_maps(tagger: Tagger, pixels: np.ndarray) -> np.ndarray | None:
    """Each position's weight in the head's pooling, from 0 up to 1 at each map's peak.

    Args:
        tagger: an image model.
        pixels: a batch of its input.

    Returns:
        `(batch, height, width, tags)`, or None if the backbone gives no grid of patches.
    """
    if len(tagger.feature_shape) < 2:
        return None
    parts = tagger.extractor.parts
    if all(isinstance(_last_layer(part), Regions) for part in parts):
        scores = _through_regions(tagger, parts, pixels)
    else:
        scores = _position_scores(tagger, tagger.extractor.exact(pixels))
    grid = tagger.feature_shape[:-1]
    if len(grid) == 1 and not (grid := patch_grid(scores.shape[1], pixels.shape[1:3]) or ()):
        return None
    weights = np.exp(tagger.head.sharpness * (scores - scores.max(axis=1, keepdims=True)))
    return weights.reshape(len(pixels), *grid, -1)


def _last_layer(part: Extractor) -> keras.Layer:
    return getattr(part.backbone, "layers", [part.backbone])[-1]


def _through_regions(tagger: Tagger, parts: list[Extractor], pixels: np.ndarray) -> np.ndarray:
    """A region has no position, so each patch takes the score of the most similar region.

    Of joined backbones, the first one's patches are used.
    """
    first, *others = parts
    layer = _last_layer(first)
    tokens = Extractor(keras.Model(first.backbone.inputs[0], layer.input)).exact(pixels)
    regions = np.asarray(layer(tokens))
    features = np.concatenate([regions, *(part.exact(pixels) for part in others)], axis=-1)
    likeness = np.asarray(tokens[:, 1:]) @ _positions(regions).transpose(0, 2, 1)
    nearest = likeness.argmax(axis=2, keepdims=True)
    return np.take_along_axis(_position_scores(tagger, features), nearest, axis=1)


def _position_scores(tagger: Tagger, features: np.ndarray) -> np.ndarray:
    return _positions(features) @ tagger.head.patch_kernel.numpy()


def _positions(features: np.ndarray) -> np.ndarray:
    return np.asarray(split_positions(features)[1])
