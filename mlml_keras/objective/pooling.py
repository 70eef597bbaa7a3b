"""From a score at each position of an image to one score a tag."""

from keras import ops

from mlml_keras.objective.tensors import Tensor

SHARPNESS = 10.0


def tag_logits(
    whole: Tensor, patches: Tensor | None, bias: Tensor, kernels: list[Tensor], *, sharpness: float
) -> Tensor:
    """`whole @ kernels[0] + bias`, plus `pool_scores(patches @ kernels[1])` given patches."""
    logits = ops.matmul(whole, kernels[0]) + bias
    if patches is None:
        return logits
    return logits + pool_scores(ops.matmul(patches, kernels[1]), sharpness=sharpness)


def pool_scores(scores: Tensor, *, sharpness: float) -> Tensor:
    """`log(mean(exp(sharpness * scores))) / sharpness`, between the mean and the maximum.

    Args:
        scores: `(examples, positions, tags)`.
        sharpness: near 0 gives the mean, which suits tags of the whole image; large gives the
            maximum, which finds small objects.

    Returns:
        `(examples, tags)`.
    """
    peak = ops.stop_gradient(ops.max(scores, axis=1))
    return peak + ops.log(ops.mean(ops.exp(sharpness * (scores - peak[:, None])), 1)) / sharpness


def by_example(logits: Tensor, embeddings: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    """Each example's highest logits and first embedding, given those of its `counts` views."""
    size = ops.shape(counts)[0]
    owners, starts = ops.repeat(ops.arange(size), counts, axis=0), ops.cumsum(counts) - counts
    return ops.segment_max(logits, owners, size), ops.take(embeddings, starts, axis=0)
