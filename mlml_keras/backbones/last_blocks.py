"""A transformer cut before its last blocks, so that they can train on stored activations.

Blocks lie deep inside other layers' code, where no functional model can be cut. So the whole
network is traced with the block at the cut intercepted, and the graph drops the unused half.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from mlml_keras.backbones.compiled import BatchedGraph, compiles_well, has_attention, rows_a_run
from mlml_keras.backbones.copying import children, sublayers
from mlml_keras.backbones.parts import parts_of
from mlml_keras.objective.tensors import Tensor


class CutBackbone:
    """A backbone as `tail(trunk(pixels))`. Call both inside graphs.

    Args:
        backbone: one that nothing else is using.
        size: of its images.
        blocks: how many the tail has. With None, or too few blocks, the tail is everything.

    Attributes:
        is_cut: whether there is a trunk.
        tail_weights: for each part of the backbone, in order.
    """

    def __init__(self, backbone: keras.Layer, size: tuple[int, int], blocks: int | None) -> None:
        self._backbone, self._shape, parts = backbone, (*size, 3), parts_of(backbone)
        stacks = list(map(_blocks_of, parts))
        self.is_cut = blocks is not None and all(len(stack) > blocks for stack in stacks)
        self._cuts = [stack[-blocks - 1] for stack in stacks] if blocks and self.is_cut else []
        self.tail_weights = [part.weights for part in parts]
        for cut, weights in zip(self._cuts, self.tail_weights, strict=False):
            del weights[: 1 + list(map(id, weights)).index(id(cut.weights[-1]))]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of what the tail takes for one view."""
        return (sum(map(math.prod, self._shapes_at_cut)),) if self.is_cut else self._shape

    def graph(self, half: Callable[[Tensor], Tensor]) -> BatchedGraph:
        """`trunk` or `tail`, for NumPy batches, with the weights as they are at each call."""
        rows = rows_a_run(self._shape[:2])
        return BatchedGraph(half, rows, xla=compiles_well(self._backbone))

    def trunk(self, pixels: Tensor) -> Tensor:
        """Each part's activations at the cut, flat and end to end."""
        flat = [ops.reshape(part, (-1, math.prod(part.shape[1:]))) for part in self._at_cut(pixels)]
        return ops.concatenate(flat, axis=1)

    def tail(self, inputs: Tensor, *, training: bool = False) -> Tensor:
        if not self.is_cut:
            return self._backbone(inputs, training=training)
        shapes = self._shapes_at_cut
        flat = tf.split(inputs, list(map(math.prod, shapes)), axis=1)
        parts = [ops.reshape(part, (-1, *shape)) for part, shape in zip(flat, shapes, strict=True)]
        with self._intercepted(lambda number, output: ops.cast(parts[number], output.dtype)):
            return self._backbone(tf.zeros((inputs.shape[0], *self._shape)), training=training)

    @cached_property
    def _shapes_at_cut(self) -> list[tuple[int, ...]]:
        graph = tf.function(self._at_cut, autograph=False)
        traced = graph.get_concrete_function(tf.TensorSpec((1, *self._shape)))
        return [tuple(output.shape[1:]) for output in traced.structured_outputs]

    def _at_cut(self, pixels: Tensor) -> list[Tensor]:
        outputs: dict[int, Tensor] = {}
        with self._intercepted(outputs.setdefault):
            self._backbone(pixels, training=False)
        return [outputs[number] for number in sorted(outputs)]

    @contextmanager
    def _intercepted(self, replace: Callable[[int, Tensor], Tensor]) -> Iterator[None]:
        def wrapped(number: int, call: Callable[..., Tensor]) -> Callable[..., Tensor]:
            return lambda *args, **kwargs: replace(number, call(*args, **kwargs))

        calls: list[Any] = [cut.call for cut in self._cuts]
        for number, cut in enumerate(self._cuts):
            cut.call = wrapped(number, calls[number])
        try:
            yield
        finally:
            for cut, call in zip(self._cuts, calls, strict=True):
                cut.call = call


def _blocks_of(network: keras.Layer) -> list[keras.Layer]:
    """The longest run of sibling layers of one class that have attention inside."""

    def is_block(layer: keras.Layer) -> bool:
        return has_attention(layer) and not isinstance(layer, keras.layers.MultiHeadAttention)

    siblings = (filter(is_block, children(layer)) for layer in sublayers(network))
    return max(
        (list(run) for row in siblings for _, run in groupby(row, type)), key=len, default=[]
    )
