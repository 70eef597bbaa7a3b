"""The posterior mode of a few parameters a tag, under a Gaussian prior that ties tags together."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MAX_STEP_COUNT = 40
_TOLERANCE = 1e-3  # In prior standard deviations.


class SharedPrior(NamedTuple):
    """`parameters = mean + own * u + sharing @ v`, where each tag's u and the one v are N(0, I).

    Attributes:
        mean: `(tags, parameters)`.
        own: `(tags, parameters)`.
        sharing: `(tags, parameters, shared)`.
    """

    mean: np.ndarray
    own: np.ndarray
    sharing: np.ndarray

    def deviations(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        return self.own * u + self.sharing @ v


def posterior_mode(
    prior: SharedPrior,
    loss: Callable[[np.ndarray], np.ndarray],
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    """The parameters, by Fisher scoring; and each tag's log evidence, by Laplace's approximation.

    Args:
        prior: of the parameters.
        loss: from the parameters to each tag's negative log-likelihood.
        derivatives: likewise, to its gradient and its Fisher information.
    """

    def evaluate(u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, float]:
        by_tag = loss(prior.mean + prior.deviations(u, v)) + np.sum(u**2, axis=1) / 2
        return by_tag, by_tag.sum() + v @ v / 2

    _, own, sharing = prior
    u, v = np.zeros_like(own), np.zeros(sharing.shape[2])
    by_tag, total = evaluate(u, v)
    for _ in range(_MAX_STEP_COUNT):
        gradient, fisher = derivatives(prior.mean + prior.deviations(u, v))
        # The tags meet only in v, so its step comes first, from a Schur complement.
        precision = own[:, :, None] * fisher * own[:, None] + np.eye(own.shape[1])
        covariance, cross = np.linalg.inv(precision), own[:, :, None] * fisher @ sharing
        alone, coupled = np.matvec(covariance, own * gradient + u), covariance @ cross
        schur = np.sum(sharing.mT @ fisher @ sharing - cross.mT @ coupled, axis=0) + np.eye(len(v))
        pull = np.sum(np.vecmat(gradient, sharing) - np.vecmat(alone, cross), axis=0) + v
        v_step = np.linalg.solve(schur, pull)
        u_step = alone - coupled @ v_step

        # The loss need not be convex, so no step exceeds one prior standard deviation.
        length = max(np.abs(u_step).max(initial=0), np.abs(v_step).max(initial=0))
        fraction = 1 / max(length, 1)
        while fraction * length > _TOLERANCE:
            trial = u - fraction * u_step, v - fraction * v_step
            if (evaluation := evaluate(*trial))[1] < total:
                break
            fraction /= 2
        else:
            break
        (u, v), (by_tag, total) = trial, evaluation
    return prior.mean + prior.deviations(u, v), np.linalg.slogdet(covariance)[1] / 2 - by_tag
