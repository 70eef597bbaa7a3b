"""Choosing the fastest precision that is accurate on the user's own photos.

The order follows from the hardware and the layers, not from timings, so that the same seed gives
the same model on a busy machine too.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Literal

import numpy as np

from data_pipelines.cache import ArrayCache
from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.images.decoding import decode_file
from data_pipelines.images.prefetching import prepared_batches
from data_pipelines.images.reading import UnreadableImage, read_image
from data_pipelines.images.source import ImageSource
from mlml_keras.backbones.compiled import half_precision, has_attention
from mlml_keras.backbones.conversion import ConversionError
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.fingerprint import fingerprint
from mlml_keras.backbones.precision import Precision
from mlml_keras.devices import exact_float32, on_gpu
from mlml_keras.layers.positions import split_positions

logger = logging.getLogger(__name__)

_PHOTOS_CHECKED = 8
_LEAST_COSINE, _MOST_NOISE = 0.99, 0.1
_FEWEST_WEIGHTS = 10**6  # A smaller network takes less time than decoding its photos.


def with_precision(
    extractor: Extractor, setting: Precision | Literal["auto"], data: LabelledData
) -> Extractor:
    """`extractor` in the precision asked for; for "auto", the fastest that is accurate on `data`.

    The verdicts are cached part by part, under the photos that were checked.
    """
    if setting != "auto":
        return extractor.at(setting)
    candidates = _faster_than_float32(extractor)
    if candidates and (photos := _sample(data.images or [])):
        for precision in candidates:
            candidate = extractor.at(precision)
            if all(_is_accurate(part, photos) for part in candidate.parts):
                return candidate
            logger.info("The backbone is not accurate enough in %s on these photos.", precision)
    return extractor.at("float32")


def agrees(features: np.ndarray, exact: np.ndarray) -> bool:
    """Whether several photos' `features` can stand in for the `exact` ones.

    Their vectors must point the same way, by the median, as a patch can tip from one region into
    another. And the error must be small beside the differences between the photos, which is what
    tags are learnt from: in scans or drawings those are slight.
    """
    lengths = np.linalg.norm(features, axis=-1) * np.linalg.norm(exact, axis=-1)
    cosine = np.median((features * exact).sum(axis=-1) / (lengths + 1e-12))
    whole, exact_whole = split_positions(features, np)[0], split_positions(exact, np)[0]
    noise, signal = np.square(whole - exact_whole).mean(), exact_whole.var(axis=0).mean()
    return bool(cosine >= _LEAST_COSINE and noise <= _MOST_NOISE * signal)


def _faster_than_float32(extractor: Extractor) -> list[Precision]:
    backbone = extractor.backbone
    if extractor.input_kind != "images" or backbone.count_params() < _FEWEST_WEIGHTS:
        return []
    if on_gpu():
        return ["float16"]
    if not has_attention(backbone):
        return []
    return ["int8", "bfloat16"] if half_precision() == "bfloat16" else ["int8"]


def _sample(images: Sequence[ImageSource]) -> list[bytes]:
    """A few photos from all over the data, less any that cannot be read."""
    photos = []
    for row in np.linspace(0, len(images) - 1, min(_PHOTOS_CHECKED, len(images))):
        with suppress(UnreadableImage):
            photos.append(read_image(images[round(row)]))
    return photos


def _is_accurate(part: Extractor, photos: list[bytes]) -> bool:
    verdicts = ArrayCache(f"accuracy of {fingerprint(part.backbone, part.input)} {part.precision}")
    if (verdict := verdicts.get(content := b"".join(photos))) is None:
        verdicts.put(content, verdict := np.array(_check(part, photos)))
    return bool(verdict)


def _check(part: Extractor, photos: list[bytes]) -> bool:
    decode = partial(decode_file, size=part.image_size)
    with suppress(ConversionError), exact_float32():
        for _, pixels in prepared_batches(enumerate(photos), decode, len(photos)):
            return agrees(part.compiled(pixels), np.asarray(part.exact(pixels)))
    return False
