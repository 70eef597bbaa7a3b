"""Block coordinate ascent for duals that have one block of variables an example.

    maximise  sum(gains * V) - tr(B' K B) / 2    where B = coefficients(V), each row of V feasible

The training scores are K B. Visiting one example at a time would spend all its time in Python, so
a visit takes a batch of them: it solves all their blocks at once, and an exact line search makes
the joint step safe. The dual therefore never falls.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from mlml_keras.solvers.ranking_grams import Gram

_BATCH_SIZE = 64
_STEPS_A_VISIT = 4
_GAP_SHARE_AN_EPOCH = 0.95
_LONGEST_STEP = 100


class Dual(Protocol):
    """The examples' blocks. Every array has one row an example."""

    @property
    def gains(self) -> np.ndarray:
        """The linear term, in the shape of the variables."""

    def take(self, rows: np.ndarray) -> Self: ...

    def coefficients(self, variables: np.ndarray) -> np.ndarray:
        """The linear map from variables to B."""

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """That map's transpose."""

    def project(self, variables: np.ndarray) -> np.ndarray:
        """The nearest feasible variables."""

    def losses(self, scores: np.ndarray) -> np.ndarray:
        """Each example's term of the primal, C included."""


class DualSolution(NamedTuple):
    """`history` is the dual at each epoch, and `gap` is (primal - dual) / primal at the end."""

    variables: np.ndarray
    scores: np.ndarray
    history: list[float]
    gap: float


def maximise(
    dual: Dual,
    gram: Gram,
    *,
    start: np.ndarray | None = None,
    tolerance: float,
    max_epochs: int,
    seed: int | None = 0,
) -> DualSolution:
    """Ascend from zero, or from a feasible `start`, until the gap is within `tolerance`."""
    variables = np.zeros_like(dual.gains) if start is None else start.copy()
    expansion = gram.expansion(dual.coefficients(variables))
    rng = np.random.default_rng(seed)
    history: list[float] = []
    step = 1.0
    while True:
        scores = expansion.scores()
        margins = dual.margins(scores)
        gained, squared_norm = _row_dots(variables, dual.gains), _row_dots(variables, margins)
        history.append(float(np.sum(gained - squared_norm / 2)))
        gaps = dual.losses(scores) - gained + squared_norm
        gap = float(gaps.sum() / (gaps.sum() + history[-1])) if gaps.sum() > 0 else 0.0
        if gap <= tolerance or len(history) > max_epochs:
            return DualSolution(variables, scores, history, gap)

        for rows in _batches(gaps, rng):
            blocks, before = dual.take(rows), variables[rows]
            variables[rows], step = _ascend(blocks, before, *expansion.visit(rows), step)
            expansion.add(blocks.coefficients(variables[rows] - before))


def _batches(gaps: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The examples that hold nearly all of the gap, shuffled.

    Those with the widest gaps tend to be alike and undo each other's steps, so a greedier choice
    is slower.
    """
    widest_first = np.argsort(-gaps)
    count = 1 + np.argmax(np.cumsum(gaps[widest_first]) >= _GAP_SHARE_AN_EPOCH * gaps.sum())
    rows = rng.permutation(widest_first[: max(count, _BATCH_SIZE)])
    return np.array_split(rows, -(-len(rows) // _BATCH_SIZE))


def _ascend(
    blocks: Dual, variables: np.ndarray, kernel: np.ndarray, scores: np.ndarray, step: float
) -> tuple[np.ndarray, float]:
    """Spectral projected gradient on one batch. A `step` of 1 solves each block as if alone."""
    own_curvature = np.maximum(kernel.diagonal(), 1e-3 * kernel.diagonal().max() + 1e-12)
    own_curvature = own_curvature.reshape(-1, *[1] * (variables.ndim - 1))
    gradient = blocks.gains - blocks.margins(scores)
    for _ in range(_STEPS_A_VISIT):
        move = blocks.project(variables + step / own_curvature * gradient) - variables
        bend = blocks.margins(kernel @ blocks.coefficients(move))
        slope, curvature = float(np.vdot(move, gradient)), float(np.vdot(move, bend))
        if slope <= 0:
            break
        length = slope / max(curvature, slope)
        variables, gradient = variables + length * move, gradient - length * bend
        alone = float(np.vdot(move, own_curvature * move))
        step = alone / max(curvature, alone / _LONGEST_STEP)  # Barzilai and Borwein's step
    return variables, step


def _row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.vecdot(left.reshape(len(left), -1), right.reshape(len(left), -1)).astype(np.float64)
