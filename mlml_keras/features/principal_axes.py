"""The leading principal components of some vectors, estimated from a sample."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from data_pipelines.matrices import Matrix

LEADING = 64
_SAMPLED_A_COMPONENT = 32


class PrincipalAxes(NamedTuple):
    """A covariance, as its leading eigenvectors and one variance for all other directions.

    Attributes:
        mean: `(d,)`.
        by_feature: `(d,)`, each feature's variance.
        directions: `(d, rank)`, orthonormal.
        variances: `(rank + 1,)`: along each direction, then the mean along the others.
    """

    mean: np.ndarray
    by_feature: np.ndarray
    directions: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, vectors: Matrix, rank: int = LEADING) -> Self:
        (count, size), rng = vectors.shape, np.random.default_rng(0)
        mean = vectors.mean(axis=0, dtype=np.float64).astype(vectors.dtype)
        sample = vectors[rng.permutation(count)[: _SAMPLED_A_COMPONENT * max(rank, LEADING)]]
        if sparse.issparse(vectors):
            squares = (vectors * vectors).sum(axis=0)
            ones = aslinearoperator(np.ones((sample.shape[0], 1), mean.dtype))
            sample = aslinearoperator(sample) - ones @ aslinearoperator(mean[None])
        else:
            squares, sample = np.einsum("ij,ij->j", vectors, vectors), sample - mean
        by_feature = np.maximum(squares / count - mean**2, 0)

        if rank < size:  # One round of subspace iteration is enough for a preconditioner.
            probes = rng.standard_normal((sample.shape[0], rank), vectors.dtype)
            basis = np.linalg.qr(sample.T @ (sample @ (sample.T @ probes)))[0]
        else:
            basis = np.eye(size, dtype=vectors.dtype)
        sample = sample @ basis
        variances, rotation = np.linalg.eigh(sample.T @ sample / len(sample))
        rest = (by_feature.sum() - variances.sum()) / (size - rank) if rank < size else variances[0]
        return cls(mean, by_feature, basis @ rotation, np.append(variances, rest).clip(0))

    @property
    def total_variance(self) -> float:
        return float(self.by_feature.sum()) or 1.0

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """The coordinates along at most `LEADING` directions."""
        leading = self.directions[:, -LEADING:]
        return vectors @ leading - self.mean @ leading
