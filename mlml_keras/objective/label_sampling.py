"""How each tag's known cells were selected, and how common the tag really is.

People label what they see: mostly positives. Then the known cells overstate the prevalence, and the
unknown ones hold the negatives that are missing.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaln, expit

from data_pipelines.labels.convention import LabelCounts

# Beta priors on the fraction of positives among the known cells.
_RANDOM_FRACTION, _ONE_SIDED_FRACTION = (1.0, 1.5), (4.0, 0.1)
# A posterior below this counts as zero, so that a random sample's unknown cells have no weight.
_MIN_BIAS = 0.15


class LabelSampling(NamedTuple):
    """One estimate for each tag.

    Attributes:
        counts: of the cells that it describes.
        bias: from 0 to 1, the belief that positives were likelier to be labelled than negatives.
        hidden_share: the share of positives among the unknown cells, if they were.
    """

    counts: LabelCounts
    bias: np.ndarray
    hidden_share: np.ndarray

    @classmethod
    def from_counts(cls, counts: LabelCounts) -> Self:
        """A first estimate, before any model has scored the unknown cells."""
        one_sided, random = (
            _compute_count_evidence(counts.yes, counts.no, prior)
            for prior in (_ONE_SIDED_FRACTION, _RANDOM_FRACTION)
        )
        return cls(counts, compute_bias(one_sided - random, counts), get_default_prevalence(counts))

    @property
    def is_biased(self) -> np.ndarray:
        return self.bias > 0.5

    @property
    def prevalence(self) -> np.ndarray:
        """The share of all examples that each tag applies to."""
        positive, negative, unknown = self.counts
        hidden = self.bias * self.hidden_share + (1 - self.bias) * self._known_share
        return (positive + hidden * unknown) / np.maximum(positive + negative + unknown, 1)

    @property
    def unknown_weight(self) -> np.ndarray:
        """The weight at which unknown cells make up the negatives that the sample lacks."""
        positive_rate, negative_rate = self._rates
        missing = np.maximum(positive_rate - negative_rate, 0) / (1 - negative_rate + 1e-9)
        return (self.bias * missing).astype(np.float32)

    @property
    def unknown_log_odds(self) -> np.ndarray:
        """What a cell's being unknown adds to its log-odds: a positive would have been labelled."""
        return np.log(np.maximum(1 - self.unknown_weight, np.float32(1e-3)))

    @property
    def _known_share(self) -> np.ndarray:
        return (self.counts.yes + 0.5) / (self.counts.yes + self.counts.no + 1)

    @property
    def _rates(self) -> tuple[np.ndarray, np.ndarray]:
        """The chances that a positive and a negative were labelled, if the sample is biased."""
        positive, negative, unknown = self.counts
        hidden = self.hidden_share * unknown
        return (
            positive / np.maximum(positive + hidden, 1),
            negative / np.maximum(negative + unknown - hidden, 1),
        )


def get_default_prevalence(counts: LabelCounts) -> np.ndarray:
    """A prior guess for each tag: the more tags there are, the rarer each is."""
    known_fraction = np.minimum(counts.yes / np.maximum(np.sum(counts, axis=0), 1), 0.5)
    return np.maximum(known_fraction, max(1.5 / (len(counts.yes) + 8), 0.02))


def compute_bias(log_bayes_factor: np.ndarray, counts: LabelCounts) -> np.ndarray:
    """Each tag's posterior probability that its labels favour positives, from even odds."""
    posterior = expit(log_bayes_factor)
    can_be_biased = (counts.yes > 0) & (counts.unknown > 0)
    return can_be_biased * np.maximum(posterior - _MIN_BIAS, 0) / (1 - _MIN_BIAS)


def compute_biased_count_evidence(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """The log probability of a sequence of labels that is nearly all positive, or exactly half."""
    one_sided = _compute_count_evidence(positives, negatives, _ONE_SIDED_FRACTION)
    balanced = betaln(positives + 1, negatives + 1) + np.log1p(positives + negatives)
    is_balanced = np.abs(positives - negatives) < 1
    return np.logaddexp(one_sided, np.where(is_balanced, balanced, -np.inf)) - np.log(2)


def _compute_count_evidence(
    positives: np.ndarray, negatives: np.ndarray, prior: tuple[float, float]
) -> np.ndarray:
    """The log probability of a sequence of labels under a beta prior on the fraction of yeses."""
    return betaln(positives + prior[0], negatives + prior[1]) - betaln(*prior)
