"""What an engine is asked and what it answers.

Weights are `(1 + features, models, tags)`: the bias, the kernel, then any patch kernel. The models
of a stack, such as folds, share a problem and differ in the rows that they train on.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from data_pipelines.labels.convention import LabelCounts, Labels, count_labels, label_columns
from mlml_keras.objective.definition import Objective

GUESS_WEIGHT = 0.3  # Of a pseudo-label, where a known label has 1.


@dataclass(frozen=True)
class Problem:
    """An objective and its labels.

    Every model divides its loss by `total_weight`, and its smoothness terms by `total_cells`,
    whichever rows it trains on. So the weights that suit a fold suit the whole data.

    Attributes:
        objective: what to minimise.
        labels: `(examples, tags)`.
        class_graph: `(tags, tags)` similarities, for class smoothness.
        trains_on: `(examples, models)`. No term of a model sees the rows where this is false.
        guesses: `(examples, models, tags)` pseudo-labels. With them, an unknown cell has that
            target at `GUESS_WEIGHT`; without, it is a negative at the objective's unknown weight.
        sampled_from: the whole data's counts, if `labels` are some of its rows.
        unknown_factors: `(examples, tags)`, which multiply the weights of unknown cells that count
            as negatives. The minibatch engine takes none.
    """

    objective: Objective
    labels: Labels
    class_graph: sparse.csr_array
    trains_on: np.ndarray
    guesses: np.ndarray | None = None
    sampled_from: LabelCounts | None = None
    unknown_factors: np.ndarray | None = None

    def for_models(self, models: np.ndarray) -> Self:
        guesses = None if self.guesses is None else self.guesses[:, models]
        return replace(self, trains_on=self.trains_on[:, models], guesses=guesses)

    def for_tags(self, tags: np.ndarray) -> Self:
        """The problem of some tags, with the same minimum for them if no term couples cells."""
        factor = float(self.tag_weights.mean() / self.tag_weights[tags].mean())
        ridge, patch_ridge = (factor * ridge for ridge in self.objective.ridges)
        objective = self.objective.for_tags(tags).but(ridge=ridge, patch_ridge=patch_ridge)
        labels, graph = label_columns(self.labels, tags), self.class_graph[tags][:, tags]
        factors = None if self.unknown_factors is None else self.unknown_factors[:, tags]
        return type(self)(objective, labels, graph, self.trains_on, unknown_factors=factors)

    @cached_property
    def counts(self) -> LabelCounts:
        return self.sampled_from or count_labels(self.labels)

    @property
    def total_cells(self) -> int:
        return int(np.sum(self.counts))

    @cached_property
    def tag_weights(self) -> np.ndarray:
        """The summed weight of each tag's cells, guesses aside."""
        positive, unknown = self.objective.cell_weights(self.counts)
        return positive * self.counts.yes + self.counts.no + unknown * self.counts.unknown

    @property
    def total_weight(self) -> float:
        return float(self.tag_weights.sum())


class Solution(NamedTuple):
    """The weights, the summed objective at each step, and the last distance from optimality."""

    weights: np.ndarray
    history: list[float]
    stationarity: float


class Engine(Protocol):
    """Holds the features of every example, and knows nothing of where a problem came from.

    Attributes:
        shape: of the features, as `MLMLHead` takes them, examples first.
        variances: the total variance of each kernel's input, which sets the scale of its ridge.
    """

    shape: tuple[int, ...]
    variances: tuple[float, ...]

    def advance(self, problem: Problem, start: np.ndarray) -> np.ndarray:
        """The weights after a short run. Every call gets the same budget, so trials are fair."""
        ...

    def solve(self, problem: Problem, start: np.ndarray) -> Solution:
        """The minimiser, as nearly as is worth the time."""
        ...

    def logits(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`(rows, models, tags)`, for ascending row numbers."""
        ...

    def embeddings(self) -> np.ndarray:
        """A short vector for each example, in which to seek its neighbours and its copies."""
        ...
