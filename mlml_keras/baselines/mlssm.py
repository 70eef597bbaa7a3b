"""MLSSM: least squares with a subspace shared between tags (Ji, Tang, Yu and Ye 2008)."""

import numpy as np
from scipy import linalg

from mlml_keras.baselines.baseline import Baseline


class MLSSM(Baseline):
    """`|X W - Y|^2 / n + alpha |W - Q Q' W|^2 + beta |W|^2` over W and orthonormal Q.

    Y is +1 or -1. The method has no notion of an unknown label, so that is a target of 0.

    Args:
        alpha: the pull towards the subspace; 0 gives ridge regression.
        beta: the ridge, above 0.
        rank: the subspace's; by default the largest multiple of 5 below the number of tags.
    """

    def __init__(self, alpha: float = 1e-3, beta: float = 1e-3, rank: int | None = None) -> None:
        self.alpha = alpha
        self.beta = beta
        self.rank = rank

    def _fit(self, features: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> None:
        targets, centre = signs * weights, features.mean(axis=0, dtype=np.float64)
        centred = features - centre
        identity = np.eye(len(centre))
        moments = centred.T @ centred / len(centred) + (self.alpha + self.beta) * identity
        correlations = centred.T @ targets / len(centred)

        inverse = linalg.inv(moments)
        ridge_weights = inverse @ correlations
        vectors = linalg.eigh(ridge_weights @ ridge_weights.T, identity - self.alpha * inverse)[1]
        rank = self.rank or max(5 * ((targets.shape[1] - 1) // 5), 1)
        subspace = np.linalg.qr(vectors[:, -rank:]).Q

        self.coef_ = linalg.solve(moments - self.alpha * subspace @ subspace.T, correlations)
        self.intercept_ = targets.mean(axis=0) - centre @ self.coef_

    def _scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.coef_ + self.intercept_
