"""What a selection holds fixed, and how far it searches for the rest."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from data_pipelines.labels.convention import Labels, count_labels
from data_pipelines.matrices import SAMPLE_SIZE
from mlml_keras.objective.definition import Objective

_PILOT_POSITIVE_COUNT = 150


@dataclass(frozen=True)
class Settings:
    """The arguments of a selection, other than its features and labels.

    Attributes:
        objective: where the search starts.
        free: the fields of the objective that it may change.
        relative_ridges: "ridge" and "patch_ridge", in place of the objective's, on a scale that
            suits any backbone and any number of labels: a ridge on a tag's summed
            loss, over the root of its number of labels, for features of total variance 1.
        class_similarity: as `MLMLHead` takes it.
        name_moments: for `calibrate`.
        unknown_factors: as in `Problem`.
        folds: how many parts the rows are split into.
        one_fold: hold out only the first of them.
        self_training_rounds: the most.
        max_trial_count: of the search.
        seed: for the folds.
    """

    objective: Objective
    free: frozenset[str] = frozenset()
    relative_ridges: Mapping[str, float] = field(default_factory=dict)
    class_similarity: str | ArrayLike = "cooccurrence"
    name_moments: np.ndarray | None = None
    unknown_factors: np.ndarray | None = None
    folds: int = 4
    one_fold: bool = False
    self_training_rounds: int = 0
    max_trial_count: float = math.inf
    seed: int | None = 0

    def for_tags(self, tags: np.ndarray) -> Self:
        graph, moments, factors = self.class_similarity, self.name_moments, self.unknown_factors
        return replace(
            self,
            objective=self.objective.for_tags(tags),
            class_similarity=graph
            if isinstance(graph, str)
            else sparse.csr_array(graph)[tags][:, tags],
            name_moments=None if moments is None else moments[:, tags],
            unknown_factors=None if factors is None else factors[:, tags],
        )

    def for_pilot(self, labels: Labels) -> Self:
        """With one fold, if these labels are so many that one can compare trials; else `self`."""
        positive_count = count_labels(labels).yes.sum() / self.folds
        is_enough = len(labels) >= SAMPLE_SIZE and positive_count >= _PILOT_POSITIVE_COUNT
        return replace(self, one_fold=True) if is_enough and not self.one_fold else self
