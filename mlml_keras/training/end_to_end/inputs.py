"""What the trained part of a backbone takes, for every view of every photo, stored once."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from data_pipelines.datasets.intake import image_intake
from data_pipelines.images.augmentation import augment_each
from data_pipelines.images.prefetching import prepared_batches
from data_pipelines.images.source import ImageSource
from data_pipelines.views import Views
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.last_blocks import CutBackbone
from mlml_keras.training.readable_rows import stacked

_PHOTOS_A_BLOCK = 16
_LARGEST = float(np.finfo(np.float16).max)


def stored_inputs(
    extractor: Extractor,
    cut: CutBackbone,
    images: Sequence[ImageSource],
    counts: np.ndarray,
    *,
    flip: bool,
    seed: int,
) -> list[Views]:
    """The photos as they are; then, if training cannot augment them, an augmented copy.

    Args:
        extractor: says how photos are cut into views.
        cut: of its backbone.
        images: all readable.
        counts: how many views each has.
        flip: whether augmentation may mirror them.
        seed: for augmentation.
    """

    trunk = cut.graph(cut.trunk)
    changed = tf.function(partial(augment_each, flip=flip), autograph=False, reduce_retracing=True)

    def blocks(*, augmented: bool) -> Iterator[np.ndarray]:
        intake = image_intake(images, extractor.image_size, extractor.detail)
        batches = prepared_batches(enumerate(intake.examples), intake.prepare, _PHOTOS_A_BLOCK)
        with tqdm(total=len(images), desc="Trunk", unit=" photos", disable=None, delay=1) as bar:
            for owners, pixels in batches:
                if augmented:
                    pixels = changed(pixels, owners + seed * len(images)).numpy()
                inputs = trunk(pixels).clip(-_LARGEST, _LARGEST) if cut.is_cut else pixels
                yield inputs.astype(np.float16)
                bar.update(owners[-1] + 1 - owners[0])

    copies = [blocks(augmented=False), blocks(augmented=True)][: 1 + cut.is_cut]
    return [Views(stacked(copy, cut.shape, np.float16), counts) for copy in copies]
