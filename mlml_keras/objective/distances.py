"""Distances between rows. `ops` is NumPy while fitting, and `keras.ops` inside a model."""

from types import ModuleType

import numpy as np

from mlml_keras.objective.tensors import Tensor


def squared_distances(left: Tensor, right: Tensor, ops: ModuleType = np) -> Tensor:
    """`|x - y|^2` between each row of `left` and each of `right`, by one matrix product."""
    distances = ops.matmul(-2 * left, ops.transpose(right))
    distances += ops.einsum("ij,ij->i", left, left)[:, None]
    distances += ops.einsum("ij,ij->i", right, right)
    return ops.maximum(distances, 0.0)


def chi2_embedding(features: Tensor, pivots: Tensor, ops: ModuleType = np) -> Tensor:
    """Vectors whose squared distances are the rows' chi-square distances.

    The series of Li, Lebanon and Sminchisescu (2013) for 2xy / (x + y), one term a pivot. It is
    exact where x and y are zero or pivots, and converges geometrically elsewhere.
    """
    features = ops.maximum(features, 0.0)
    terms, remainder = [], features
    for number in range(pivots.shape[0]):
        pivot = pivots[number]
        remainder = remainder / (features + pivot)
        terms.append(2 * ops.sqrt(pivot) * remainder)
        remainder = remainder * (features - pivot)
    return ops.concatenate(terms, axis=1)
