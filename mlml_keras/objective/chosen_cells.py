"""Logits at chosen cells only, for when few of thousands of tags are known in each row."""

from keras import ops

from mlml_keras.objective.pooling import pool_scores
from mlml_keras.objective.tensors import Tensor


def chosen_logits(
    whole: Tensor,
    patches: Tensor | None,
    bias: Tensor,
    kernels: list[Tensor],
    tags: Tensor,
    *,
    sharpness: float,
) -> Tensor:
    """`take_along_axis(tag_logits(...), tags, axis=1)`, at a cost that ignores the other tags.

    The kernels come transposed, as `(tags, d)`. XLA would fuse a transpose here into the gather,
    whose scattered reads then take three times as long.
    """
    weights = [ops.take(kernel, tags, axis=0) for kernel in kernels]
    logits = ops.einsum("bd,bkd->bk", whole, weights[0]) + ops.take(bias, tags)
    if patches is None:
        return logits
    scores = ops.einsum("bpd,bkd->bpk", patches, weights[1])
    return logits + pool_scores(scores, sharpness=sharpness)
