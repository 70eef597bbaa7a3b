"""Arrays with several rows for some examples: a photo as a whole, then each of its tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Views:
    """Indexed by example, as the array of whole photos alone would be.

    Attributes:
        rows: the views of all examples, end to end: pixels, features or logits.
        counts: how many each example has.

    >>> logits = Views(np.array([1, 2, 5, 3]), np.array([1, 3]))
    >>> logits.wholes, logits.highest(logits.rows)
    (array([1, 2]), array([1, 5]))
    """

    rows: Any
    counts: np.ndarray

    @classmethod
    def of(cls, rows: Any) -> Views:
        """`rows` as they are if they are views, or else as one view an example."""
        return rows if isinstance(rows, Views) else cls(rows, np.ones(rows.shape[0], int))

    @classmethod
    def joined(cls, examples: Sequence[np.ndarray]) -> Self:
        return cls(np.concatenate(examples), np.array(list(map(len, examples))))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.rows.shape[1:]

    @property
    def has_tiles(self) -> bool:
        return self.rows.shape[0] > len(self)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def owners(self) -> np.ndarray:
        """The number of each row's example."""
        return np.repeat(np.arange(len(self)), self.counts)

    @property
    def wholes(self) -> Any:
        return self.rows[self.starts] if self.has_tiles else self.rows

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, examples: Any) -> Views:
        return Views(self.rows[self._places(examples)], self.counts[examples])

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each example's part of `rows`, which are laid out like these."""
        return np.split(rows, self.starts[1:])[: len(self)]

    def highest(self, logits: Any) -> np.ndarray:
        """Each example's logits, given each view's: a tag applies if any view shows it."""
        logits = np.asarray(logits)
        return np.maximum.reduceat(logits, self.starts) if self.has_tiles else logits

    def batch(self, examples: np.ndarray) -> tuple[Any, np.ndarray]:
        """The rows of `examples`, and the place among them of each row's owner.

        The shapes follow from the number of examples alone, so that a step compiles once. Spare
        rows repeat a view, which leaves the highest as it is; a crowded batch loses its last tiles.
        """
        size, counts, (mean, most) = len(examples), self.counts[examples], self._tiles_an_example
        places, owners = self._places(examples), np.repeat(np.arange(size), counts)
        wholes_first = np.argsort(places - self.starts[examples][owners], stable=True)
        kept = np.resize(wholes_first, size + min(size * most, math.ceil(size * mean) + most))
        return self.rows[places[kept]], owners[kept].astype(np.int32)

    @cached_property
    def _tiles_an_example(self) -> tuple[float, int]:
        return float(self.counts.mean()) - 1, int(self.counts.max()) - 1

    def _places(self, examples: Any) -> np.ndarray:
        starts, counts = self.starts[examples], self.counts[examples]
        return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
