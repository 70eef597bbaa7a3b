"""Platt's sigmoid for each tag, `p = sigmoid(slope * logit + offset)`, under a Gaussian prior.

It has two likelihoods. If cells were labelled regardless of their labels, each known cell gives
P(label | logit). If they were labelled because of their labels, as in a case-control study, it
gives P(logit | label) = P(label | logit) P(logit) / P(label). There the logits of all cells supply
P(logit), and the prevalence P(label) is the mean of p over them.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit

from mlml_keras.selection.shrinkage import SharedPrior, posterior_mode

_BIN_COUNT = 40


class Histogram(NamedTuple):
    """Cells grouped by tag and logit, so that a fit's cost does not grow with the examples.

    Attributes:
        logit: `(tags, bins)`, the mean in each bin.
        cells: `(3, tags, bins)`, the positive, the negative and the unknown ones.
    """

    logit: np.ndarray
    cells: np.ndarray

    @classmethod
    def from_cells(
        cls,
        tags: np.ndarray,
        labels: np.ndarray,
        logits: np.ndarray,
        weights: np.ndarray,
        *,
        tag_count: int,
    ) -> Self:
        """From one value a cell. `weights` is how many cells each stands for."""
        low, high = np.full((2, tag_count), [[np.inf], [-np.inf]], logits.dtype)
        np.minimum.at(low, tags, logits)
        np.maximum.at(high, tags, logits)
        position = (logits - low[tags]) / np.maximum(high - low, 1e-6)[tags] * (_BIN_COUNT - 1)
        bins = position.astype(np.intp) + _BIN_COUNT * tags

        def sum_by_bin(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(bins, weights * values, tag_count * _BIN_COUNT)
            return sums.reshape(tag_count, _BIN_COUNT)

        kinds = np.fmax(labels, 0), np.fmax(1 - labels, 0), np.isnan(labels)
        cells = np.stack([sum_by_bin(kind) for kind in kinds])
        return cls(sum_by_bin(logits) / np.maximum(cells.sum(axis=0), 1e-12), cells)

    @property
    def density(self) -> np.ndarray:
        """The fraction of each tag's cells in each bin; uniform for a tag with none."""
        sizes = self.cells.sum(axis=0) + 1e-12
        return sizes / sizes.sum(axis=1, keepdims=True)

    def compute_moments(self) -> np.ndarray:
        """`(2, tags)`: the mean and the standard deviation of the logits."""
        mean = np.vecdot(self.density, self.logit)
        return np.stack([mean, np.vecdot(self.density, (self.logit - mean[:, None]) ** 2) ** 0.5])


class Sigmoid(NamedTuple):
    """One slope and one offset for each tag."""

    slope: np.ndarray
    offset: np.ndarray

    def compute_log_odds(self, histogram: Histogram) -> np.ndarray:
        return self.slope[:, None] * histogram.logit + self.offset[:, None]


class PlattPrior(NamedTuple):
    """A Gaussian on each tag's log slope, and on its log-odds at the decision boundary.

    Attributes:
        mean: the sigmoid to expect.
        own: `(tags, 2)`, the standard deviations of what is particular to a tag.
        sharing: `(tags, 2, shared)`, the loadings of standard normal factors that tags share.
    """

    mean: Sigmoid
    own: np.ndarray
    sharing: np.ndarray


def fit_sigmoid(
    histogram: Histogram, prior: PlattPrior, *, case_control: bool
) -> tuple[Sigmoid, np.ndarray]:
    """Return the posterior mode, and each tag's log evidence by Laplace's approximation."""
    density, prior_odds = histogram.density, prior.mean.compute_log_odds(histogram)
    positives, negatives = histogram.cells[:2]
    # Platt's targets, over all tags: else a few labels that separate would mean certainty.
    flipped = positives / (positives.sum() + 2) - negatives / (negatives.sum() + 2)
    counts = np.stack([positives - flipped, negatives + flipped])
    boundary = density * expit(prior_odds) * expit(-prior_odds) + 1e-30
    pivot = np.average(prior_odds, axis=1, weights=boundary)
    signs = np.array([1.0, -1.0])[:, None, None]

    def compute_terms(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return log P(label | logit), `(2, tags, bins)`, and the log-odds' Jacobian."""
        scaled = np.exp(parameters[:, :1]) * (prior_odds - pivot[:, None])
        log_odds = scaled + (pivot + parameters[:, 1])[:, None]
        return log_expit(signs * log_odds), np.stack([scaled, np.ones_like(scaled)], axis=-1)

    def compute_loss(parameters: np.ndarray) -> np.ndarray:
        log_likelihoods = compute_terms(parameters)[0]
        if case_control:
            marginals = np.vecdot(density, np.exp(log_likelihoods)) + 1e-300
            log_likelihoods = log_likelihoods - np.log(marginals)[..., None]
        return -np.sum(counts * log_likelihoods, axis=(0, 2))

    def compute_derivatives(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the loss's gradient and the Fisher information."""
        log_likelihoods, jacobian = compute_terms(parameters)
        likelihoods = np.exp(log_likelihoods)
        scores = (signs * likelihoods[::-1])[..., None] * jacobian
        expected_counts = likelihoods * counts.sum(axis=0)
        if case_control:
            conditionals = density * likelihoods + 1e-300
            conditionals /= conditionals.sum(axis=2, keepdims=True)
            scores -= np.vecmat(conditionals, scores)[:, :, None]
            expected_counts = conditionals * counts.sum(axis=2, keepdims=True)
        fisher = (scores * expected_counts[..., None]).mT @ scores
        return -np.vecmat(counts, scores).sum(axis=0), fisher.sum(axis=0)

    parameters, log_evidence = posterior_mode(
        SharedPrior(np.zeros_like(prior.own), prior.own, prior.sharing),
        compute_loss,
        compute_derivatives,
    )
    scale = np.exp(parameters[:, 0])
    offset = scale * (prior.mean.offset - pivot) + pivot + parameters[:, 1]
    return Sigmoid(scale * prior.mean.slope, offset), log_evidence
