"""A matrix of numbers, however it is held."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

type Matrix = np.ndarray | sparse.csr_array

SPARSE_DENSITY = 0.05  # Above this, dense products are faster.
BLOCK_SIZE = 2**23  # Values in a temporary array: few enough for any memory, and enough for BLAS.
SAMPLE_SIZE = 2000  # Rows that are enough to estimate the distribution of a score.


def dense(matrix: Matrix | ArrayLike) -> np.ndarray:
    """`matrix` as a float32 array. One that is that already is not copied."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float32)  # type: ignore[union-attr]


def evenly_spaced(rows: int, most: int) -> np.ndarray:
    """The numbers of at most `most` of that many rows, from the first to the last.

    >>> evenly_spaced(9, 3), evenly_spaced(2, 3)
    (array([0, 4, 8]), array([0, 1]))
    """
    return np.linspace(0, rows - 1, min(rows, most)).astype(int)


def split_into_blocks(row_count: int, row_size: int) -> list[slice]:
    """Return consecutive slices of rows, each of about `BLOCK_SIZE` values or of one row.

    >>> split_into_blocks(3, BLOCK_SIZE // 2)
    [slice(0, 2, None), slice(2, 4, None)]
    """
    step = max(BLOCK_SIZE // max(row_size, 1), 1)
    return [slice(start, start + step) for start in range(0, row_count, step)]
