"""The photo tagger's test accuracy, beside SigLIP 2's stock scores and tuned linear probes.

The first run passes the photos through the backbones; later ones read the cache.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np

import mlml_keras as mlml
from benchmarks import photo_sets as sets
from benchmarks.harness import ROOT, print_table, process_seconds
from benchmarks.photo_sets import FIFTY_PHOTOS, ONE_POSITIVE, THREE_POSITIVES, Known
from mlml_keras.backbones.pretrained import DEFAULT_BACKBONE, TEXT_BACKBONE, origins
from mlml_keras.metrics import exact

Rows = Iterator[dict[str, object]]


class Benchmark:
    """Each public method is a table for one set, on its first `count` test photos."""

    def __init__(self, name: str, masks: int, count: int | None) -> None:
        self._name, self._masks, self._count = name, range(masks), count
        self._train, self._test = sets.photos(name, "train"), sets.photos(name, "test", count)
        self._truth = np.asarray(self._test.labels)

    def curve(self) -> Rows:
        for known in (0, FIFTY_PHOTOS, 0.1, 1):
            yield self._row(known, [mlml.train(data) for data in self._masked(known)])

    def peers(self) -> Rows:
        stock = self._map([sets.stock_zero_shot(self._name, self._count)])
        yield {"peer": "SigLIP 2's stock scores", "known": 0, "mAP": stock}
        for backbone in (TEXT_BACKBONE, DEFAULT_BACKBONE):
            train = sets.photo_vectors(backbone, self._name, "train")
            test = sets.photo_vectors(backbone, self._name, "test", self._count)
            for known in (FIFTY_PHOTOS, 0.1):
                runs = [sets.linear_probe(train, data.labels, test) for data in self._masked(known)]
                yield {"peer": f"probe on {backbone}", "known": known, "mAP": self._map(runs)}

    def wrong_names(self) -> Rows:
        """Each tag takes the name of the next."""
        shifted = tuple(np.roll(self._train.tags, 1).tolist())
        runs = [mlml.train(replace(data, tags=shifted)) for data in self._masked(0.1)]
        yield self._row(0.1, runs)

    def positives(self) -> Rows:
        for known in (THREE_POSITIVES, ONE_POSITIVE):
            yield self._row(known, [mlml.train(data) for data in self._masked(known)])

    def presets(self) -> Rows:
        for preset in ("fast", "best"):
            runs = [mlml.train(data, mlml.Config(preset=preset)) for data in self._masked(0.1)]
            yield {"preset": preset} | self._row(0.1, runs)

    def new_tags(self) -> Rows:
        """The last quarter of the tags, added to a model of the others."""
        data, cut = self._masked(0.1)[0], 3 * len(self._train.tags) // 4
        old, new = (
            replace(data, tags=data.tags[tags], labels=data.labels[:, tags])
            for tags in (slice(cut), slice(cut, None))
        )
        yield self._row(0.1, [mlml.finetune(mlml.train(old), new)])

    def end_to_end(self) -> Rows:
        """With all labels, on the `fast` preset's backbone."""
        for epochs in (0, 3):
            config = mlml.Config(preset="fast", head={"tune": True}, end_to_end={"epochs": epochs})
            yield {"epochs": epochs} | self._row(1, [mlml.train(self._train, config)])

    def _masked(self, known: Known) -> list[mlml.LabelledData]:
        seeds = self._masks[:1] if known in (0, 1) else self._masks
        return [sets.masked(self._train, known, seed) for seed in seeds]

    def _map(self, runs: list[np.ndarray], truth: np.ndarray | None = None) -> float:
        truth = self._truth if truth is None else truth
        return 100 * float(np.mean([exact.mean_average_precision(truth, run) for run in runs]))

    def _row(self, known: Known, taggers: list[mlml.Tagger]) -> dict[str, object]:
        runs = [tagger.predict_proba(self._test) for tagger in taggers]
        thresholds = [tagger.calibration.thresholds for tagger in taggers]
        decisions = np.array(runs) >= np.array(thresholds)[:, None]
        is_known, maps = ~np.isnan(self._truth), [self._map([run]) / 100 for run in runs]
        intervals = [tagger.record.get("test_map_interval") for tagger in taggers]
        inside = [i[0] <= score <= i[1] for score, i in zip(maps, intervals, strict=True) if i]
        backbones = (
            "+".join(o.name.split("/")[-1][:6] for o in origins(t.backbone)) for t in taggers
        )
        return {
            "set": self._name,
            "known": known,
            "mAP": self._map(runs),
            "by mask": ", ".join(f"{100 * score:.1f}" for score in maps),
            "unknown as no": self._map(runs, np.nan_to_num(self._truth)),
            "micro F1": 100 * np.mean([exact.micro_f1(self._truth, run) for run in decisions]),
            "predicted / true": decisions[:, is_known].mean() / np.nanmean(self._truth),
            "expected / true": np.array(runs)[:, is_known].mean() / np.nanmean(self._truth),
            "in the interval": f"{sum(inside)} of {len(inside)}",
            "backbones": ", ".join(backbones),
        }


def digits() -> Rows:
    """The demo's pictures, which neither backbone knows, with the default and with each."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, ROOT / "examples/make_digit_photos.py", folder], check=True)
        for backbone in ("auto", TEXT_BACKBONE, DEFAULT_BACKBONE):
            tagger = mlml.train(f"{folder}/train.csv", mlml.Config(backbone=backbone))
            score = 100 * mlml.evaluate(tagger, f"{folder}/test.csv")["map"]
            yield {"backbone": backbone, "chosen": tagger.record.get("backbone", ""), "mAP": score}


def tuned_digits() -> Rows:
    """The same pictures, frozen and end to end, each a whole process from an empty cache."""
    for config in ("demo", "end_to_end"):
        with tempfile.TemporaryDirectory() as folder:
            process_seconds(ROOT / "examples/make_digit_photos.py", "digits", folder=folder)
            options = "--config", ROOT / f"configs/{config}.yaml", "--out", "model"
            train = "-m", "mlml_cli", "train", "digits/train.csv"
            seconds = process_seconds(*train, *options, folder=folder)
            scores = mlml.evaluate(mlml.load(f"{folder}/model"), f"{folder}/digits/test.csv")
        measures = {key: 100 * scores[key] for key in ("map", "micro_f1")}
        yield {"config": config, **measures, "seconds": seconds}


def main() -> None:
    tables = [name for name in vars(Benchmark) if not name.startswith("_")]
    on_digits = {part.__name__: part for part in (digits, tuned_digits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=[*tables, *on_digits])
    parser.add_argument("--sets", nargs="+", choices=sets.SETS, default=sets.SETS)
    parser.add_argument("--masks", type=int, default=len(sets.MASKS))
    parser.add_argument("--test-photos", type=int, help="how many of each set's (all)")
    options = parser.parse_args()
    benchmarks = [Benchmark(name, options.masks, options.test_photos) for name in options.sets]
    load_once = cache(mlml.pretrained_backbone)
    with mock.patch("mlml_keras.backbones.frozen.pretrained_backbone", load_once):
        for part in options.parts or [*tables, *on_digits]:
            print(f"\n{part}")
            for rows in (
                [on_digits[part]()]
                if part in on_digits
                else (getattr(b, part)() for b in benchmarks)
            ):
                print_table(rows)


if __name__ == "__main__":
    main()
