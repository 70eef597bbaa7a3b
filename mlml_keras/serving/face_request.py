"""The client's side of a served face model: dlib cannot run inside a SavedModel."""

import io
from pathlib import Path
from typing import Any

from PIL import Image

from data_pipelines.errors import InputError
from data_pipelines.faces.alignment import FACE_SIZE
from data_pipelines.faces.pipeline import face_inputs


def face_request(
    photo: str | Path,
    neutral_photo: str | Path | None = None,
    *,
    landmark_model: str | Path | None = None,
) -> dict[str, Any]:
    """One row of a request to a face model's export, whose scores then equal `mlml predict`'s.

    Args:
        photo: an image file. Its largest face is used.
        neutral_photo: the same person at rest, for a model that subtracts the neutral face.
        landmark_model: dlib's 68-point file, if it is not in one of the usual places.

    Returns:
        "face", the aligned face as PNG bytes, and "landmarks", 68 lists of x and y in its pixels;
        with `neutral_photo`, also "neutral_face" and "neutral_landmarks".

    Raises:
        InputError: if a photo is unreadable or shows no face.
    """
    neutral = None if neutral_photo is None else [Path(neutral_photo)]
    (inputs,) = face_inputs([Path(photo)], FACE_SIZE, neutral, landmark_model)
    if isinstance(inputs, InputError):
        raise inputs
    return {
        name: _as_png(Image.fromarray(part)) if name.endswith("face") else part.tolist()
        for name, part in inputs.items()
    }


def _as_png(image: Image.Image) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "PNG")
    return encoded.getvalue()
