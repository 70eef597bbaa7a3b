"""An `Objective`'s value and gradient for a stack of models, in NumPy.

The gradient is derived by hand. Tests tie it to `MLMLHead`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from data_pipelines.labels.convention import targets_and_weights
from data_pipelines.views import Views
from mlml_keras.engines.full_batch.scorers import Scorer
from mlml_keras.engines.interface import GUESS_WEIGHT, Problem
from mlml_keras.features.neighbours import normalised_laplacian
from mlml_keras.objective.logistic import LEAST_SOFTENED, TEMPERATURE, softened_targets

type Scorers = Sequence[Scorer]


class StackedObjective:
    """A `Problem` as a function of weights whose bias is for centred features.

    Attributes:
        cell_weights: `(examples, models, tags)`, each over the problem's total weight.
        positive_weights: those times the targets, which are softened if the loss is.
        curvature: `(models, tags)`, the loss's second derivative by each bias at zero kernels.
        penalties: what multiplies each weight's square; broadcastable to the kernels.
    """

    def __init__(
        self,
        problem: Problem,
        scorers: Scorers,
        graph: Callable[[], sparse.csr_array],
        views: Views,
    ) -> None:
        self.problem, self.terms, self.scorers = problem, problem.objective, scorers
        self._graph, self._views, dtype = graph, views, scorers[0].axes.mean.dtype
        labels = np.asarray(problem.labels, dtype)[:, None]
        self.tags = labels.shape[2]

        positive, unknown = self.terms.cell_weights(problem.counts)
        if problem.unknown_factors is not None:
            unknown = unknown * problem.unknown_factors[:, None]
        targets, weights = targets_and_weights(labels, unknown)
        weights *= 1 + (positive - 1) * targets
        if problem.guesses is not None:
            targets = np.where(np.isnan(labels), problem.guesses, targets)
            weights[np.isnan(labels)] = GUESS_WEIGHT
        self.cell_weights = weights * (
            problem.trains_on[:, :, None] / dtype.type(problem.total_weight)
        )
        self.positive_weights = self.cell_weights * targets

        total, self._temperature, self._least = (
            self.cell_weights.sum(axis=0),
            1.0,
            np.zeros(1, dtype),
        )
        if self.terms.loss == "softened":
            self._least = LEAST_SOFTENED * (total - self.positive_weights.sum(axis=0))
            self.positive_weights = self.cell_weights * softened_targets(targets)
            self._temperature = TEMPERATURE
        label = 1 / problem.total_weight  # One more label keeps a tag with none ordinary.
        share = (self.positive_weights.sum(axis=0) + label / 2) / (total + label)
        self.curvature = (total + label) * share * (1 - share) / self._temperature

        self.mean, self.precision = np.zeros((1, 1, 1), dtype), np.ones((1, 1, 1), dtype)
        if self.terms.prior is not None:
            self.mean, self.precision = (part[:, None] for part in self.terms.prior)
        ridges = np.repeat(self.terms.ridges[: len(scorers)], len(scorers[0].axes.mean))
        self.penalties = (ridges / self.tags).astype(dtype)[:, None, None] * self.precision

    @property
    def couples_tags(self) -> bool:
        return bool(self.terms.class_smoothness or self.terms.low_rank or self.terms.group_lasso)

    def smooth_part(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All but the group lasso: each model's and tag's share of the value, and the gradient."""
        logits, pull_back = centred_logits(self.scorers, weights, self._views)
        values, by_logit = self.loss(logits)
        if self.terms.example_smoothness or self.terms.class_smoothness:
            signs = np.tanh(logits / 2)
            pulls = self._pulls(signs)
            values += dots(signs, pulls)
            by_logit += pulls * (1 - signs * signs)
        gradient = pull_back(by_logit)
        penalty, half_gradient = self._ridge(weights[1:] - self.mean)
        gradient[1:] += 2 * half_gradient
        return values + penalty, gradient

    def loss(self, logits: np.ndarray, tags: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Eq. 8 summed over the examples, and its gradient by the logits of `tags`."""
        weights, positive = self.cell_weights[..., tags], self.positive_weights[..., tags]
        # In place where possible: fresh arrays of this size cost as much as the arithmetic.
        chances = logits * (0.5 / self._temperature)
        np.tanh(chances, out=chances)
        softplus = np.abs(chances)  # softplus(x) = max(x, 0) - log(sigmoid(|x|))
        for signs in (chances, softplus):
            signs *= 0.5
            signs += 0.5
        values = dots(weights, np.maximum(logits, 0)) - dots(positive, logits)
        values -= self._temperature * dots(weights, np.log(softplus, out=softplus))
        chances *= weights
        chances -= positive
        return values - np.broadcast_to(self._least, self.curvature.shape)[:, tags], chances

    def group_norms(self, weights: np.ndarray) -> np.ndarray:
        """Each feature's root mean square weight, `(features, models, 1)`: the lasso's terms."""
        return root_mean_squares(weights[1:] - self.mean)

    def lasso(self, weights: np.ndarray) -> float:
        return self.terms.group_lasso * float(self.group_norms(weights).sum())

    @cached_property
    def example_laplacian(self) -> sparse.csr_array:
        """L_examples times its weight, with a node for each example in each model.

        Smoothing cannot reach new rows, so it would look too good if it reached held-out ones.
        """
        edges, trains = self._graph().tocoo(), self.problem.trains_on
        edge, model = np.nonzero(trains[edges.row] & trains[edges.col])
        nodes = [ends[edge] * trains.shape[1] + model for ends in edges.coords]
        similarity = sparse.csr_array((edges.data[edge], nodes), (trains.size,) * 2)
        return self._weighted(similarity, self.terms.example_smoothness)

    @cached_property
    def class_laplacian(self) -> sparse.csr_array:
        """L_tags times its weight."""
        return self._weighted(self.problem.class_graph, self.terms.class_smoothness)

    def _weighted(self, similarity: sparse.csr_array, weight: float) -> sparse.csr_array:
        laplacian = normalised_laplacian(similarity) * (weight / self.problem.total_cells)
        return laplacian.astype(self.cell_weights.dtype)

    def _pulls(self, signs: np.ndarray) -> np.ndarray:
        """Half the gradient of both smoothness terms by Z."""
        by_node = signs.reshape(-1, self.tags)
        pulls = np.zeros_like(by_node)
        if self.terms.example_smoothness:
            pulls += self.example_laplacian @ by_node
        if self.terms.class_smoothness:
            pulls += by_node @ self.class_laplacian * self.problem.trains_on.reshape(-1, 1)
        return pulls.reshape(signs.shape)

    def _ridge(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`penalties.ridge` of each kernel, and half its gradient."""
        if not (low_rank := self.terms.low_rank):
            pull = self.penalties * change
            return dots(pull, change), pull
        root, value, pulls = np.sqrt(self.precision), 0.0, []
        blocks = np.split(change * root, len(self.scorers))
        for ridge, block in zip(self.terms.ridges, blocks, strict=False):
            order = (1, 2, 0) if len(block) >= self.tags else (1, 0, 2)  # For the smaller Gram.
            wide = block.transpose(order)
            gram = np.eye(wide.shape[1], dtype=wide.dtype) + low_rank * wide @ wide.mT
            value += ridge * np.linalg.slogdet(gram)[1][:, None] / (low_rank * self.tags**2)
            pulls.append(
                ridge / self.tags * (np.linalg.inv(gram) @ wide).transpose(np.argsort(order))
            )
        return np.asarray(value), np.concatenate(pulls) * root


def centred_logits(
    scorers: Scorers, weights: np.ndarray, views: Views
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """`(examples, models, tags)` logits, and the map from their gradient to that of `weights`."""
    columns = weights.reshape(len(weights), -1)
    kernels = np.split(columns[1:], len(scorers))
    scores, pull_backs = zip(*(s(k) for s, k in zip(scorers, kernels, strict=True)), strict=True)
    by_view = scores[0]
    by_view += sum(scores[1:], columns[0])
    logits = views.highest(by_view)

    def pull_back(by_logit: np.ndarray) -> np.ndarray:
        by_score = by_logit.reshape(logits.shape)
        if views.has_tiles:  # The highest view takes the gradient, and equal ones share it.
            is_highest = by_view == logits[views.owners]
            ties = np.add.reduceat(is_highest, views.starts, dtype=logits.dtype)
            by_score = is_highest * (by_score / ties.clip(1))[views.owners]
        by_kernel = (pull_back(by_score) for pull_back in pull_backs)
        return np.vstack([by_score.sum(axis=0), *by_kernel]).reshape(weights.shape)

    return logits.reshape(-1, *weights.shape[1:]), pull_back


def dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", left, right)


def root_mean_squares(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...t,...t->...", rows, rows) / rows.shape[-1])[..., None]
