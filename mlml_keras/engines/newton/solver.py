"""Minimise an objective tag by tag, at a cost that follows the number of known cells.

With the pooling's attention and the highest view held fixed, a logit is linear in the weights, so a
tag is a logistic regression on its known rows. Each round linearises every row at the weights that
were fitted without it. A training row then looks like a new example, which generalises better than
the exact minimum of the pooled objective. Without regions or tiles, the minimum is exact.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from data_pipelines.labels.convention import YES_FROM
from data_pipelines.matrices import evenly_spaced
from data_pipelines.views import Views
from mlml_keras.engines.head_logits import compute_head_logits, pool_region_scores
from mlml_keras.engines.interface import Problem
from mlml_keras.engines.newton.dual import solve_dual
from mlml_keras.features.principal_axes import PrincipalAxes
from mlml_keras.layers.positions import split_positions
from mlml_keras.objective.logistic import TEMPERATURE, softened_targets

MAX_ROW_COUNT = 576  # Of one tag, since a factorisation is cubic in it.
# By round. It is below the head's sharpness, because a region that is nearly the best under the
# current weights may be the best under the next.
_ATTENTION_SHARPNESS = 1.0, 3.0
_CHUNK_SIZE = 48  # Examples whose regions stay in the cache between two passes.
_BIAS_VARIANCE = 1e4  # The objective does not penalise the bias.


class NewtonSolution(NamedTuple):
    """The fit of every tag.

    Attributes:
        weights: as `MLMLHead.stacked_weights`.
        logits: `(examples, tags)`, under `weights`.
        held_out_logits: likewise, but each from a fit without its example's group.
    """

    weights: np.ndarray
    logits: np.ndarray
    held_out_logits: np.ndarray


class _Linearisation(NamedTuple):
    """For each row, the logit without the bias, and its gradient by the stacked kernels."""

    logits: np.ndarray
    gradients: np.ndarray


class NewtonSolver:
    """Fits the loss and the ridges of a problem, and ignores the terms that couple its cells.

    Args:
        features: what `MLMLHead` takes, for all examples.
        sharpness: of the head's pooling.

    Attributes:
        variances: the total variance of each kernel's input.
    """

    def __init__(self, features: Views, *, sharpness: float) -> None:
        self.features, self.sharpness = features, sharpness
        self._sample = features[evenly_spaced(len(features), _CHUNK_SIZE)]
        self._wholes = np.ascontiguousarray(split_positions(features.wholes, np)[0])
        self._axes = PrincipalAxes.of(self._wholes)
        self.variances: tuple[float, ...] = (self._axes.total_variance,)
        if (regions := split_positions(self._sample.rows, np)[1]) is not None:
            self.variances += (float(regions.var(axis=(0, 1)).sum()) or 1.0,)

    def compute_embeddings(self) -> np.ndarray:
        """A short vector for each example, in which to find its copies."""
        return self._axes.project(self._wholes)

    def solve(self, problem: Problem, groups: np.ndarray) -> NewtonSolution:
        """Fit the first model of `problem`. `groups` has an integer for each example."""
        labels = np.asarray(problem.labels)
        cell_weights = problem.objective.cell_weights(problem.counts)
        solve_tag = partial(self._solve_tag, problem, groups)
        # The matrices are small, so one thread a tag is faster than threads within BLAS.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(os.process_cpu_count()) as pool:
            fits = list(pool.map(solve_tag, range(labels.shape[1]), labels.T, *cell_weights))
        weights = np.column_stack([tag_weights for tag_weights, _, _ in fits]).astype(np.float32)
        logits = compute_head_logits(self.features, weights, self.sharpness)
        held_out_logits = logits.copy()
        for tag, (_, rows, tag_logits) in enumerate(fits):
            held_out_logits[rows, tag] = tag_logits
        return NewtonSolution(weights, logits, held_out_logits)

    def _solve_tag(
        self,
        problem: Problem,
        groups: np.ndarray,
        tag: int,
        labels: np.ndarray,
        positive_weight: float,
        unknown_weight: float | np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the stacked weights, the rows in trained groups, and their held-out logits."""
        prior_mean, prior_deviation = self._compute_prior(problem, tag)
        if problem.unknown_factors is not None:
            unknown_weight = unknown_weight * problem.unknown_factors[:, tag]
        targets = np.nan_to_num(labels).astype(float)
        weights = np.where(np.isnan(labels), unknown_weight, 1 + (positive_weight - 1) * targets)
        rows, weights = _sample_rows(labels, weights * problem.trains_on[:, 0])
        if not len(rows):
            return np.append(0, prior_mean), rows, np.empty(0)
        targets, temperature = targets[rows], 1.0
        if problem.objective.loss == "softened":
            targets, temperature = softened_targets(targets), TEMPERATURE

        kernel = prior_mean
        held_out_kernels = np.tile(prior_mean, (len(rows), 1))
        fitted_logits = np.zeros(len(rows))
        is_linear = len(self.variances) == 1 and not self.features.has_tiles
        for attention in _ATTENTION_SHARPNESS[: 1 if is_linear else None]:
            logits, gradients = self._linearise(rows, held_out_kernels, attention)
            offsets = logits + np.vecdot(gradients, prior_mean - held_out_kernels)
            # With centred gradients, the bias alone sets the mean logit of all examples.
            centre = self._compute_mean_gradient(kernel, attention)
            inputs = np.subtract(gradients, centre, out=gradients)
            inputs *= prior_deviation
            gram = (inputs @ inputs.T).astype(float) + _BIAS_VARIANCE
            coefficients, held_out_coefficients = solve_dual(
                gram,
                offsets,
                targets,
                weights,
                groups[rows],
                temperature=temperature,
                initial_logits=fitted_logits,
            )
            fitted_logits = offsets + gram @ coefficients
            inputs *= prior_deviation
            kernel = prior_mean + coefficients.astype(np.float32) @ inputs
            held_out_kernels = prior_mean + held_out_coefficients.astype(np.float32) @ inputs

        # Each refit keeps the mean logit. Its own bias is lowest where it holds out a positive.
        bias = _BIAS_VARIANCE * coefficients.sum() - centre @ (kernel - prior_mean)
        held_out_biases = bias + (kernel - held_out_kernels) @ centre
        refit_of_group = np.full(groups.max() + 1, -1)
        refit_of_group[groups[rows]] = np.arange(len(rows))
        (scored_rows,) = np.nonzero(refit_of_group[groups] >= 0)
        refits = refit_of_group[groups[scored_rows]]
        held_out_logits = self._linearise(scored_rows, held_out_kernels[refits], None).logits
        held_out_logits = held_out_logits + held_out_biases[refits]
        return np.append(bias, kernel), scored_rows, held_out_logits

    def _compute_prior(self, problem: Problem, tag: int) -> tuple[np.ndarray, np.ndarray]:
        """The ridges as the mean and deviation of a Gaussian prior on the tag's kernels."""
        objective, kernel_count = problem.objective, len(self.variances)
        ridges = np.repeat(objective.ridges[:kernel_count], self.features.shape[-1])
        mean, precision = np.zeros(len(ridges)), np.ones(len(ridges))
        if objective.prior is not None:
            mean, precision = (part[:, tag] for part in objective.prior)
        variance = problem.labels.shape[1] / (2 * problem.total_weight * ridges * precision)
        return mean.astype(np.float32), np.sqrt(variance, dtype=np.float32)

    def _compute_mean_gradient(self, kernel: np.ndarray, attention: float) -> np.ndarray:
        kernels = np.broadcast_to(kernel, (len(self._sample), len(kernel)))
        return self._linearise_chunk(self._sample, kernels, attention).gradients.mean(axis=0)

    def _linearise(
        self, rows: np.ndarray, kernels: np.ndarray, attention: float | None
    ) -> _Linearisation:
        """Linearise the highest view of each of `rows` at its own row of `kernels`.

        With no `attention`, only the logits are meaningful.
        """
        chunks = (slice(start, start + _CHUNK_SIZE) for start in range(0, len(rows), _CHUNK_SIZE))
        parts = (
            self._linearise_chunk(self.features[rows[c]], kernels[c], attention) for c in chunks
        )
        return _Linearisation(*map(np.concatenate, zip(*parts, strict=True)))

    def _linearise_chunk(
        self, features: Views, kernels: np.ndarray, attention: float | None
    ) -> _Linearisation:
        kernels = kernels[features.owners] if features.has_tiles else kernels
        gradients, regions = split_positions(features.rows, np)
        whole_kernels, region_kernels = np.hsplit(kernels, [features.shape[-1]])
        logits = np.vecdot(gradients, whole_kernels)
        if regions is not None:
            scores = np.matvec(regions, region_kernels)
            logits += pool_region_scores(scores, self.sharpness)
        if regions is not None and attention is not None:
            shares = softmax(min(attention, self.sharpness) * scores, axis=1)
            gradients = np.hstack([gradients, np.vecmat(shares, regions)])
        if not features.has_tiles:
            return _Linearisation(logits, gradients)
        highest = np.lexsort((-logits, features.owners))[features.starts]
        return _Linearisation(logits[highest], gradients[highest])


def _sample_rows(labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `MAX_ROW_COUNT` rows of positive weight, and weights that keep the totals.

    Unknown cells get at most a third, and the scarcer label at most half of the rest.
    """
    kinds = np.isnan(labels), labels >= YES_FROM, labels < YES_FROM
    unknown, *known = (np.flatnonzero(kind & (weights > 0)) for kind in kinds)
    strata = [unknown, *sorted(known, key=len)]
    sampled_weights, remaining_count = np.zeros(len(weights)), MAX_ROW_COUNT
    for index, rows in enumerate(strata):
        quota = remaining_count // (len(strata) - index)
        if len(kept := np.random.default_rng(0).permutation(rows)[:quota]):
            sampled_weights[kept] = weights[kept] * len(rows) / len(kept)
        remaining_count -= len(kept)
    return np.flatnonzero(sampled_weights), sampled_weights[sampled_weights > 0]
