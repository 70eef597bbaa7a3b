"""Matrix completion of labels beside features: MC-Pos (Cabral et al. 2011) and MC-1."""

import numpy as np
from scipy.special import expit

from data_pipelines.errors import InputError
from mlml_keras.baselines.baseline import Baseline

_SHARPNESS = 3.0
_MOST_HALVINGS = 5


class MC1(Baseline):
    """Completes Z = [labels | features | 1] over the training rows and those being scored.

        mu |Z|_nuclear + (sum of feature losses + label_weight * sum of label losses, rescaled)

    A label's loss is `log(1 + exp(-3 y z)) / 3` and a feature's `(z - x)^2 / 2` (Goldberg et al.
    2010). Label losses are rescaled as if there were as many known labels as feature cells. It is
    transductive: the work is in `decision_function`, and a row's scores depend on the other rows.

    Args:
        mu: as a share of the top singular value of Z with its unknowns at zero.
        label_weight: the paper's lambda.
        tol: the relative fall in the objective below which the continuation moves on.
        max_steps: the most steps at each mu of the continuation.
    """

    def __init__(
        self,
        mu: float = 0.02,
        label_weight: float = 0.03,
        *,
        tol: float = 1e-3,
        max_steps: int = 50,
    ) -> None:
        self.mu = mu
        self.label_weight = label_weight
        self.tol = tol
        self.max_steps = max_steps

    def _fit(self, features: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> None:
        self.examples_, self.signs_, self.weights_ = features, signs, weights

    def _scores(self, features: np.ndarray) -> np.ndarray:
        return self.complete(features)[len(self.examples_) :, : self.signs_.shape[1]]

    def complete(self, unlabelled: np.ndarray) -> np.ndarray:
        """Z, by fixed-point continuation: gradient steps and shrinkage at ever smaller mu."""
        observed = self._observed(np.vstack([self.examples_, unlabelled]))
        labels = np.pad(self.signs_ * self.weights_, [(0, len(unlabelled)), (0, 0)])
        completed = np.hstack([labels, observed, np.ones_like(labels[:, :1])])
        top = float(np.sqrt(np.linalg.eigvalsh(completed.T @ completed)[-1]))
        costs = self.weights_ * (self.label_weight * observed.size / max(self.weights_.sum(), 1))
        for share in np.geomspace(1 / 4, self.mu, max(round(-np.log2(self.mu) / 2), 2)):
            completed = self._descend(completed, observed, costs, float(share * top))
        return completed

    def _descend(
        self, completed: np.ndarray, observed: np.ndarray, costs: np.ndarray, mu: float
    ) -> np.ndarray:
        step = 1 / max(1, float(costs.max()) * _SHARPNESS / 4)
        gradient, value, halvings = self._loss(completed, observed, costs)[1], np.inf, 0
        for _ in range(self.max_steps):
            trial, nuclear_norm = _shrink(completed - step * gradient, step * mu)
            self._constrain(trial)
            loss, trial_gradient = self._loss(trial, observed, costs)
            fall = value - (mu * nuclear_norm + loss)
            if fall < 0 and halvings < _MOST_HALVINGS:
                step, halvings = step / 2, halvings + 1
                continue
            completed, gradient, value = trial, trial_gradient, mu * nuclear_norm + loss
            if fall < self.tol * step * value:
                break
        return completed

    def _loss(
        self, completed: np.ndarray, observed: np.ndarray, costs: np.ndarray
    ) -> tuple[float, np.ndarray]:
        labels, features = np.s_[: len(costs), : costs.shape[1]], np.s_[:, costs.shape[1] : -1]
        gradient = np.zeros_like(completed)
        margins = _SHARPNESS * self.signs_ * completed[labels]
        gradient[labels] = -costs * self.signs_ * expit(-margins)
        feature_loss, gradient[features] = self._feature_loss(completed[features], observed)
        return feature_loss + np.sum(costs * np.logaddexp(0, -margins)) / _SHARPNESS, gradient

    def _observed(self, features: np.ndarray) -> np.ndarray:
        return features

    def _feature_loss(self, z: np.ndarray, x: np.ndarray) -> tuple[float, np.ndarray]:
        return np.sum((z - x) ** 2) / 2, z - x

    def _constrain(self, completed: np.ndarray) -> None:
        completed[:, -1] = 1


class MCPos(MC1):
    """`MC1` for histograms: a feature's loss is `(z - x)^2 / (z + x)`, and z stays non-negative.

    Each example is scaled to a mean of 1, which suits the loss's curvature to a step of 1.
    """

    def _observed(self, features: np.ndarray) -> np.ndarray:
        if features.min() < 0:
            raise InputError(
                f"MC-Pos needs features of 0 or more; got {features.min():g}. Use MC1."
            )
        return features / np.maximum(features.mean(axis=1, keepdims=True), 1e-12)

    def _feature_loss(self, z: np.ndarray, x: np.ndarray) -> tuple[float, np.ndarray]:
        ratio = (z - x) / np.maximum(z + x, 1e-12)
        return np.sum(ratio * (z - x)), ratio * (2 - ratio)

    def _constrain(self, completed: np.ndarray) -> None:
        super()._constrain(completed)
        features = completed[:, self.signs_.shape[1] :]
        np.maximum(features, 0, out=features)


def _shrink(matrix: np.ndarray, amount: float) -> tuple[np.ndarray, float]:
    """Lower each singular value by `amount`; also return their new sum. The matrix is tall."""
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    kept = squares > amount**2
    values, vectors = np.sqrt(squares[kept]), vectors[:, kept]
    return (matrix @ vectors * (1 - amount / values)) @ vectors.T, float(np.sum(values - amount))
