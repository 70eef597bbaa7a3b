"""The engine for features that fit in memory."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from data_pipelines.matrices import BLOCK_SIZE, Matrix
from data_pipelines.views import Views
from mlml_keras.engines.full_batch.lbfgs import lbfgs
from mlml_keras.engines.full_batch.proximal import fista
from mlml_keras.engines.full_batch.scorers import LinearScorer, PoolingScorer, Scorer
from mlml_keras.engines.full_batch.stacked_objective import StackedObjective, centred_logits
from mlml_keras.engines.interface import Problem, Solution
from mlml_keras.features.neighbours import neighbour_graph
from mlml_keras.features.principal_axes import LEADING
from mlml_keras.layers.positions import split_positions
from mlml_keras.objective.pooling import SHARPNESS

type Solver = Callable[[StackedObjective, np.ndarray, float, int], Solution]

TOLERANCE, MOST_STEPS = 1e-4, 500

# Held-out loss settles long before the objective does.
_TRIAL_STEPS = 5
# Pooling makes the objective non-convex, and its long tail of small gains does not generalise.
_MOST_POOLING_STEPS: dict[Solver, int] = {lbfgs: 16, fista: 64}


class FullBatchEngine:
    """An `Engine` for the logistic and the softened loss.

    Args:
        features: what `MLMLHead` takes, for all examples or their views.
        sharpness: of the pooling.
        max_steps: the most evaluations of the objective in `solve`. By default, few with pooling.
    """

    def __init__(
        self,
        features: Matrix | Views,
        *,
        sharpness: float = SHARPNESS,
        max_steps: int | None = None,
    ) -> None:
        self._views = Views.of(features)
        whole, patches = split_positions(self._views.rows, np)
        whole = whole if sparse.issparse(whole) else np.ascontiguousarray(whole)
        self.shape, self.max_steps = features.shape, max_steps
        self._whole = LinearScorer(whole, LEADING if patches is None else whole.shape[1])
        self._scorers: list[Scorer] = [self._whole]
        if patches is not None:
            self._scorers.append(PoolingScorer(patches, sharpness))
        self.variances = tuple(scorer.axes.total_variance for scorer in self._scorers)
        self._mean = np.concatenate([scorer.axes.mean for scorer in self._scorers])
        self._graphs: dict[int | None, sparse.csr_array] = {}

    def advance(self, problem: Problem, start: np.ndarray) -> np.ndarray:
        ends = []
        for stack in self._stacks(start):
            objective = self.objective(problem.for_models(stack))
            ends.append(self._minimise(objective, start[:, stack], TOLERANCE, _TRIAL_STEPS))
        return np.hstack([end.weights for end in ends])

    def solve(self, problem: Problem, start: np.ndarray, tolerance: float = TOLERANCE) -> Solution:
        pools = len(self._scorers) > 1
        steps = self.max_steps or (_MOST_POOLING_STEPS[_solver(problem)] if pools else MOST_STEPS)
        return self._minimise(self.objective(problem), start, tolerance, steps)

    def logits(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        stacks = (self.centred(weights[:, stack]) for stack in self._stacks(weights))
        logits = (centred_logits(self._scorers, stack, self._views)[0] for stack in stacks)
        return np.hstack([block[rows] for block in logits])

    def embeddings(self) -> np.ndarray:
        return self._whole.axes.project(Views(self._whole.vectors, self._views.counts).wholes)

    def objective(self, problem: Problem) -> StackedObjective:
        """The function that is minimised, which takes `centred` weights."""
        graph = partial(self._example_graph, problem.objective.neighbours)
        return StackedObjective(problem, self._scorers, graph, self._views)

    def centred(self, weights: np.ndarray, *, undo: bool = False) -> np.ndarray:
        """`weights`, with the bias that gives the same logits on centred features."""
        moved = weights.astype(self._mean.dtype, order="C")
        moved[0] += (-1 if undo else 1) * np.tensordot(self._mean, moved[1:], 1)
        return moved

    def _stacks(self, weights: np.ndarray) -> list[np.ndarray]:
        """The numbers of the models, in groups that are small enough to evaluate together."""
        size, models, tags = weights.shape
        together = max(BLOCK_SIZE // (max(self._views.rows.shape[0], size) * tags), 1)
        return np.split(np.arange(models), range(together, models, together))

    def _minimise(
        self, objective: StackedObjective, start: np.ndarray, tolerance: float, max_steps: int
    ) -> Solution:
        solution = _solver(objective.problem)(objective, self.centred(start), tolerance, max_steps)
        return solution._replace(weights=self.centred(solution.weights, undo=True))

    def _example_graph(self, neighbours: int | None) -> sparse.csr_array:
        if neighbours not in self._graphs:
            count = neighbours or self.shape[0]
            self._graphs[neighbours] = neighbour_graph(self.embeddings(), neighbours=count)
        return self._graphs[neighbours]


def _solver(problem: Problem) -> Solver:
    return fista if problem.objective.group_lasso else lbfgs
