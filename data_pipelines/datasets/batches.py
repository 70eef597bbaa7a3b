"""`tf.data` pipelines over labelled data."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.datasets.naming import dataset_name
from data_pipelines.datasets.subsets import with_tags
from data_pipelines.images.augmentation import augment
from data_pipelines.images.decoding import decode_and_resize
from data_pipelines.images.reading import read_image
from data_pipelines.images.source import ImageSource
from data_pipelines.matrices import dense

_RUN_BYTES, _RUNS_A_WINDOW = 2**18, 2**11


def to_dataset(
    data: LabelledData,
    *,
    tags: Sequence[str] | None = None,
    batch_size: int = 32,
    image_size: tuple[int, int] = (224, 224),
    shuffle: bool = False,
    augmented: bool = False,
    flip: bool = True,
    seed: int = 0,
) -> tf.data.Dataset:
    """Batches of `(inputs, labels)` for `model.fit`. Only a batch at a time is loaded, or dense.

    Args:
        data: images, which become RGB in 0-255, or features.
        tags: the label columns, matched by name; by default, the data's.
        batch_size: examples a batch.
        image_size: the height and width that images are stretched to.
        shuffle: take the examples in a new order each epoch.
        augmented: crop and recolour images at random.
        flip: let augmentation mirror images too.
        seed: for the order and the augmentation.
    """
    data = with_tags(data, data.tags if tags is None else tags)
    options = tf.data.Options()
    options.dataset_name = dataset_name(data.tags)
    rows = tf.data.Dataset.range(len(data)).with_options(options)
    if shuffle:
        rows = rows.shuffle(len(data), seed)
    draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    picks = tf.data.Dataset.zip(rows, draws).batch(batch_size)
    if (features := data.features) is not None:
        return array_batches(picks, lambda rows, _: (dense(features[rows]), data.labels[rows]))
    assert data.images is not None
    change = partial(augment, flip=flip) if augmented else None
    batches = _image_batches(
        picks, batch_size, data.images, data.labels.__getitem__, size=image_size, change=change
    )
    # Keras takes the end of a dataset of unknown length for an interruption.
    return batches.apply(tf.data.experimental.assert_cardinality(picks.cardinality()))


def array_batches(
    picks: tf.data.Dataset,
    load: Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]],
    *,
    fixed_size: bool = False,
) -> tf.data.Dataset:
    """What `load` returns for each batch of `picks`, read ahead of its use.

    Args:
        picks: batches of `(rows, draws)`: which examples to take, and a random number for each.
        load: from such a batch to a tuple of arrays.
        fixed_size: whether those always have the same number of rows.
    """
    first = np.zeros(1, np.int64)
    examples = load(first, first)

    def loaded(*pick: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts = tf.numpy_function(load, pick, [part.dtype for part in examples])
        shapes = (part.shape if fixed_size else (None, *part.shape[1:]) for part in examples)
        return tuple(tf.ensure_shape(*pair) for pair in zip(parts, shapes, strict=True))

    return picks.map(loaded).prefetch(2)


def _image_batches(
    picks: tf.data.Dataset,
    batch_size: int,
    images: Sequence[ImageSource],
    labels_of: Callable[[np.ndarray], np.ndarray],
    *,
    size: tuple[int, int],
    change: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None,
) -> tf.data.Dataset:
    """`(pixels, labels)` for each batch of `picks`, which is as in `array_batches`.

    `change` takes an image and a seed, as `augment` does.
    """
    tags = labels_of(np.zeros(1, np.int64)).shape[1]

    def load(row: tf.Tensor, draw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        encoded = tf.numpy_function(lambda row: read_image(images[row]), [row], tf.string)
        pixels = decode_and_resize(tf.ensure_shape(encoded, ()), size)
        return change(pixels, tf.stack([row, draw])) if change else pixels, row

    def labelled(pixels: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        labels = tf.numpy_function(labels_of, [rows], tf.float32, stateful=False)
        return pixels, tf.ensure_shape(labels, (None, tags))

    return (
        picks.unbatch()
        .map(load, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(batch_size)
        .map(labelled)
        .prefetch(tf.data.AUTOTUNE)
    )


def shuffled(count: int, bytes_each: int, rng: np.random.Generator) -> np.ndarray:
    """An order for `count` records on a disk that reads well even if they do not fit in memory.

    Runs of records are dealt at random into windows that the page cache can hold, and each window
    is shuffled. Up to one window, that is a plain shuffle.
    """
    run = np.arange(count) // max(_RUN_BYTES // bytes_each, 1)
    window = rng.permutation(run[-1] + 1) // _RUNS_A_WINDOW
    return np.argsort(window[run] + rng.random(count))
