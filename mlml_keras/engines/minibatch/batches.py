"""The batches of one run. A step's number decides its batch, whatever the devices."""

import math
from typing import Protocol

import numpy as np
import tensorflow as tf

from data_pipelines.datasets.batches import shuffled
from data_pipelines.labels.batches import Strips, known_by_row, label_batches
from data_pipelines.matrices import Matrix, dense
from data_pipelines.views import Views
from mlml_keras.engines.interface import GUESS_WEIGHT, Problem
from mlml_keras.objective.class_graph import strongest_links
from mlml_keras.settings import Auto

_LARGEST_BATCH, _FLOATS_A_BATCH = 4096, 2**25
# The smoothness terms need every tag's logit and a graph, so they see fewer rows a step.
_SMOOTHED_ROWS = 256


class FeatureRows(Protocol):
    """Features that give an array for some row numbers, as a memory map does."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> Matrix: ...


class Batches:
    """All that `batch_objective` needs at each step, for one model of a problem.

    Args:
        features: of every row.
        problem: what to minimise.
        model: which of its models.
        size: the units in a batch, over all replicas. A unit is a row, or a strip of its cells.

    Attributes:
        floats: how many a batch computes with, as a measure of its cost.
        steps_an_epoch: over the rows that the model trains on.
    """

    def __init__(self, features: Views, problem: Problem, model: int, size: int | Auto) -> None:
        self._features, self._problem = features, problem
        self._guesses = None if problem.guesses is None else problem.guesses[:, model]
        self._positive_weight, unknown_weight = problem.objective.cell_weights(problem.counts)
        if self._guesses is not None:
            unknown_weight = np.full_like(unknown_weight, GUESS_WEIGHT)
        # Laid out over every model's rows, so that folds and the whole data share compiled shapes.
        teach = (known_by_row(problem.labels) > 0) | unknown_weight.any()
        self._cells = label_batches(problem.labels, np.flatnonzero(teach), unknown_weight)
        self._units = np.flatnonzero(problem.trains_on[self._cells.rows, model])
        self._rows = np.flatnonzero(problem.trains_on[:, model])

        *positions, width = features.shape[1:]
        views = math.ceil(features.counts.mean() - 0.5)
        floats = views * math.prod(positions) * (width + self._cells.width)
        if isinstance(self._cells, Strips):
            floats += width * self._cells.width  # Each cell gathers its tag's weights.
        if size == "auto":  # A power of two, so that replicas can share it evenly.
            most = min(_LARGEST_BATCH, _FLOATS_A_BATCH / floats, len(self._cells.rows) / 4)
            size = 2 ** round(math.log2(max(most, 32)))
        self.size, self.floats = size, floats * size
        self.steps_an_epoch = math.ceil(len(self._units) / size)

    def deal(self, steps: int, replicas: int, seed: int) -> None:
        """Decide which rows each replica gets at each step."""
        rng, row_bytes = np.random.default_rng(seed), 4 * math.prod(self._features.shape[1:])

        def dealt(items: np.ndarray, size: int) -> np.ndarray:
            shape = steps, replicas, math.ceil(size / replicas)
            passes = range(math.ceil(math.prod(shape) / len(items)))
            return np.resize([items[shuffled(len(items), row_bytes, rng)] for _ in passes], shape)

        self._picks = dealt(self._units, self.size)
        self._draws = rng.integers(2**31, size=self._picks.shape, dtype=np.int32)
        self._terms = self._weights_of_terms(self._picks.shape[2])
        self._smoothed = None
        if self._terms.keys() & {"example_smoothness", "class_smoothness"}:
            self._smoothed = dealt(self._rows, min(self.size, _SMOOTHED_ROWS, len(self._rows)))

    def batch(self, step: int, replica: int) -> dict[str, np.ndarray]:
        units = self._picks[step, replica]
        rows, cells = self._cells.rows[units], self._cells.batch(units, self._draws[step, replica])
        views, owners = self._features.batch(rows)
        batch = {**self._terms, **cells._asdict(), "features": dense(views)}
        if self._features.has_tiles:
            batch["owners"] = owners
        if self._guesses is not None:
            batch["guesses"] = dense(self._guesses[rows[:, None], cells.tags])
        if self._smoothed is not None:
            batch["smoothed"] = dense(self._features[self._smoothed[step, replica]].wholes)
        return batch

    def load(self, numbers: tf.data.Dataset) -> tf.data.Dataset:
        like = self.batch(0, 0)

        @tf.autograph.experimental.do_not_convert
        def loaded(*number: tf.Tensor) -> dict[str, tf.Tensor]:
            types = [array.dtype for array in like.values()]
            parts = tf.numpy_function(lambda *n: [*self.batch(*n).values()], number, types)
            return {
                name: tf.ensure_shape(part, like[name].shape)
                for name, part in zip(like, parts, strict=True)
            }

        return numbers.map(loaded).prefetch(2)

    def _weights_of_terms(self, units_a_replica: int) -> dict[str, np.ndarray]:
        """They are scaled so that a batch estimates the whole. A term of no weight is left out."""
        objective, graph = self._problem.objective, self._problem.class_graph
        share = len(self._rows) * graph.shape[0] / np.sum(self._problem.counts)
        weights = {
            "loss": len(self._units) / units_a_replica / self._problem.total_weight,
            "ridges": objective.ridges,
            "group_lasso": objective.group_lasso,
            "example_smoothness": share * objective.example_smoothness,
            "class_smoothness": share * objective.class_smoothness,
        }
        terms = {name: dense(weight) for name, weight in weights.items() if weight}
        if objective.class_smoothness:
            tags, links = strongest_links(graph, np.diff(graph.indptr).max(initial=1))
            terms |= {"linked_tags": tags, "link_weights": dense(links)}
        return terms | {"positive_weight": dense(self._positive_weight)}
