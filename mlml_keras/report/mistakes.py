"""The cells where a tagger is most confident and wrong, with their pictures."""

import base64
import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.images.decoding import decode_image
from data_pipelines.images.reading import read_image
from data_pipelines.labels.convention import YES_FROM
from mlml_keras.models.tagger import Tagger
from mlml_keras.report.heat_maps import heat_map_of_file, overlay

_OF_EACH_KIND = 6
_THUMBNAIL_SIZE = (256, 256)


class Mistake(NamedTuple):
    """`thumbnail` and `heat` are `data:` addresses, where the model has them."""

    example: str
    tag: str
    labelled_yes: bool
    probability: float
    thumbnail: str | None
    heat: str | None


def worst_mistakes(tagger: Tagger, data: LabelledData, logits: np.ndarray) -> list[Mistake]:
    """The most confident false positives, then false negatives. `data` must all be readable."""
    probabilities, predicted = map(np.asarray, tagger.calibration(logits))
    labels = np.asarray(data.labels)
    cells = [
        *_highest(probabilities, among=predicted & (labels < YES_FROM)),
        *_highest(-probabilities, among=~predicted & (labels >= YES_FROM)),
    ]
    images = [read_image(data.images[row]) for row, _ in cells] if data.images else []
    return [
        Mistake(
            example=str(data.ids[row]),
            tag=tagger.tags[tag],
            labelled_yes=bool(labels[row, tag] >= YES_FROM),
            probability=float(probabilities[row, tag]),
            thumbnail=_thumbnail(images[number]) if images else None,
            heat=_heat(tagger, images[number], tag) if images else None,
        )
        for number, (row, tag) in enumerate(cells)
    ]


def _highest(values: np.ndarray, *, among: np.ndarray) -> list[np.ndarray]:
    return list(np.argwhere(among)[np.argsort(-values[among], kind="stable")[:_OF_EACH_KIND]])


def _heat(tagger: Tagger, encoded: bytes, tag: int) -> str | None:
    heat = heat_map_of_file(tagger, encoded, tag)
    return None if heat is None else _address(overlay(heat), "png")


def _thumbnail(encoded: bytes) -> str:
    picture = Image.fromarray(np.asarray(decode_image(encoded)))
    picture.thumbnail(_THUMBNAIL_SIZE)
    return _address(picture, "jpeg")


def _address(picture: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    picture.save(file, kind)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
