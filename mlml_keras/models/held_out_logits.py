"""The held-out logit of every label that a model trained on, which is saved with the model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from data_pipelines.labels.convention import Labels, known_cells


@dataclass(frozen=True)
class HeldOutLogits:
    """Cells are found by a one-way digest of their example, and their labels are not kept.

    Attributes:
        digests: of each example that was trained on.
        rows, tags: of each known cell.
        logits: on the head's scale, from a fit without the cell; NaN where there was none.
        head_bias: when they were computed. A head that has been trained since has another.
    """

    digests: np.ndarray
    rows: np.ndarray
    tags: np.ndarray
    logits: np.ndarray
    head_bias: np.ndarray

    @classmethod
    def from_matrix(
        cls, digests: np.ndarray, labels: Labels, logits: np.ndarray, head_bias: np.ndarray
    ) -> Self:
        """Keep the `(examples, tags)` logits of the known cells."""
        rows, tags, _ = known_cells(labels)
        cells = rows.astype(np.int32), tags.astype(np.int32)
        return cls(digests, *cells, logits[cells], head_bias)

    @classmethod
    def from_store(cls, store: Mapping[str, Any]) -> Self | None:
        if "digests" not in store.keys():  # noqa: SIM118 (Keras's store has no `in`)
            return None
        return cls(**{name: np.array(store[name]) for name in cls.__dataclass_fields__})

    def look_up(self, digests: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return two `(examples, tags)` arrays: which cells were trained on, and their logits."""
        distinct, indices = np.unique(digests, return_inverse=True)
        (cells,) = np.nonzero(np.isin(self.digests, distinct)[self.rows])
        position = np.searchsorted(distinct, self.digests[self.rows[cells]]), self.tags[cells]
        is_trained = np.zeros((len(distinct), len(self.head_bias)), bool)
        logits = np.full(is_trained.shape, np.nan, np.float32)
        is_trained[position], logits[position] = True, self.logits[cells]
        return is_trained[indices], logits[indices]

    def move_tags(self, old_of_new: Mapping[int, int], head_bias: np.ndarray) -> Self:
        """Keep the tags in `old_of_new`, for a head with other columns."""
        new_of_old = np.full(len(self.head_bias), -1, np.int32)
        new_of_old[list(old_of_new.values())] = list(old_of_new)
        kept = new_of_old[self.tags] >= 0
        tags = new_of_old[self.tags[kept]]
        return type(self)(self.digests, self.rows[kept], tags, self.logits[kept], head_bias)

    def merge_base_logits(self, earlier: Self, scale: np.ndarray, shift: np.ndarray) -> Self:
        """Add the cells of the model that this one started from, mapped to this head's scale.

        Where both have a cell the earlier logit stands, as the later fit's prior saw its label.
        """
        is_new = ~earlier.look_up(self.digests)[0][self.rows, self.tags]
        mapped = scale[earlier.tags] * earlier.logits + shift[earlier.tags]
        return replace(
            self,
            digests=np.append(self.digests, earlier.digests),
            rows=np.append(self.rows[is_new], earlier.rows + len(self.digests)),
            tags=np.append(self.tags[is_new], earlier.tags),
            logits=np.append(self.logits[is_new], mapped),
        )
