"""Which unknown cells are most worth labelling, and which known labels look wrong."""

from typing import NamedTuple

import numpy as np

from data_pipelines.labels.convention import YES_FROM, count_labels
from data_pipelines.matrices import SAMPLE_SIZE
from mlml_keras.labelling.optimal_design import design_matrix, most_informative
from mlml_keras.objective.label_sampling import LabelSampling
from mlml_keras.selection.row_context import chance_of_no_other_tag

_FOCUS = 0.7  # From 0, which draws at random, upwards to taking only the least certain cells.
_MAX_DESIGN_SIZE = 500  # A design's cost is this times its candidates.
_UNSEEN_SHARE = 0.02  # The chance of a tag with no known positive, in a row with no other tag.
_DOUBTED_BELOW = 0.1


class Cells(NamedTuple):
    """Row and column numbers, the most pressing first. They index a matrix: `labels[cells]`."""

    rows: np.ndarray
    tags: np.ndarray


class Chooser:
    """Chooses a tag's questions in two steps: a draw of candidates, then a design among those.

    Candidates are drawn with odds that rise with their uncertainty. Taking just the least certain
    does worse than chance: they resemble each other, and leave out what the model is sure of and
    wrong about.

    Args:
        labels, probabilities: `(examples, tags)`. A cell with no probability is never chosen.
        embeddings: `(examples, d)`. Without them, the draw decides.

    Attributes:
        keys: the order of the draw, highest first; -inf for a cell that is not in it.
    """

    def __init__(
        self,
        labels: np.ndarray,
        probabilities: np.ndarray,
        embeddings: np.ndarray | None = None,
        *,
        seed: int = 0,
    ) -> None:
        chances = _allowing_for_unseen_kinds(labels, probabilities)
        self._uncertainty = np.nan_to_num(chances * (1 - chances))
        self._inputs = None if embeddings is None else design_matrix(embeddings)
        # The highest sums of log odds and Gumbel noise are a draw without replacement.
        self.keys = _FOCUS * np.log(self._uncertainty + 1e-9)
        self.keys += np.random.default_rng(seed).gumbel(size=labels.shape)
        self.keys[~np.isnan(labels) | np.isnan(chances)] = -np.inf

    def rows(self, tag: int, count: int, is_asked: np.ndarray) -> np.ndarray:
        """Up to `count` to ask about next, given a mask of those that have been."""
        keys = np.where(is_asked, -np.inf, self.keys[:, tag])
        drawn = np.argsort(-keys)[: np.isfinite(keys).sum()]
        if self._inputs is None:
            return drawn[:count]
        known, weights = np.flatnonzero(is_asked), self._uncertainty[:, tag]
        best = most_informative(
            self._inputs, weights, known, drawn[:SAMPLE_SIZE], min(count, _MAX_DESIGN_SIZE)
        )
        return np.append(best, drawn[~np.isin(drawn, best)])[:count]


def worth_labelling(
    labels: np.ndarray,
    probabilities: np.ndarray,
    count: int,
    *,
    embeddings: np.ndarray | None = None,
    seed: int = 0,
) -> Cells:
    """Up to `count` unknown cells, as a `Chooser` with these arguments picks them.

    The tags take turns, so that any first part is a good choice.
    """
    chooser = Chooser(labels, probabilities, embeddings, seed=seed)
    keys = -np.sort(-chooser.keys, axis=0)[:count]
    turns, tags = np.nonzero(np.isfinite(keys))
    tags = tags[np.lexsort((-keys[turns, tags], turns))[:count]]
    rows = np.empty_like(tags)
    for tag, times in zip(*np.unique_counts(tags), strict=True):
        rows[tags == tag] = chooser.rows(int(tag), int(times), ~np.isnan(labels[:, tag]))
    return Cells(rows, tags)


def looks_wrong(
    labels: np.ndarray, held_out: np.ndarray, count: int, *, reviewed: np.ndarray | bool = False
) -> Cells:
    """Up to `count` known labels that the `held_out` probabilities speak against.

    The cells in the mask `reviewed` have had their second look, and are never among them.

    A weak model finds every positive of a rare tag improbable. So a label must be improbable,
    and also less probable than it would be for an example of which nothing is known.
    """
    is_positive = labels >= YES_FROM
    usual = LabelSampling.from_counts(count_labels(labels)).prevalence
    given, unseen = (np.where(is_positive, chance, 1 - chance) for chance in (held_out, usual))
    is_open = np.isin(labels, (0, 1)) & np.logical_not(reviewed)
    rows, tags = np.nonzero(is_open & (given < np.minimum(unseen, _DOUBTED_BELOW)))
    chosen = np.argsort(given[rows, tags], kind="stable")[:count]
    return Cells(rows[chosen], tags[chosen])


def _allowing_for_unseen_kinds(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """A tag with few known positives may look like anything, most likely an untagged row."""
    unexplained = chance_of_no_other_tag(np.where(np.isnan(labels), probabilities, labels))
    unseen = _UNSEEN_SHARE / (1 + count_labels(labels).yes) * unexplained
    return probabilities + unseen * (1 - probabilities)
