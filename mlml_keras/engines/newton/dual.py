"""Ridge-penalised logistic regression in the dual, which has one unknown for each example.

With `logits = offsets + gram @ coefficients`, the objective is

    sum(weights * temperature * logistic_loss(targets, logits / temperature))
      + coefficients' gram coefficients / 2

It is minimised as in Rasmussen and Williams 2006, algorithm 3.1. At the minimum, one more Newton
step without an example approximates the refit without it (Rad and Maleki 2020).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

_MAX_STEP_COUNT = 30
_LOGIT_TOLERANCE = 0.05  # Convergence is quadratic, so the remaining error is far smaller.


class DualSolution(NamedTuple):
    """The minimiser, and its approximate refits.

    Attributes:
        coefficients: `(examples,)`.
        held_out_coefficients: `(examples, examples)`. Row i is the minimiser without i's group.
    """

    coefficients: np.ndarray
    held_out_coefficients: np.ndarray


def solve_dual(
    gram: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    *,
    temperature: float,
    initial_logits: np.ndarray,
) -> DualSolution:
    """Minimise the module's objective by damped Newton steps.

    Args:
        gram: `(examples, examples)` in float64, the prior covariance of the logits.
        offsets: the prior mean of the logits.
        targets: from 0 to 1.
        weights: positive.
        groups: an integer for each example. The examples of a group are held out together.
        temperature: of the loss.
        initial_logits: where the first step approximates the loss.
    """

    def compute_objective(coefficients: np.ndarray, logits: np.ndarray) -> float:
        losses = temperature * np.logaddexp(0, logits / temperature) - targets * logits
        return weights @ losses + coefficients @ (logits - offsets) / 2

    coefficients, logits, value = np.zeros(len(gram)), initial_logits, np.inf
    for _ in range(_MAX_STEP_COUNT):
        probabilities = expit(logits / temperature)
        curvatures = weights * (probabilities * (1 - probabilities) / temperature + 1e-9)
        responses = logits + weights * (targets - probabilities) / curvatures
        system = gram.copy().T  # It is symmetric, and LAPACK takes columns.
        system[np.diag_indices_from(system)] += 1 / curvatures
        factor = lapack.dpotrf(system, lower=True, overwrite_a=True)[0]
        step = lapack.dpotrs(factor, responses - offsets, lower=True)[0] - coefficients
        logit_step = offsets + gram @ (coefficients + step) - logits
        while np.abs(logit_step).max() > _LOGIT_TOLERANCE:
            if compute_objective(coefficients + step, logits + logit_step) <= value:
                break
            step, logit_step = step / 2, logit_step / 2
        coefficients, logits = coefficients + step, logits + logit_step
        value = compute_objective(coefficients, logits)
        if np.abs(logit_step).max() <= _LOGIT_TOLERANCE:
            break
    triangle = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = triangle + triangle.T
    np.fill_diagonal(inverse, triangle.diagonal())
    return DualSolution(coefficients, _hold_out_groups(coefficients, inverse, groups))


def _hold_out_groups(
    coefficients: np.ndarray, inverse: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Block elimination: for group g, `a - Q[:, g] Q[g, g]^-1 a[g]`, where Q is `inverse`."""
    changes = (coefficients / inverse.diagonal())[:, None] * inverse
    values, sizes = np.unique_counts(groups)
    for group in values[sizes > 1]:
        (members,) = np.nonzero(groups == group)
        block = inverse[np.ix_(members, members)]
        changes[members] = np.linalg.solve(block, coefficients[members]) @ inverse[members]
    return coefficients - changes
