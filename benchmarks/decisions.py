"""Test macro F1 of the default photo head, by the way of labelling and the labels a tag.

No way of labelling may leave rare or common tags over 0.02 below what their names alone give.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.special import expit

from benchmarks import photo_sets as sets
from benchmarks.harness import print_table
from benchmarks.stored_features import StoredSet
from mlml_keras.engines.head_logits import compute_head_logits
from mlml_keras.labelling.choosing import worth_labelling
from mlml_keras.layers.positions import split_positions
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.training.head_fit import HeadFitter

LABEL_COUNTS = (4, 10, 20, 100)
COMMON_PREVALENCE = 0.1
MAX_LOSS = 0.02

type Picker = Callable[[np.ndarray, int], np.ndarray]


def pick_random(shuffled: np.ndarray, count: int) -> np.ndarray:
    """Like the other pickers, return a mask of the labels to keep, of rows in random order."""
    return np.cumsum(~np.isnan(shuffled), axis=0) <= count


def pick_positives(shuffled: np.ndarray, count: int) -> np.ndarray:
    return (shuffled == 1) & (np.cumsum(shuffled == 1, axis=0) <= count)


def pick_equally(shuffled: np.ndarray, count: int) -> np.ndarray:
    half = np.minimum(count // 2, np.sum(shuffled == 1, axis=0))
    return pick_positives(shuffled, half) | pick_positives(1 - shuffled, half)


PICKERS: dict[str, Picker] = {
    "random": pick_random,
    "positives only": pick_positives,
    "equal": pick_equally,
}
WAYS = (*PICKERS, "suggested", "mixed by tag")


def pick_labels(truth: np.ndarray, way: str, count: int, seed: int) -> np.ndarray:
    """Return `truth` with up to `count` labels a tag, and NaN elsewhere."""
    rng = np.random.default_rng(seed)
    order = rng.permuted(np.indices(truth.shape)[0], axis=0)
    is_kept = np.empty(truth.shape, bool)
    np.put_along_axis(is_kept, order, PICKERS[way](np.take_along_axis(truth, order, 0), count), 0)
    return np.where(is_kept, truth, np.nan)


def answer_suggestions(
    photos: StoredSet, fitter: HeadFitter, counts: Sequence[int], seed: int
) -> Iterator[tuple[np.ndarray, FittedHead]]:
    """Yield the labels and the head after each round of `suggest`, up to each of `counts` a tag."""
    truth = np.asarray(photos.train.labels)
    labels = np.full_like(truth, np.nan)
    head = fitter.fit(photos.with_labels(labels))[0]
    embeddings = split_positions(photos.train_features.wholes, np)[0]
    for added_count in np.diff(counts, prepend=0):
        slope, offset, _ = head.calibration
        logits = compute_head_logits(photos.train_features, head.weights)
        probabilities = np.where(np.isnan(truth), np.nan, expit(slope * logits + offset))
        cell_count = int(added_count) * truth.shape[1]
        cells = worth_labelling(labels, probabilities, cell_count, embeddings=embeddings, seed=seed)
        labels, seed = labels.copy(), seed + 1
        labels[cells] = truth[cells]
        head = fitter.fit(photos.with_labels(labels))[0]
        yield labels, head


def run_grid(
    photos: StoredSet, counts: Sequence[int] = LABEL_COUNTS, seed: int = 0
) -> Iterator[tuple[str, int, dict[str, np.ndarray]]]:
    """Yield the way of labelling, the labels a tag and the scores; first for the names alone."""
    fitter, truth = photos.create_fitter(), np.asarray(photos.train.labels)

    def fit_and_score(labels: np.ndarray) -> dict[str, np.ndarray]:
        return photos.score(fitter.fit(photos.with_labels(labels))[0])

    yield "names", 0, fit_and_score(np.full_like(truth, np.nan))
    rounds = answer_suggestions(photos, fitter, counts, seed)
    for count, (suggested, head) in zip(counts, rounds, strict=True):
        picked = {way: pick_labels(truth, way, count, seed) for way in PICKERS}
        for way, labels in picked.items():
            yield way, count, fit_and_score(labels)
        yield "suggested", count, photos.score(head)
        choices = [*picked.values(), suggested]
        mixed = np.choose(np.arange(truth.shape[1]) % len(choices), choices)
        yield "mixed by tag", count, fit_and_score(mixed)


def summarise_grid(photos: StoredSet, counts: Sequence[int], seed: int) -> Iterator[dict]:
    is_common = np.nanmean(photos.train.labels, axis=0) >= COMMON_PREVALENCE
    groups = {"rare": ~is_common, "common": is_common}
    by_names: dict[str, float] = {}
    for way, count, scores in run_grid(photos, counts, seed):
        f1 = {name: np.nanmean(scores["f1"][mask]) for name, mask in groups.items() if mask.any()}
        by_names = by_names or f1
        ratios = scores["ratio"][~np.isnan(scores["ratio"])]
        yield {
            "labelling": way,
            "labels a tag": count,
            "mAP": 100 * np.nanmean(scores["ap"]),
            "macro F1": 100 * np.nanmean(scores["f1"]),
            **{f"{name} tags": 100 * value for name, value in f1.items()},
            "% within 2x": 100 * np.mean((ratios >= 0.5) & (ratios <= 2)),
            "below names": ", ".join(name for name in f1 if f1[name] < by_names[name] - MAX_LOSS),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=sets.SETS, default=sets.SETS)
    parser.add_argument("--counts", nargs="+", type=int, default=LABEL_COUNTS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.sets:
        print(f"\n{name}")
        print_table(summarise_grid(StoredSet.load(name), options.counts, options.seed))


if __name__ == "__main__":
    main()
