"""Label smoothness: neighbours in a graph should get like predictions."""

from keras import ops

from mlml_keras.objective.tensors import Tensor

_TINY = 1e-12


def soft_signs(logits: Tensor) -> Tensor:
    """Eq. 9: `2 sigmoid(logits) - 1`, the paper's Z."""
    return ops.tanh(logits / 2)


def example_smoothness(logits: Tensor, similarity: Tensor) -> Tensor:
    """Eq. 3 as a mean: `tr(Z' L Z) / (examples * tags)`, for L the normalised Laplacian.

    Args:
        logits: `(examples, tags)`.
        similarity: `(examples, examples)`, symmetric. No gradient flows through it.
    """
    similarity = ops.stop_gradient(similarity)
    degrees = ops.sum(similarity, axis=1, keepdims=True)
    scaled = _over_root_degree(soft_signs(logits), degrees)
    return ops.mean(scaled * (degrees * scaled - ops.matmul(similarity, scaled)))


def class_smoothness(logits: Tensor, neighbours: Tensor, similarity: Tensor) -> Tensor:
    """Eq. 5 as a mean, equal to eq. 6's `tr(Z L Z') / (examples * tags)`.

    The graph comes as edge lists, so that thousands of tags need no tags by tags array. An edge
    that only one of its ends lists counts half.

    Args:
        logits: `(examples, tags)`.
        neighbours: `(tags, k)`, the tags that each tag is linked to.
        similarity: `(tags, k)`, the weights of those links.
    """
    tags = similarity.shape[0]
    incoming = ops.segment_sum(ops.ravel(similarity), ops.ravel(neighbours), num_segments=tags)
    degrees = (ops.sum(similarity, axis=1) + incoming) / 2
    scaled = _over_root_degree(ops.transpose(soft_signs(logits)), degrees[:, None])
    differences = scaled[:, None, :] - ops.take(scaled, neighbours, axis=0)
    return ops.sum(similarity * ops.mean(ops.square(differences), axis=2)) / (2 * tags)


def _over_root_degree(signs: Tensor, degrees: Tensor) -> Tensor:
    """A node with no edges adds nothing, as in eq. 2 and 5."""
    return signs * ops.where(degrees > _TINY, ops.rsqrt(ops.maximum(degrees, _TINY)), 0)
