"""A second linear stage, in which each tag borrows from the other tags' held-out logits."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.engines.interface import Problem
from mlml_keras.objective.definition import Objective, Prior
from mlml_keras.selection.cross_validation import Folds
from mlml_keras.selection.procedure import Selection

_RIDGE = 40.0  # On the summed loss: a tag's weight on another has a prior deviation of 0.11.
_TAGS_A_BLOCK = 300  # Tags mix within blocks, so that memory grows in step with them.


def with_mixed_tags(selection: Selection) -> Selection:
    """Fold the mixing into the weights, and calibrate again on logits mixed out of fold."""
    cells, best, size = selection.validation, selection.search.best, selection.weights.shape[1]
    if size == 1 or not len(cells.rows):
        return selection
    folds = selection.search.validator
    assert isinstance(folds, Folds)
    rows = np.arange(len(cells.fold_of_row))
    scores = folds.engine.logits(best.weights, rows)
    scores = (scores - scores.mean(axis=0))[rows, cells.fold_of_row]
    # Mixing changes each logit about its mean, and leaves that mean to the calibration.
    final = folds.engine.logits(selection.solution.weights, rows)[:, 0].mean(axis=0)

    weights, changes = selection.weights.copy(), np.empty_like(scores)
    for tags in np.array_split(np.arange(size), math.ceil(size / _TAGS_A_BLOCK)):
        mixings = _mixings(best.problem, tags, scores[:, tags], final[tags])
        changes[:, tags] = np.tensordot(scores[:, tags], mixings, 1)[rows, cells.fold_of_row]
        mixing = mixings.mean(axis=1)
        weights[:, tags] += weights[:, tags] @ mixing
        weights[0, tags] -= final[tags] @ mixing

    logits = selection.logits + changes[cells.rows, cells.tags]
    calibration, sampling = cells.calibrate(logits)
    solution = selection.solution._replace(weights=weights[:, None])
    return selection._replace(
        solution=solution, logits=logits, calibration=calibration, sampling=sampling
    )


def _mixings(
    first: Problem, tags: np.ndarray, scores: np.ndarray, biases: np.ndarray
) -> np.ndarray:
    """`(tags, folds, tags)`: what each fold adds to the identity."""
    identity = np.eye(len(tags), dtype=np.float32)
    unknown_weight = first.objective.for_tags(tags).unknown_weight
    objective = Objective(
        loss=first.objective.loss,
        unknown_weight=unknown_weight,
        prior=Prior(identity, np.ones_like(identity)),
    )
    labels = np.asarray(first.labels)[:, tags]
    problem = Problem(objective, labels, sparse.csr_array(identity.shape), first.trains_on)
    problem = replace(
        problem, objective=objective.but(ridge=_RIDGE * len(tags) / problem.total_weight)
    )
    start = np.repeat(np.vstack([biases, identity])[:, None], first.trains_on.shape[1], axis=1)
    weights = FullBatchEngine(scores).solve(problem, start, tolerance=1e-3).weights
    own = np.diagonal(weights[1:], axis1=0, axis2=2).clip(0.5)  # Calibration sets the scale.
    return weights[1:] / own * (1 - identity[:, None])
