"""The time to fit a photo head: as a whole process on cached photos, alone, and for one tag.

With `--baseline`, the processes and the text tower are also timed in another checkout.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import mlml_keras as mlml
from benchmarks import per_tag_peers as peers
from benchmarks import photo_sets as sets
from benchmarks.harness import ROOT, print_table, timed
from benchmarks.stored_features import StoredSet
from mlml_keras.metrics.exact import mean_average_precision
from mlml_keras.training.head_fit import HeadFitter

type Rows = Iterator[dict[str, object]]

EMBED_NAMES = """
import sys, time
import tensorflow
from mlml_keras.names.vectors import tag_vectors
start = time.perf_counter()
tag_vectors(sys.argv[1:], {})
print(time.perf_counter() - start)
"""


def run_python(checkout: Path, *arguments: str | Path, **environment: str) -> str:
    environment = {**os.environ, "PYTHONPATH": str(checkout), **environment}
    options = {"cwd": checkout, "env": environment, "check": True, "capture_output": True}
    return subprocess.run([sys.executable, *arguments], text=True, **options).stdout


def time_processes(checkouts: dict[str, Path]) -> Rows:
    """`mlml train` into a new directory. Run `benchmarks.tagging curve` first, for the cache."""
    for name in ("coco_stuff", "voc2007"):
        for known in (0.1, 1):
            data = sets.masked(sets.photos(name, "train"), known, seed=0)
            images = pd.Index(map(str, data.images), name="image")
            row: dict[str, object] = {"set": name, "known": f"{known:.0%}"}
            with tempfile.TemporaryDirectory() as directory:
                table = Path(directory, "labels.csv")
                pd.DataFrame(data.labels, images, data.tags).to_csv(table, float_format="%.0f")
                for label, checkout in checkouts.items():
                    command = "-m", "mlml_cli", "train", table, "--out", Path(directory, label)
                    row[f"{label}, s"] = timed(partial(run_python, checkout, *command))[1]
            yield row


def time_text_tower(checkouts: dict[str, Path]) -> Rows:
    """The vectors of coco_stuff's 170 names, from an empty cache."""
    tags = sets.photos("coco_stuff", "train").tags
    for label, checkout in checkouts.items():
        with tempfile.TemporaryDirectory() as cache:
            output = run_python(checkout, "-c", EMBED_NAMES, *tags, MLML_CACHE_DIR=cache)
        yield {"checkout": label, "s": float(output)}


def time_fit(_: dict[str, Path]) -> Rows:
    """On coco_stuff at 10%, with the search, beside `LogisticRegressionCV` on all cores."""
    photos = StoredSet.load("coco_stuff")
    data = sets.masked(photos.train, 0.1, seed=0)
    photos.create_fitter()  # Caches the names' vectors.
    head, seconds = timed(lambda: photos.create_fitter().fit(data)[0])
    yield {"system": "ours", "s": seconds, "mAP": 100 * np.nanmean(photos.score(head)["ap"])}
    wholes = (features.wholes[:, 0] for features in (photos.train_features, photos.test_features))
    peers.logistic(*peers.scaled(np.eye(8), np.eye(8)), np.eye(8))  # Its workers import.
    scores, seconds = timed(partial(peers.logistic, *peers.scaled(*wholes), data.labels))
    score = 100 * mean_average_precision(photos.test_labels, scores)
    yield {"system": "LogisticRegressionCV", "s": seconds, "mAP": score}


def time_update(_: dict[str, Path]) -> Rows:
    """`IncrementalTrainer.update_tag` with 20 new labels on VOC's 5,011 photos, for each tag."""
    train = sets.photos("voc2007", "train")
    for known in (0, 0.1):
        trainer, seconds = mlml.IncrementalTrainer(sets.masked(train, known, seed=0)), []
        for column, tag in enumerate(train.tags):
            is_open = np.isnan(trainer.data.labels[:, column]) & ~np.isnan(train.labels[:, column])
            margins = np.abs(trainer.probabilities[:, column] - 0.5)
            rows = np.argsort(np.where(is_open, margins, np.inf))[:20]
            seconds.append(
                timed(partial(trainer.update_tag, tag, rows, train.labels[rows, column]))[1]
            )
        yield {
            "known before": f"{known:.0%}",
            "median, s": np.median(seconds),
            "max, s": max(seconds),
        }


def time_scaling(_: dict[str, Path]) -> Rows:
    """The fit's time and peak memory on coco_stuff, by the tags and the known cells."""
    photos = StoredSet.load("coco_stuff")
    for step, known in ((10, 0.1), (1, 0.1), (1, 0.01), (1, 0.03), (1, 0.3), (1, 1)):
        data = sets.masked(photos.train, known, seed=0)
        data = replace(data, tags=data.tags[::step], labels=data.labels[:, ::step])

        def fit(data: mlml.LabelledData = data) -> None:
            HeadFitter(photos.extractor, photos.train_features, data, mlml.Config()).fit(data)

        seconds = timed(fit)[1]
        tracemalloc.start()
        fit()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {"tags": len(data.tags), "known": f"{known:.0%}", "s": seconds, "MB": peak // 10**6}


PARTS = {
    "processes": time_processes,
    "text": time_text_tower,
    "fit": time_fit,
    "update": time_update,
    "scaling": time_scaling,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--baseline", type=Path, help="a checkout of another commit")
    options = parser.parse_args()
    checkouts = {"this": ROOT} | (
        {"baseline": options.baseline.resolve()} if options.baseline else {}
    )
    for part in options.parts or PARTS:
        print(f"\n{PARTS[part].__doc__}")
        print_table(PARTS[part](checkouts))


if __name__ == "__main__":
    main()
