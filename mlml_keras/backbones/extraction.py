"""A backbone's features for each example, in order, with a cache on disk for photos."""

import logging
import math
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from operator import itemgetter
from typing import Any, NamedTuple

import keras
import numpy as np
from tqdm import tqdm

from data_pipelines.cache import ArrayCache
from data_pipelines.datasets.intake import Intake, face_intake, image_intake
from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.errors import InputError
from data_pipelines.images.decoding import views_of
from data_pipelines.images.in_memory import rgb_pixels
from data_pipelines.images.prefetching import prepared_batches
from data_pipelines.images.reading import UnreadableImage
from data_pipelines.images.source import ImageSource
from data_pipelines.matrices import dense
from data_pipelines.views import Views
from mlml_keras.backbones.compiled import non_finite_rows
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.fingerprint import answer_digest, fingerprint

logger = logging.getLogger(__name__)

_FLOATS_A_BLOCK_OF_PHOTOS = 2**24
_FEATURE_ROWS_A_BLOCK = 2048


class Block(NamedTuple):
    """The features of consecutive examples. One that has none gets a view of NaN.

    Attributes:
        problems: for each such example, by its number in the block, the error that names it.
    """

    features: Views
    problems: dict[int, InputError]


def feature_blocks(
    extractor: Extractor, data: LabelledData, *, cached: bool = False
) -> Iterator[Block]:
    """Run a backbone over `data` in its precision, showing progress.

    Args:
        extractor: `Extractor(backbone)`, or a tagger's `extractor`.
        data: images or features, as the backbone takes.
        cached: keep images' features on disk, and reuse those already there.
    """
    check_inputs(extractor, data)
    bar = tqdm(total=len(data), desc="Backbone", unit=" examples", disable=None, delay=1)
    if extractor.input_kind == "features" or data.images is None:
        blocks = _from_features(extractor, data, bar)
    elif extractor.input_kind == "faces":
        shapes = {name: tensor.shape[1:] for name, tensor in extractor.input.items()}
        faces = face_intake(data.images, data.neutral_images, shapes)
        blocks = _from_photos(extractor, data.images, faces, cached, bar)
    else:
        images = image_intake(data.images, extractor.image_size, extractor.detail)
        blocks = _from_photos(extractor, data.images, images, cached, bar)
    done = 0
    with bar:
        for block in blocks:
            yield _only_finite(block, data.ids[done : done + len(block.features)])
            done += len(block.features)


def pixel_blocks(extractor: Extractor, images: Sequence[Any]) -> Iterator[Block]:
    """Run a backbone over arrays and PIL images of any sizes."""
    if len(images) and 0 < rgb_pixels(images[0]).max() <= 1:
        logger.warning("The first image is almost black. Pixels must run from 0 to 255.")
    networks = [part.compiled for part in extractor.parts]
    for rows in batched(range(len(images)), networks[0].batch_size, strict=False):
        views = Views.joined([_pixels(images[row], extractor) for row in rows])
        features = np.concatenate([network(views.rows) for network in networks], axis=-1)
        yield _only_finite(Block(Views(features, views.counts), {}), rows)


def check_inputs(extractor: Extractor, data: LabelledData) -> None:
    """Refuse data that the backbone does not take."""
    if extractor.input_kind != "features":
        if data.images is None:
            raise InputError("This model takes images, but the data holds features.")
        return
    expected = extractor.input.shape[1:]
    if data.features is None:
        raise InputError(f"This model takes {expected[-1]} features a row, not images.")
    if data.features.shape[1:] != expected:
        raise InputError(
            f"This model takes {' x '.join(map(str, expected))} features a row; "
            f"got {' x '.join(map(str, data.features.shape[1:]))}."
        )


def _only_finite(block: Block, names: Any) -> Block:
    views = block.features
    for row in np.unique(views.owners[non_finite_rows(views.rows)]).tolist():
        problem = InputError(f"The backbone gives NaN or infinity for the example {names[row]}.")
        views.rows[views.owners == row] = np.nan
        block.problems.setdefault(row, problem)
    return block


def _pixels(image: Any, extractor: Extractor) -> np.ndarray:
    image, size = rgb_pixels(image), extractor.image_size
    if image.shape[:2] == size and extractor.usual_views == 1:
        return image[None]
    return views_of(image, np.array(size, np.int32), extractor.detail).numpy()


def _from_features(extractor: Extractor, data: LabelledData, bar: tqdm) -> Iterator[Block]:
    assert data.features is not None
    for start in range(0, len(data), _FEATURE_ROWS_A_BLOCK):
        rows = dense(data.features[start : start + _FEATURE_ROWS_A_BLOCK])
        if bad := non_finite_rows(rows):
            name = data.ids[start + bad[0]]
            raise InputError(f"The features of row {name} hold NaN or infinity.")
        bar.update(len(rows))
        yield Block(Views.of(np.array(extractor.exact(rows))), {})


def _from_photos(
    extractor: Extractor, images: Sequence[ImageSource], intake: Intake, cached: bool, bar: tqdm
) -> Iterator[Block]:
    caches = [_cache_for(part, intake) if cached else None for part in extractor.parts]
    floats = math.prod(extractor.feature_shape) * extractor.usual_views
    size = max(_FLOATS_A_BLOCK_OF_PHOTOS // floats, 1)
    for start in range(0, len(images), size):
        block = _PhotoBlock(extractor, caches, images[start : start + size], bar)
        yield block.filled(intake)


def _cache_for(part: Extractor, intake: Intake) -> ArrayCache:
    """The cache of one network's features. Its key follows changes to the decoder too."""
    network = f"{fingerprint(part.backbone, part.input)} {part.compiled.precision} {part.detail}"
    return ArrayCache(answer_digest(network.encode(), intake.probe))


class _Part(NamedTuple):
    """One of a backbone's networks, and its features of each example's views so far."""

    network: Any
    cache: ArrayCache | None
    features: dict[int, np.ndarray]


class _PhotoBlock:
    """A `Block` in the making. Each part's features are read from its cache, or else computed."""

    def __init__(
        self,
        extractor: Extractor,
        caches: Sequence[ArrayCache | None],
        images: Sequence[ImageSource],
        bar: tqdm,
    ) -> None:
        self._extractor, self._images, self._bar = extractor, images, bar
        self._parts = [
            _Part(part.compiled, cache, {})
            for part, cache in zip(extractor.parts, caches, strict=True)
        ]
        self._problems: dict[int, InputError] = {}
        self._waiting: dict[int, bytes] = {}

    def filled(self, intake: Intake) -> Block:
        examples = self._not_cached(islice(intake.examples, len(self._images)))
        photos = math.ceil(self._parts[0].network.batch_size / self._extractor.usual_views)
        for owners, inputs in prepared_batches(examples, intake.prepare, photos):
            self._compute(owners, inputs)
        for row in self._waiting:
            problem = UnreadableImage(self._images[row], "cannot be decoded; replace it")
            self._problems[row] = problem
        self._bar.update(len(self._waiting))
        return Block(Views.joined([*map(self._views, range(len(self._images)))]), self._problems)

    def _views(self, row: int) -> np.ndarray:
        if row in self._problems:
            return np.full((1, *self._extractor.feature_shape), np.nan, np.float32)
        first, *others = (part.features[row] for part in self._parts)
        return np.concatenate([first, *others], axis=-1) if others else first

    def _not_cached(self, examples: Iterator[Any]) -> Iterator[tuple[int, Any]]:
        for row, example in enumerate(examples):
            if isinstance(example, InputError):
                self._problems[row] = example
            elif not self._read(row, content := b"".join(map(bytes, keras.tree.flatten(example)))):
                self._waiting[row] = content
                yield row, example
                continue
            self._bar.update()

    def _read(self, row: int, content: bytes) -> bool:
        """Fill in what the caches hold of a row, and say whether that is all of it."""
        for _, cache, features in self._parts:
            if cache and (views := cache.get(content)) is not None:
                features[row] = views
        return all(row in part.features for part in self._parts)

    def _compute(self, owners: np.ndarray, inputs: Any) -> None:
        for network, cache, features in self._parts:
            if missing := [view for view, row in enumerate(owners) if row not in features]:
                computed = network(keras.tree.map_structure(itemgetter(missing), inputs))
                for row in np.unique(owners[missing]).tolist():
                    features[row] = views = computed[owners[missing] == row]
                    if cache and np.isfinite(views).all():
                        cache.put(self._waiting[row], views)
        for row in np.unique(owners).tolist():
            del self._waiting[row]
            self._bar.update()
