"""How each tag's known cells were selected, by Bayesian comparison of two hypotheses.

Either they are missing at random given the example: drawn at random, or where a model was
uncertain. Or they favour positives. The hypotheses predict different logits for the known cells,
so unlabelled examples are evidence too. No tag's hypothesis depends on another tag's.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import expit, logit, logsumexp

from data_pipelines.labels.convention import LabelCounts
from mlml_keras.objective.label_sampling import (
    LabelSampling,
    compute_bias,
    compute_biased_count_evidence,
)
from mlml_keras.selection.platt import Histogram, PlattPrior, Sigmoid, fit_sigmoid

_PRIOR_DEVIATIONS = np.array([0.5, 1.5])  # Of a tag's log slope, and of its log-odds.
# Logits that were fitted to a random sample are this many times nearer to the other tags'.
_POOLING_FACTOR = 3.0
_QUERIED_FRACTIONS = np.linspace(0, 1, 5) ** 2  # Of the known cells; equally probable.


class LabelModel(NamedTuple):
    """Both hypotheses' sigmoids, and the posterior over them.

    Attributes:
        log_evidence: of each tag's known cells, under the mixture of the hypotheses.
    """

    unbiased: Sigmoid
    biased: Sigmoid
    sampling: LabelSampling
    log_evidence: np.ndarray


def fit_label_model(
    histogram: Histogram,
    counts: LabelCounts,
    expected: Sigmoid,
    *,
    traits: np.ndarray,
    selector: Sigmoid | None = None,
    expected_if_unbiased: Sigmoid | None = None,
) -> LabelModel:
    """Fit both hypotheses.

    Args:
        histogram: of held-out logits.
        counts: of all labels.
        expected: the prior's mean, from `compute_expected_sigmoid`.
        traits: `(tags, k)`. Tags share the part of their slopes that these explain.
        selector: of a model that may have chosen the cells; by default, `expected`.
        expected_if_unbiased: the prior's mean for a random sample; by default, `expected`.
    """
    own = np.tile(_PRIOR_DEVIATIONS, (len(traits), 1))
    prior = PlattPrior(expected, own, np.stack([traits, np.zeros_like(traits)], axis=1))
    unbiased_prior = prior._replace(mean=expected_if_unbiased or expected)
    unbiased, unbiased_evidence = fit_sigmoid(histogram, unbiased_prior, case_control=False)
    biased, biased_evidence = fit_sigmoid(histogram, prior, case_control=True)
    unbiased_evidence += _compute_query_evidence(histogram, [selector or expected, unbiased])
    biased_evidence += compute_biased_count_evidence(*histogram.cells[:2].sum(axis=2))

    positive, negative, unknown = counts
    probabilities = expit(biased.compute_log_odds(histogram))
    prevalence = np.vecdot(histogram.density, probabilities).clip(1e-9, 1 - 1e-9)
    hidden_count = np.clip(prevalence * (positive + negative + unknown) - positive, 0, unknown)
    hidden_share = hidden_count / np.maximum(unknown, 1)
    # Where most positives have been labelled, the unknown cells lack their high logits.
    ratios = (hidden_share / prevalence)[:, None] * probabilities
    ratios += ((1 - hidden_share) / (1 - prevalence))[:, None] * (1 - probabilities)
    biased_evidence += np.vecdot(histogram.cells[2], np.log(ratios + 1e-9))
    # A sample with fewer positives than a random one would have is not biased towards them.
    favours_positives = positive > prevalence * (positive + negative)
    biased_evidence[~favours_positives | (unknown == 0)] = -np.inf
    # Without a negative, nothing shows that one would have been recorded.
    bias = compute_bias(np.where(negative, biased_evidence - unbiased_evidence, np.inf), counts)
    log_evidence = np.logaddexp(unbiased_evidence, biased_evidence)
    sampling = LabelSampling(counts, bias, hidden_share)
    return LabelModel(unbiased, biased, sampling, log_evidence)


def fit_pooled_sigmoid(histogram: Histogram, bias: np.ndarray) -> Sigmoid:
    """Fit logits that are nearly log-odds already, and that err alike in all tags of one `bias`."""
    mean_logit = histogram.compute_moments()[0]
    # A slope above 1 must be offset by more for a rarer tag, so the mean logit is a trait too.
    traits = np.stack([1 - bias, bias, (mean_logit - mean_logit.mean()) / 4], axis=1)
    sharing = np.einsum("pq,tk->tpqk", np.diag(_PRIOR_DEVIATIONS * _POOLING_FACTOR), traits)
    prior = PlattPrior(
        Sigmoid(np.ones(len(bias)), np.zeros(len(bias))),
        np.tile(_PRIOR_DEVIATIONS / _POOLING_FACTOR, (len(bias), 1)),
        sharing.reshape(len(bias), 2, -1),
    )
    return fit_sigmoid(histogram, prior, case_control=False)[0]


def compute_expected_sigmoid(
    histogram: Histogram, prevalence: np.ndarray, name_moments: np.ndarray | None
) -> Sigmoid:
    """The sigmoid to expect before any label.

    It gives a tag's logits the moments of its name's log-odds. A tag with no `name_moments`
    gets the `prevalence`.
    """
    mean, deviation = histogram.compute_moments()
    if name_moments is None:
        name_moments = np.full((2, len(mean)), np.nan)
    slope = name_moments[1] / np.maximum(deviation, 1e-6)
    default_offset = _find_offset(histogram, prevalence)
    offset = np.where(np.isnan(slope), default_offset, name_moments[0] - slope * mean)
    return Sigmoid(np.nan_to_num(slope, nan=1.0), offset)


def compute_evidence_against_chance(
    histogram: Histogram,
    counts: LabelCounts,
    expected: Sigmoid,
    *,
    traits: np.ndarray,
    null_effect: float = 0.0,
) -> np.ndarray:
    """Each tag's log Bayes factor for the `expected` sigmoid, against one that is nearly flat.

    The flat one's log-odds rise by `null_effect` for each standard deviation of the logits.
    """
    prevalence = np.vecdot(histogram.density, expit(expected.compute_log_odds(histogram)))
    mean, deviation = histogram.compute_moments()
    slope = null_effect / np.maximum(deviation, 1e-6)
    flat = Sigmoid(slope, logit(prevalence.clip(1e-6, 1 - 1e-6)) - slope * mean)
    informative, chance = (
        fit_label_model(histogram, counts, sigmoid, traits=traits, selector=expected).log_evidence
        for sigmoid in (expected, flat)
    )
    return informative - chance


def _compute_query_evidence(histogram: Histogram, selectors: list[Sigmoid]) -> np.ndarray:
    """The log Bayes factor for the known cells' logits, against a purely random sample.

    Some fraction of the cells is drawn in proportion to p (1 - p) under one of the `selectors`.
    """
    log_odds = np.stack([selector.compute_log_odds(histogram) for selector in selectors])
    uncertainty = expit(log_odds) * expit(-log_odds) + 1e-30
    uncertainty /= np.vecdot(histogram.density, uncertainty)[..., None]
    ratios = 1 + np.multiply.outer(_QUERIED_FRACTIONS, uncertainty - 1)
    log_likelihoods = np.vecdot(histogram.cells[:2].sum(axis=0), np.log(ratios + 1e-30))
    return logsumexp(log_likelihoods, axis=(0, 1)) - math.log(math.prod(ratios.shape[:2]))


def _find_offset(histogram: Histogram, prevalence: np.ndarray) -> np.ndarray:
    """The offset at which a slope of 1 gives each tag this mean probability."""
    density, logits = histogram.density, histogram.logit

    def compute_excess(offset: np.ndarray, tags: np.ndarray) -> np.ndarray:
        return np.vecdot(density[tags], expit(logits[tags] + offset[:, None])) - prevalence[tags]

    bracket = logit(prevalence) - logits.max(axis=1) - 1, logit(prevalence) - logits.min(axis=1) + 1
    return find_root(compute_excess, bracket, args=(np.arange(len(logits)),)).x
