"""How photos reach a backbone: as whole images and tiles, or as aligned faces."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from data_pipelines.errors import InputError
from data_pipelines.faces.pipeline import face_inputs
from data_pipelines.images.decoding import decode_file, decoded_probe
from data_pipelines.images.reading import UnreadableImage, read_image
from data_pipelines.images.source import ImageSource


class Intake(NamedTuple):
    """Photos on their way to a backbone.

    Attributes:
        examples: for each photo, its encoded bytes or its aligned face, or the error that names it.
        prepare: TensorFlow ops from an example to a batch of its views, for the backbone.
        probe: what `prepare` makes of a fixed example, if it does more than cast.
    """

    examples: Iterator[Any]
    prepare: Callable[[Any], Any]
    probe: Any = ()


def image_intake(images: Sequence[ImageSource], size: tuple[int, int], detail: int) -> Intake:
    def examples() -> Iterator[bytes | InputError]:
        for image in images:
            try:
                yield read_image(image)
            except UnreadableImage as error:
                yield error

    prepare = partial(decode_file, size=size, detail=detail)
    return Intake(examples(), prepare, decoded_probe(size, detail))


def face_intake(
    images: Sequence[ImageSource],
    neutral: Sequence[ImageSource] | None,
    shapes: dict[str, tuple[int, ...]],
) -> Intake:
    """`shapes` are those of the backbone's inputs, by name, for one example."""
    if "neutral_face" not in shapes:
        neutral = None
    elif neutral is None:
        raise InputError(
            "This model subtracts each person's neutral face, but the data has none. Give a CK+ "
            "folder, or train without `subtract_neutral`."
        )

    def prepare(face: dict[str, Any]) -> dict[str, tf.Tensor]:
        return {name: tf.cast(part, tf.float32)[None] for name, part in face.items()}

    return Intake(face_inputs(images, shapes["face"][0], neutral), prepare)
