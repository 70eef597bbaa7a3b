"""Photos and heat maps as files that any browser shows."""

import io

from PIL import Image

from data_pipelines.images.reading import as_viewed, read_image
from data_pipelines.images.source import ImageSource
from mlml_keras.models.tagger import Tagger
from mlml_keras.report.heat_maps import heat_map_of_file, overlay


def photo_jpeg(source: ImageSource, side: int) -> bytes:
    """Upright and on white, as the model sees it, and at most `side` pixels either way."""
    with Image.open(io.BytesIO(read_image(source))) as image:
        image.draft("RGB", (side, side))
        photo = as_viewed(image)
    photo.thumbnail((side, side))
    if photo.mode == "RGBA":
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo).convert("RGB")
    return _encoded(photo, "jpeg")


def heat_png(tagger: Tagger, source: ImageSource, tag: int) -> bytes | None:
    """To stretch over the photo; None if the model has no heat maps."""
    heat = heat_map_of_file(tagger, read_image(source), tag)
    return None if heat is None else _encoded(overlay(heat), "png")


def _encoded(picture: Image.Image, kind: str) -> bytes:
    picture.save(file := io.BytesIO(), kind, quality=85)
    return file.getvalue()
