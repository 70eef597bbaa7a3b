"""Fitting the paper's feature function h(x): scaling, optional PCA, and Nystroem kernel features.

Its output has a total variance of 1, so a penalty means the same on any data.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.decomposition import PCA

from data_pipelines.matrices import SPARSE_DENSITY, Matrix, dense
from mlml_keras.features.kernels import chi2_pivots
from mlml_keras.layers.feature_map import Step

_BLOCK_CELLS = 2**23
_COUNTS_DENSITY = 1 / 3
_KEEP_ZEROS = {"multiply", "to_length"}
_CHI2_TOLERANCE = 0.03  # Closer agreement with the exact distance costs time and gains nothing.
_JITTER = 1e-3  # Keeps the landmarks' kernel matrix invertible in float32, duplicates included.


class FeatureFunction(NamedTuple):
    """The steps fitted so far, and what they make of the rows that they are fitted on."""

    steps: tuple[Step, ...]
    rows: np.ndarray

    def then(self, operation: str, constant: np.ndarray | float) -> Self:
        step = Step(operation, np.array(constant, np.float32, ndmin=1))
        return type(self)((*self.steps, step), step(self.rows))

    def centred(self) -> Self:
        return self.then("subtract", self.rows.mean(axis=0, dtype=np.float64))

    def with_unit_spread(self) -> Self:
        spread = np.sqrt(_mean_squares(self.rows).sum())
        return self.then("multiply", 1 / spread if spread else 0)


def fit_scaling(
    rows: np.ndarray, *, chi2: bool, pca: int | float | None, seed: int | None
) -> FeatureFunction:
    """The part of h(x) before any kernel, which is all of it for the linear model."""
    function = FeatureFunction((), rows)
    if chi2:
        function = function.then("chi2", chi2_pivots(rows, _CHI2_TOLERANCE))
        function = function.centred().with_unit_spread()
    elif rows.min() >= 0 and np.count_nonzero(rows > 0) < _COUNTS_DENSITY * rows.size:
        function = _tf_idf(function).centred().with_unit_spread()
    else:
        function = _standardised(function)
    if pca is None or not function.rows.any():
        return function
    components = PCA(min(pca, *function.rows.shape), random_state=seed).fit(function.rows)
    return function.then("project", components.components_.T).with_unit_spread()


def are_sparse_counts(features: Matrix) -> bool:
    """Whether they come as a sparse matrix, and tf-idf would keep them as one."""
    if not isinstance(features, sparse.sparray | sparse.spmatrix):
        return False
    return features.min() >= 0 and features.nnz < SPARSE_DENSITY * math.prod(features.shape)


def fit_sparse_scaling(counts: sparse.csr_array) -> FeatureFunction:
    """`fit_scaling` without the centring, which a linear model's bias makes up for."""
    steps, rows = _tf_idf(FeatureFunction((), sparse.csr_array(counts)))
    variance = (rows * rows).sum() / rows.shape[0] - np.square(rows.mean(axis=0)).sum()
    steps, rows = FeatureFunction(steps, rows).then("multiply", max(variance, 1e-12) ** -0.5)
    return FeatureFunction(steps, sparse.csr_array(rows))


def fit_kernel(scaling: FeatureFunction, gamma: float, landmarks: np.ndarray) -> FeatureFunction:
    """Add features whose products are `exp(-gamma |x - y|^2)`, exactly at the `landmarks`."""
    function = scaling.then("multiply", gamma**0.5)
    landmarks = function.steps[-1](landmarks)
    function = function.then("rbf", landmarks)
    gram = function.steps[-1](landmarks) + _JITTER * np.eye(len(landmarks), dtype=np.float32)
    inverse_root, _ = linalg.lapack.strtri(linalg.cholesky(gram, check_finite=False))
    return function.then("project", inverse_root).centred().with_unit_spread()


class TransformedRows:
    """h(x) of features that are read only as their rows are asked for."""

    def __init__(self, steps: Sequence[Step], features: Matrix) -> None:
        self._steps, self._features, self.shape = steps, features, features.shape

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return dense(_through(self._steps, self._features[rows]))


def transform(steps: Sequence[Step], features: Matrix) -> Matrix:
    """h(x) for every row, with no temporary array larger than a block."""
    if _stays_sparse(steps, features):
        return sparse.csr_array(_through(steps, features))
    result = None
    for rows, block in transformed_blocks(steps, features):
        if result is None:
            result = np.empty((features.shape[0], block.shape[1]), np.float32)
        result[rows] = block
    assert result is not None
    return result


def transformed_blocks(
    steps: Sequence[Step], features: Matrix
) -> Iterator[tuple[slice, np.ndarray]]:
    widest = max([features.shape[1], *(max(step.constant.shape) for step in steps)])
    size = max(_BLOCK_CELLS // widest, 1)
    for start in range(0, features.shape[0], size):
        rows = slice(start, start + size)
        yield rows, _through(steps, features[rows])


def _stays_sparse(steps: Sequence[Step], rows: Matrix) -> bool:
    return sparse.issparse(rows) and all(step.operation in _KEEP_ZEROS for step in steps)


def _through(steps: Sequence[Step], rows: Matrix) -> Matrix:
    rows = sparse.csr_array(rows) if _stays_sparse(steps, rows) else dense(rows)
    return reduce(lambda block, step: step(block), steps, rows)


def _standardised(function: FeatureFunction) -> FeatureFunction:
    varies = function.rows.max(axis=0) > function.rows.min(axis=0)
    function = function.centred()
    spreads = np.sqrt(_mean_squares(function.rows) * varies.sum())
    return function.then("multiply", 1 / np.where(spreads * varies > 0, spreads, np.inf))


def _tf_idf(function: FeatureFunction) -> FeatureFunction:
    """For sparse counts, where standardising would blow the rarest features up into noise."""
    present = (function.rows != 0).sum(axis=0)
    rarity = np.log((function.rows.shape[0] + 2) / (present + 1))
    per_unit = present / np.where(present, function.rows.sum(axis=0, dtype=np.float64), 1)
    return function.then("multiply", rarity * per_unit).then("to_length", 1)


def _mean_squares(rows: np.ndarray) -> np.ndarray:
    # Squares can leave float32's range.
    return np.einsum("ij,ij->j", rows, rows, dtype=np.float64) / len(rows)
