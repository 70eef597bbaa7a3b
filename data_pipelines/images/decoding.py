"""The one image decoder of training, prediction and serving, in plain TensorFlow ops.

It takes JPEG, PNG, WebP and GIF, and gives what a viewer shows: upright by the EXIF orientation,
transparency laid on white, the first frame of an animation. Colour profiles are not applied.
Any other format, a cut-off file or one of over `MAX_PIXELS` raises `InvalidArgumentError`.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from data_pipelines.images import exif, formats, tiling
from data_pipelines.images.byte_ops import checked, holds

# A JPEG is decoded at a reduced scale only if that leaves this much for the resize to smooth.
_RESIZE_MARGIN = 1.5
_FULL_SCALE = 2**16  # No JPEG has a side this long.
_JPEG_START = b"\xff\xd8\xff"

_ENCODED = tf.TensorSpec([], tf.string)
_REQUEST = [_ENCODED, tf.TensorSpec([2], tf.int32), tf.TensorSpec([], tf.int32)]


@tf.function(input_signature=[_ENCODED], autograph=False)
def decode_image(encoded: tf.Tensor) -> tf.Tensor:
    """Decode one image to upright uint8 RGB, `(height, width, 3)`."""
    pixels, exif_block = _decode_any(encoded, _FULL_SCALE)
    return exif.turn_upright(pixels, exif.read_orientation(exif_block))


def decode_and_resize(encoded: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """Decode one image and stretch it to `size`: upright float32 RGB in 0-255, `(*size, 3)`."""
    return decode_views(encoded, size, 0)[0]


def decode_views(encoded: tf.Tensor, size: tuple[int, int], detail: int) -> tf.Tensor:
    """`decode_and_resize`, followed by any tiles: `(views, *size, 3)`."""
    return tf.ensure_shape(_any_views(encoded, size, detail), (None, *size, 3))


def decode_file(encoded: bytes, size: tuple[int, int], detail: int = 0) -> tf.Tensor:
    """`decode_views`, for bytes that are at hand outside a graph.

    A JPEG takes a graph without the other formats' branches, which is quicker to trace and to run.
    """
    graph = _jpeg_views if encoded.startswith(_JPEG_START) else _any_views
    return graph(tf.constant(encoded), tf.constant(size), tf.constant(detail))


def decoded_probe(size: tuple[int, int], detail: int) -> tf.Tensor:
    """What the decoder makes of a fixed image, to tell if it has changed. It traces nothing."""
    noise = np.random.default_rng(0).integers(0, 256, (16, 48, 3), np.uint8)
    views = _decoded_views(formats.decode_jpeg, tf.io.encode_jpeg(noise), tf.constant(size), detail)
    return views[:, ::8, ::8]


def views_of(
    pixels: tf.Tensor, size: tf.Tensor, detail: int | tf.Tensor, orientation: int | tf.Tensor = 1
) -> tf.Tensor:
    """The views of pixels that are stored in this EXIF `orientation`."""
    orientation = tf.convert_to_tensor(orientation)

    def upright_at(size: tf.Tensor) -> tf.Tensor:
        # Turning the image last moves far fewer pixels.
        return exif.turn_upright(resize(pixels, exif.stored_size(size, orientation)), orientation)

    def with_tiles() -> tf.Tensor:
        canvas = upright_at(tiling.canvas_size(grid, size))
        return tf.concat([whole, tiling.tiles_of(canvas, grid, size)], axis=0)

    grid = tiling.tile_grid(exif.stored_size(tf.shape(pixels)[:2], orientation), size, detail)
    whole = upright_at(size)[None]
    return tf.cond(tf.reduce_prod(grid) > 1, with_tiles, lambda: whole)


def resize(images: tf.Tensor, size: tuple[int, int] | tf.Tensor) -> tf.Tensor:
    """Stretch an image or a batch to `size`, as Pillow's bicubic filter does: float32 in 0-255."""
    return tf.cond(
        tf.reduce_all(tf.shape(images)[-3:-1] == size),
        lambda: tf.cast(images, tf.float32),
        lambda: tf.clip_by_value(tf.image.resize(images, size, "bicubic", antialias=True), 0, 255),
    )


@tf.function(input_signature=_REQUEST, autograph=False)
def _any_views(encoded: tf.Tensor, size: tf.Tensor, detail: tf.Tensor) -> tf.Tensor:
    return _decoded_views(_decode_any, encoded, size, detail)


@tf.function(input_signature=_REQUEST, autograph=False)
def _jpeg_views(encoded: tf.Tensor, size: tf.Tensor, detail: tf.Tensor) -> tf.Tensor:
    return _decoded_views(formats.decode_jpeg, encoded, size, detail)


def _decoded_views(
    decode: Callable[..., tuple], encoded: tf.Tensor, size: tf.Tensor, detail: int | tf.Tensor
) -> tf.Tensor:
    needed = tf.cast(tf.reduce_max(size) * tf.maximum(detail, 1), tf.float32)
    pixels, exif_block = decode(encoded, tf.cast(needed * _RESIZE_MARGIN, tf.int64))
    return views_of(pixels, size, detail, exif.read_orientation(exif_block))


@tf.function(input_signature=[_ENCODED, tf.TensorSpec([], tf.int64)], autograph=False)
def _decode_any(encoded: tf.Tensor, shortest_side: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixels as the file stores them, and its EXIF block."""
    matches = [
        holds(encoded, 0, _JPEG_START),
        holds(encoded, 0, b"\x89PNG\r\n\x1a\n") & holds(encoded, 12, b"IHDR"),
        holds(encoded, 0, b"RIFF") & holds(encoded, 8, b"WEBP"),
        holds(encoded, 0, b"GIF8"),
    ]
    decoders = [
        lambda: formats.decode_jpeg(encoded, shortest_side),
        lambda: formats.decode_png(encoded),
        lambda: formats.decode_webp(encoded),
        lambda: formats.decode_gif(encoded),
    ]
    choice = checked(
        tf.argmax(matches, output_type=tf.int32),
        tf.reduce_any(matches),
        "The bytes are not a JPEG, PNG, WebP or GIF image.",
    )
    pixels, exif_block = tf.switch_case(choice, decoders)
    return tf.ensure_shape(pixels, (None, None, 3)), exif_block
