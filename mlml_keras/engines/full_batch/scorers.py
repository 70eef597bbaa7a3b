"""From a kernel to each example's scores, and the gradient's way back.

Both scorers centre their features, which frees the bias from the kernel.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

import numpy as np
from keras import ops
from scipy import sparse

from data_pipelines.matrices import SPARSE_DENSITY, Matrix
from mlml_keras.devices import on_gpu
from mlml_keras.engines.autodiff import compiled
from mlml_keras.features.principal_axes import PrincipalAxes
from mlml_keras.objective.pooling import pool_scores
from mlml_keras.objective.tensors import Tensor

_FEWEST_THREADED_ENTRIES = 50_000
# On a CPU, a chunk of patches and its scores stay in the cache. A GPU needs long launches.
_CHUNK_BYTES, _CHUNK_BYTES_ON_GPU = 2**23, 2**28

# From the gradient by the `(examples, columns)` scores to the gradient by the kernel.
type PullBack = Callable[[np.ndarray], np.ndarray]


class Scorer(Protocol):
    axes: PrincipalAxes

    def __call__(self, kernel: np.ndarray) -> tuple[np.ndarray, PullBack]: ...


class LinearScorer:
    """`vectors @ kernel`, in NumPy: tracing would take longer than a whole small fit."""

    def __init__(self, vectors: Matrix, rank: int) -> None:
        self.vectors, self.axes = vectors, PrincipalAxes.of(vectors, rank)
        matrix, self._shift = vectors, self.axes.mean
        if not sparse.issparse(vectors):
            # Scaled counts are a sparse matrix plus one row: what each feature's zero has become.
            sample = vectors[:: math.ceil(len(vectors) / 500)]
            zeros = sample.min(axis=0)
            if np.mean(sample != zeros) < SPARSE_DENSITY:
                matrix, self._shift = sparse.csr_array(vectors - zeros), self._shift - zeros
        self._forward, self._backward = _multiplier(matrix), _multiplier(matrix.T)

    def __call__(self, kernel: np.ndarray) -> tuple[np.ndarray, PullBack]:
        scores = self._forward(kernel)
        scores -= np.einsum("f,fc->c", self._shift, kernel)  # BLAS's threads would go on spinning.
        return scores, lambda by_score: _centred(self._backward(by_score), self._shift, by_score)


def _multiplier(matrix: Matrix) -> Callable[[np.ndarray], np.ndarray]:
    """`matrix @ columns` on all cores, where SciPy's sparse product has one."""
    if not sparse.issparse(matrix) or matrix.size < _FEWEST_THREADED_ENTRIES:
        return matrix.__matmul__
    rows = np.array_split(np.arange(matrix.shape[0]), os.process_cpu_count() or 1)
    blocks = [sparse.csr_array(matrix)[part] for part in rows]

    def times(columns: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor(len(blocks)) as threads:
            return np.vstack(list(threads.map(lambda block: block @ columns, blocks)))

    return times


class PoolingScorer:
    """`pool_scores(patches @ kernel)`, compiled.

    The patches stay on the backend's device, and each direction makes one trip there and back.
    """

    def __init__(self, patches: np.ndarray, sharpness: float) -> None:
        self._examples, size = len(patches), patches.shape[-1]
        sample = patches[:: math.ceil(self._examples / 1000)]
        self.axes = PrincipalAxes.of(sample.reshape(-1, size), size)
        chunks = math.ceil(patches.nbytes / (_CHUNK_BYTES_ON_GPU if on_gpu() else _CHUNK_BYTES))
        self._rows = math.ceil(self._examples / chunks)  # One shape, so that XLA compiles once.
        self._chunks = [
            self._on_device(patches[start : start + self._rows])[0]
            for start in range(0, self._examples, self._rows)
        ]
        self._pool = compiled(partial(_pooled_and_shares, sharpness=sharpness))

    def __call__(self, kernel: np.ndarray) -> tuple[np.ndarray, PullBack]:
        on_device = ops.convert_to_tensor(kernel, "float32")
        scores, shares = zip(*(self._pool(chunk, on_device) for chunk in self._chunks), strict=True)

        def pull_back(by_score: np.ndarray) -> np.ndarray:
            gradient = sum(
                map(_by_kernel, self._chunks, shares, self._on_device(by_score), strict=True)
            )
            return _centred(np.array(gradient), self.axes.mean, by_score)

        pooled = np.asarray(ops.concatenate(scores))[: self._examples]
        return pooled - self.axes.mean @ kernel, pull_back

    def _on_device(self, rows: np.ndarray) -> list[Tensor]:
        """In chunks, of which the last is padded with zeros."""
        padding = np.zeros((-len(rows) % self._rows, *rows.shape[1:]), rows.dtype)
        padded = ops.convert_to_tensor(np.concatenate([rows, padding]), "float32")
        return ops.split(padded, padded.shape[0] // self._rows)


def _pooled_and_shares(patches: Tensor, kernel: Tensor, sharpness: float) -> tuple[Tensor, Tensor]:
    """The pooled scores, and their derivative by each patch's score."""
    scores = ops.matmul(patches, kernel)
    pooled = pool_scores(scores, sharpness=sharpness)
    return pooled, ops.exp(sharpness * (scores - pooled[:, None])) / patches.shape[1]


@compiled
def _by_kernel(patches: Tensor, shares: Tensor, by_score: Tensor) -> Tensor:
    return ops.einsum("epd,epc->dc", patches, shares * by_score[:, None])


def _centred(gradient: np.ndarray, mean: np.ndarray, by_score: np.ndarray) -> np.ndarray:
    gradient -= np.outer(mean, by_score.sum(axis=0))
    return gradient
