"""Similarity graphs over examples and over tags."""

from keras import ops

from mlml_keras.objective.tensors import Tensor

# The paper's h: each node's length scale is the distance to this neighbour.
SCALE_NEIGHBOUR = 7

_TINY = 1e-12


def example_similarity(features: Tensor, *, neighbours: int | None = None) -> Tensor:
    """Eq. 1 between the rows of `features`, as `(examples, examples)`.

    Args:
        features: `(examples, d)`.
        neighbours: keep an edge only where one end is among the other's nearest this many.
            None keeps all, as the paper does.
    """
    features = features - ops.mean(features, axis=0)  # Less cancellation in the distances.
    norms = ops.sum(ops.square(features), axis=1)
    products = ops.matmul(features, ops.transpose(features))
    return _locally_scaled(norms[:, None] + norms[None, :] - 2 * products, neighbours)


def class_similarity(signed_labels: Tensor) -> Tensor:
    """Eq. 4 between the columns of +1/-1/0 labels, as `(tags, tags)`."""
    norms = ops.sqrt(ops.sum(ops.square(signed_labels), axis=0))
    directions = signed_labels / ops.maximum(norms, _TINY)
    return _locally_scaled(1 - ops.matmul(ops.transpose(directions), directions), None)


def _locally_scaled(squared_distances: Tensor, neighbours: int | None) -> Tensor:
    """`exp(-distance^2 / (scale_i scale_j))` with a zero diagonal: the form of eq. 1 and 4."""
    nodes = ops.shape(squared_distances)[0]
    off_diagonal = 1 - ops.eye(nodes, dtype=squared_distances.dtype)
    squared_distances = ops.relu(squared_distances) * off_diagonal
    ascending = ops.sort(squared_distances, axis=1)

    def to_neighbour(rank: int) -> Tensor:
        # Column 0 is the node itself. With too few nodes, the farthest stands in.
        return ops.take(ascending, ops.minimum(rank, nodes - 1), axis=1)

    scales = ops.sqrt(to_neighbour(SCALE_NEIGHBOUR))
    widths = ops.maximum(ops.outer(scales, scales), _TINY)  # Duplicates make a scale zero.
    similarity = ops.exp(-squared_distances / widths) * off_diagonal
    if neighbours is None:
        return similarity
    near = squared_distances <= to_neighbour(neighbours)[:, None]
    return similarity * ops.cast(near | ops.transpose(near), similarity.dtype)
