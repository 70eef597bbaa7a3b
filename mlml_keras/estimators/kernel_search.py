"""Selection on feature matrices, with the kernel and its width as further settings."""

from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from data_pipelines.labels.convention import YES_FROM
from data_pipelines.matrices import SAMPLE_SIZE, Matrix, dense
from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.estimators.settings import ClassifierSettings
from mlml_keras.features.feature_function import (
    FeatureFunction,
    are_sparse_counts,
    fit_kernel,
    fit_scaling,
    fit_sparse_scaling,
    transform,
)
from mlml_keras.features.landmarks import blended_landmarks
from mlml_keras.layers.feature_map import Step
from mlml_keras.selection.by_folds import FoldSelector
from mlml_keras.selection.procedure import Selection
from mlml_keras.selection.search import Search
from mlml_keras.selection.settings import Settings
from mlml_keras.solvers.irwls import IrwlsEngine

_GAMMAS = (0.5, 1.0, 2.0, 4.0)
_SAMPLED_ROWS, _SCARCE = 16_000, 30
# Kernels are compared on this many landmarks at most. The winner may then get more.
_SEARCH_LANDMARKS = 2048
_MOST_DENSE = 2**27


class _Candidate(NamedTuple):
    """A feature function, and the search on it. The linear one has no `gamma`."""

    kernel: str
    gamma: float | None
    steps: tuple[Step, ...]
    engine: FullBatchEngine
    search: Search


class KernelSearch:
    """Compares feature functions on one sample of the rows, with one set of folds."""

    def __init__(
        self,
        features: Matrix,
        labels: np.ndarray,
        groups: np.ndarray | None,
        arguments: ClassifierSettings,
        settings: Settings,
    ) -> None:
        self._features, self._arguments = features, arguments
        engine = IrwlsEngine if arguments.solver == "irwls" else FullBatchEngine
        self._engine = partial(engine, max_steps=arguments.max_steps)
        rows, self._anchors = _sample(labels, np.random.default_rng(arguments.random_state))
        sample = features if len(rows) == len(labels) else features[rows]
        self._stays_sparse = _stays_sparse(sample, arguments)
        self._sample = sample if self._stays_sparse else dense(sample)
        self._scaling, self._landmarks = cache(self._fit_scaling), cache(self._fit_landmarks)
        self._settings, self._for_pilot = settings, settings.for_pilot(labels[rows])
        self._new_selector = partial(FoldSelector, labels=labels, groups=groups, sample=rows)
        self._linear_engine = self._engine(self._scaling(False).rows)
        self._selector = self._new_selector(self._linear_engine, settings=self._for_pilot)
        self._tried: list[dict[str, Any]] = []

    def run(self) -> tuple[tuple[Step, ...], Selection, dict[str, Any]]:
        """The best feature function, its selection, and a record of the comparison."""
        best, most = self._best_kernel(), self._arguments.landmarks
        if most == "auto":  # While the kernel's features fit in 1 GiB.
            most = 4096 if self._features.shape[0] <= 2**16 else 2048
        selector, steps, search = self._selector, best.steps, best.search
        search.tune()
        engine = best.engine
        if best.gamma and min(most, len(self._sample)) >= 1.5 * _SEARCH_LANDMARKS:
            steps, rows = self._function(best.kernel, best.gamma, most)
            engine = self._engine(rows)
        if engine is not best.engine or self._for_pilot is not self._settings:
            selector = self._new_selector(engine, settings=self._settings, after=search)
            search = selector.search()
        is_whole = self._sample.shape[0] == self._features.shape[0]
        whole = None if is_whole else self._engine(transform(steps, self._features))
        record = {"kernel": best.kernel, "gamma": best.gamma, "candidates": self._tried}
        return steps, selector.finish(search, whole), record

    def _best_kernel(self) -> _Candidate:
        """The better kernel with its width tuned, unless the linear model beats it."""
        kernel = "linear" if self._stays_sparse else self._arguments.kernel
        gamma = self._arguments.gamma
        linear = [self._candidate("linear", None, 0)] if kernel in ("auto", "linear") else []
        if kernel == "linear":
            return linear[0]
        kernels = ["rbf", *(["chi2"] if self._features.min() >= 0 else [])] if linear else [kernel]
        widest, *narrower = _GAMMAS if gamma == "auto" else [gamma]
        size = _SEARCH_LANDMARKS
        size = size if self._arguments.landmarks == "auto" else min(size, self._arguments.landmarks)
        best = reduce(_preferred, (self._candidate(name, widest, size) for name in kernels))
        for width in narrower:
            if (better := _preferred(best, self._candidate(best.kernel, width, size))) is best:
                break
            best = better
        # Few rows judge poorly, and a kernel is seldom much the worse. On many, it costs time.
        errors = 1.25 if len(self._sample) < SAMPLE_SIZE else -0.5
        return _preferred(best, linear[0], errors) if linear else best

    def _function(self, kernel: str, gamma: float | None, landmarks: int) -> FeatureFunction:
        scaling = self._scaling(kernel == "chi2")
        if gamma is None:
            return scaling
        return fit_kernel(scaling, gamma, self._landmarks(kernel == "chi2")[:landmarks])

    def _candidate(self, kernel: str, gamma: float | None, landmarks: int) -> _Candidate:
        function = self._function(kernel, gamma, landmarks)
        engine = self._engine(function.rows) if gamma else self._linear_engine
        search = self._selector.search(engine if gamma else None)
        if gamma is None:  # One ridge suits the kernels about alike, and they have no sparsity.
            search.tune({"ridge", "group_lasso"})
        tried = {"kernel": kernel, "gamma": gamma, "features": function.rows.shape[1]}
        self._tried.append(tried | {"held_out_loss": search.best.loss})
        return _Candidate(kernel, gamma, function.steps, engine, search)

    def _fit_scaling(self, chi2: bool) -> FeatureFunction:
        if self._stays_sparse:
            return fit_sparse_scaling(self._sample)
        pca, seed = self._arguments.pca, self._arguments.random_state
        return fit_scaling(self._sample, chi2=chi2, pca=pca, seed=seed)

    def _fit_landmarks(self, chi2: bool) -> np.ndarray:
        rows = self._scaling(chi2).rows
        return blended_landmarks(rows, self._arguments.random_state)[self._anchors]


def _stays_sparse(features: Matrix, arguments: ClassifierSettings) -> bool:
    """Kernels need dense rows, so counts that are too many for those get the linear model."""
    floats = min(features.shape[0], _SAMPLED_ROWS) * features.shape[1]
    is_linear = arguments.kernel == "linear" or (
        arguments.kernel == "auto" and floats > _MOST_DENSE
    )
    is_plain = arguments.pca is None and arguments.solver == "auto"
    return is_linear and is_plain and are_sparse_counts(features)


def _preferred(likelier: _Candidate, other: _Candidate, errors: float = 0.5) -> _Candidate:
    return other if other.search.best.beats(likelier.search.best, errors) else likelier


def _sample(labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows to search on, ascending; and their places there, shuffled, labelled ones first.

    Each tag keeps some of its positives and negatives, however scarce. Unlabelled rows keep a part
    of the sample, as they show how common the tags are.
    """
    order = rng.permutation(len(labels))
    is_blank = np.isnan(labels).all(axis=1)[order]
    labelled, blank = order[~is_blank], order[is_blank]
    if len(labels) > _SAMPLED_ROWS:
        labelled = labelled[
            np.argsort(_ranks_in_kind(labels[labelled]).clip(max=_SCARCE), stable=True)
        ]
    labelled = labelled[: _SAMPLED_ROWS - min(len(blank), _SAMPLED_ROWS // 4)]
    chosen = np.append(labelled, blank)[:_SAMPLED_ROWS]
    return np.sort(chosen), np.argsort(np.argsort(chosen))


def _ranks_in_kind(labels: np.ndarray) -> np.ndarray:
    """How few rows before each have one of its labels: 0 for a tag's first positive or negative."""
    ranks = np.full(len(labels), len(labels))
    for column in labels.T:
        for rows in (np.flatnonzero(column >= YES_FROM), np.flatnonzero(column < YES_FROM)):
            ranks[rows] = np.minimum(ranks[rows], np.arange(len(rows)))
    return ranks
