"""What each row should score, and the loss of missing it: the frozen head's own problem."""

import numpy as np
from keras import ops

from data_pipelines.labels.batches import known_by_row
from data_pipelines.matrices import dense
from data_pipelines.views import Views
from mlml_keras.engines.interface import GUESS_WEIGHT, Problem
from mlml_keras.engines.minibatch.batch_objective import summed_loss
from mlml_keras.layers.mlml_head import MLMLHead
from mlml_keras.objective.logistic import logistic_loss
from mlml_keras.objective.tensors import Tensor

_GROUP_SIZE = 8


class Targets:
    """Tags that the labels do not teach learn from the frozen model, or the backbone would drift.

    Args:
        problem: of the `taught` tags. Its first model is the one to go on from.
        taught: their numbers.
        frozen: the head of all tags.
        features: what it takes.

    Attributes:
        rows: those that have something to teach, and are not held out.
        guesses: the pseudo-labels, if the problem has any. They may be replaced.
    """

    def __init__(
        self, problem: Problem, taught: np.ndarray, frozen: MLMLHead, features: Views
    ) -> None:
        self._problem, self._frozen, self._features = problem, frozen, features
        self.taught, self._others = taught, np.setdiff1d(np.arange(frozen.num_tags), taught)
        self.guesses = None if problem.guesses is None else dense(problem.guesses[:, 0])
        self._positive_weight, self._unknown_weight = problem.objective.cell_weights(problem.counts)
        if self.guesses is not None:
            self._unknown_weight = np.full_like(self._unknown_weight, GUESS_WEIGHT)
        blanks_teach = self._unknown_weight.any() or self._others.size > 0
        teach = (known_by_row(problem.labels) > 0) | blanks_teach
        self.rows = np.flatnonzero(teach & problem.trains_on[:, 0])
        weight = problem.total_weight + len(self._others) * len(features)
        self._weight_a_row = float(weight / teach.sum())

    def of_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labels, the targets of their unknown cells, and the frozen model's logits."""
        labels = self._problem.labels[rows]
        guesses = np.zeros_like(labels) if self.guesses is None else self.guesses[rows]
        return labels, guesses, self.frozen_logits(rows)

    def frozen_logits(self, rows: np.ndarray) -> np.ndarray:
        views = self._features[rows]
        return views.highest(self._frozen(views.rows))

    def loss(self, logits: Tensor, labels: Tensor, guesses: Tensor, frozen: Tensor) -> Tensor:
        """Over a batch's usual weight, not its own, so that a label counts alike in any batch."""
        logits = _without_drift(logits, frozen)
        taught = ops.take(logits, self.taught, axis=1)
        weights = self._unknown_weight, self._positive_weight
        total = summed_loss(self._problem.objective.loss, labels, taught, *weights, guesses)
        # The plain loss is least at the frozen model's own logits, and the others are not.
        copying = logistic_loss(ops.sigmoid(frozen), logits)
        total += ops.sum(ops.take(copying, self._others, axis=1))
        return total / (self._weight_a_row * logits.shape[0])


def _without_drift(logits: Tensor, frozen: Tensor) -> Tensor:
    """Give each group of rows the frozen model's mean logits.

    A fitted head is so sharp that a step's slight shift of all features would swamp the gradient.
    The groups are small so that dividing a batch among devices changes nothing.
    """
    size = logits.shape[0]
    if size < _GROUP_SIZE / 2:
        return logits
    group = np.arange(size) * max(size // _GROUP_SIZE, 1) // size
    together = dense(group[:, None] == group)
    return logits - ops.matmul(together / together.sum(axis=1), logits - frozen)
