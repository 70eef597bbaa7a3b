"""A one-way digest of each example's content, by which a model recognises what it trained on."""

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.images.source import ImageSource
from data_pipelines.matrices import Matrix, split_into_blocks


def compute_digests(data: LabelledData) -> np.ndarray:
    """Return 64 bits for each example: of its features, or else of its image's bytes."""
    if data.features is not None:
        return compute_feature_digests(data.features)
    return np.array([_compute_image_digest(image) for image in data.images or ()], np.uint64)


def compute_feature_digests(features: Matrix) -> np.ndarray:
    """Return 64 bits for each row, which are the same whether the matrix is dense or sparse.

    >>> first, second, third = compute_feature_digests(np.array([[0, 2], [2, 0], [0, 2]]))
    >>> bool(first == third != second)
    True
    """
    digests: list[int] = []
    for block in split_into_blocks(features.shape[0], features.size // max(features.shape[0], 1)):
        rows = features[block]
        rows = rows if sparse.issparse(rows) else rows.reshape(len(rows), -1)
        rows = sparse.csr_array(rows.astype(np.float32))
        rows.sum_duplicates()
        rows.eliminate_zeros()
        entries = np.column_stack([rows.indices.astype(np.int32), rows.data.view(np.int32)])
        digests += map(xxh3_64_intdigest, np.split(entries.ravel(), 2 * rows.indptr[1:-1]))
    return np.array(digests, np.uint64)


def _compute_image_digest(image: ImageSource) -> int:
    try:
        return xxh3_64_intdigest(image.read_bytes())
    except OSError:  # The backbone's pass names it.
        return 0
