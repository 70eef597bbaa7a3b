"""Recall in panoramas and of small objects, and what more detail adds to mAP on coco_stuff.

Each of VOC's test photos is pasted at a random place on one of the landscapes of `scenes`.
"""

import argparse
import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

import mlml_keras as mlml
from benchmarks import photo_sets as sets
from benchmarks.harness import print_table
from mlml_keras.backbones.pretrained import TEXT_BACKBONE

Rows = Iterator[dict[str, object]]

# The side of the pasted photo, the size of the whole, and the levels of detail to try.
CASES = {
    "as they are": (224, (224, 224), (1, 2)),
    "6:1 panorama": (448, (2688, 448), (0, 1)),
    "1,000 pixels of 12 megapixels": (1000, (4000, 3000), (1, 2)),
}


def pasted(photos: mlml.LabelledData, side: int, size: tuple[int, int]) -> list[bytes]:
    rng, files = np.random.default_rng(0), []
    for photo, landscape in zip(photos.images, sets.photos("scenes", "test").images, strict=False):
        whole = Image.open(landscape).convert("RGB").resize(size)
        corner = rng.integers(np.subtract(size, side), endpoint=True)
        whole.paste(Image.open(photo).resize((side, side)), tuple(corner))
        whole.save(file := io.BytesIO(), "jpeg", quality=95)
        files.append(file.getvalue())
    return files


def trained(name: str, count: int | None, detail: int) -> mlml.Tagger:
    config = mlml.Config(backbone=TEXT_BACKBONE, detail=detail)
    return mlml.train(sets.photos(name, "train", count), config)


def recall(train_photos: int | None, test_photos: int | None) -> Rows:
    test = sets.photos("voc2007", "test", test_photos)
    taggers = {detail: trained("voc2007", train_photos, detail) for detail in (0, 1, 2)}
    for case, (side, size, details) in CASES.items():
        files = pasted(test, side, size)
        labels = np.asarray(test.labels)[: len(files)]
        for detail in details:
            tagger = taggers[detail]
            found = tagger.predict_proba(files) >= tagger.calibration.thresholds
            measures = {"recall": found[labels == 1], "precision": labels[found] != 0}
            yield {"photos": case, "detail": detail} | {k: v.mean() for k, v in measures.items()}


def detail(train_photos: int | None, test_photos: int | None) -> Rows:
    for level in (1, 2):
        tagger = trained("coco_stuff", train_photos, level)
        scores = mlml.evaluate(tagger, sets.photos("coco_stuff", "test", test_photos))
        yield {"detail": level} | {key: 100 * scores[key] for key in ("map", "micro_f1")}


def main() -> None:
    parts = {part.__name__: part for part in (recall, detail)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--train-photos", type=int, help="how many (all)")
    parser.add_argument("--test-photos", type=int, help="how many (all)")
    options = parser.parse_args()
    for name in options.parts or parts:
        print_table(parts[name](options.train_photos, options.test_photos))


if __name__ == "__main__":
    main()
