"""Where a photo is cut into overlapping tiles, each of the size that a backbone takes.

At `detail` 0 there are none. At 1, a photo is cut only if it is far from the backbone's shape. Each
further level adds a tile along both sides.
"""

import tensorflow as tf

_OVERLAP = 0.2
_MOST_STRETCH = 2.5  # A phone's screen is 2.2 times as long as it is wide.
_LONGEST = 12  # In tiles for each level of detail. A longer photo's tiles are squeezed.


def tile_grid(shape: tf.Tensor, size: tf.Tensor, detail: tf.Tensor) -> tf.Tensor:
    """How many tiles lie down and across a photo. One by one stands for none."""
    scales = tf.cast(shape, tf.float32) / tf.cast(size, tf.float32)
    stretch = scales / tf.reduce_min(scales)
    lengths = tf.where(stretch < _MOST_STRETCH, 1.0, tf.minimum(tf.floor(stretch + 0.5), _LONGEST))
    return tf.maximum(detail * tf.cast(lengths, tf.int32), 1)


def tile_stride(size: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.cast(size, tf.float32) * (1 - _OVERLAP), tf.int32)


def canvas_size(grid: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The height and width that the tiles cover."""
    return size + (grid - 1) * tile_stride(size)


def tiles_of(canvas: tf.Tensor, grid: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """`(tiles, *size, 3)`, row by row."""
    stride = tile_stride(size)
    ys, xs = (stride[k] * tf.range(grid[k])[:, None] + tf.range(size[k]) for k in (0, 1))
    tiles = tf.gather(tf.gather(canvas, ys), xs, axis=2)
    return tf.reshape(tf.transpose(tiles, [0, 2, 1, 3, 4]), [-1, size[0], size[1], 3])
