"""What each trial that the default photo search leaves out would add to it, in mAP.

Scores are of the training photos' hidden labels, with 10% known, so no test label is used.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import mlml_keras as mlml
from benchmarks import photo_sets as sets
from benchmarks.harness import print_table, timed
from benchmarks.stored_features import StoredSet
from mlml_keras.objective.definition import OPTIONAL_TERMS

DEFAULTS = {"loss": "softened", "rare_tag_boost": 0, "self_training_rounds": 0}
DEFAULTS |= dict.fromkeys(OPTIONAL_TERMS, 0)
# Each of the later heads also searches for the two ridges apart, as `tune: all` always does.
HEADS: dict[str, dict[str, object]] = {
    "no search": {"tune": False},
    "default": {},
    "each ridge": {"tune": "all", **DEFAULTS},
    **{name: {"tune": "all", **DEFAULTS, name: "auto"} for name in DEFAULTS},
}


def ablate(name: str, known: sets.Known, tag_step: int) -> Iterator[dict[str, object]]:
    photos = StoredSet.load(name)
    truth = photos.train.labels[:, ::tag_step]
    train = replace(photos.train, tags=photos.train.tags[::tag_step], labels=truth)
    data = sets.masked(train, known, seed=0)
    hidden = np.where(np.isnan(data.labels), truth, np.nan)
    photos = StoredSet(
        photos.extractor, train, photos.train_features, hidden, photos.train_features
    )
    for trial, head in HEADS.items():
        fitter = photos.create_fitter(mlml.Config(head=head))
        (fitted, _), seconds = timed(lambda fitter=fitter: fitter.fit(data))
        score = 100 * np.nanmean(photos.score(fitted)["ap"])
        kept = ", ".join(term for term, saved in fitted.record["earned"].items() if saved)
        yield {"set": name, "trial": trial, "mAP": score, "kept": kept, "s": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=sets.SETS, default=sets.SETS)
    parser.add_argument("--fifty-photos", action="store_true", help="label those, in place of 10%%")
    parser.add_argument("--tag-step", type=int, default=1, help="take every nth tag")
    options = parser.parse_args()
    for name in options.sets:
        print_table(
            ablate(name, sets.FIFTY_PHOTOS if options.fifty_photos else 0.1, options.tag_step)
        )


if __name__ == "__main__":
    main()
