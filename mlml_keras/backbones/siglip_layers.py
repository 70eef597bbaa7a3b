"""The layers of SigLIP's two towers (Zhai et al. 2023; Tschannen et al. 2025).

Their weights start at zero, which is far quicker than random, as a checkpoint replaces them.
"""

from typing import Any

import keras
from keras import ops

from mlml_keras.objective.tensors import Tensor

NORM_EPSILON = 1e-6


@keras.saving.register_keras_serializable("mlml")
class PositionEmbedding(keras.Layer):
    """Adds a learnt vector to each position of `(batch, positions, d)`."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.embeddings = self.add_weight(input_shape[1:], "zeros", name="embeddings")

    def call(self, tokens: Tensor) -> Tensor:
        return tokens + self.embeddings

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


class _AttentionAndMLP(keras.Layer):
    """The weights that an encoder block and the pooling head have in common.

    Args:
        heads: the number of attention heads.
        mlp_width: the size of the MLP's hidden layer.
    """

    def __init__(self, heads: int, mlp_width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.mlp_width = heads, mlp_width

    def build(self, input_shape: tuple[int, ...]) -> None:
        width = input_shape[-1]
        options = {"kernel_initializer": "zeros", "dtype": self.dtype_policy}
        self.attention = keras.layers.MultiHeadAttention(self.heads, width // self.heads, **options)
        self.attention.build(input_shape, input_shape)
        self.mlp_norm = self._norm(input_shape)
        self.expand = keras.layers.Dense(self.mlp_width, **options)
        self.expand.build(input_shape)
        self.contract = keras.layers.Dense(width, **options)
        self.contract.build((*input_shape[:-1], self.mlp_width))

    def _norm(self, shape: tuple[int, ...]) -> keras.Layer:
        norm = keras.layers.LayerNormalization(epsilon=NORM_EPSILON, dtype=self.dtype_policy)
        norm.build(shape)
        return norm

    def _plus_mlp(self, tokens: Tensor) -> Tensor:
        hidden = ops.gelu(self.expand(self.mlp_norm(tokens)), approximate=True)
        return tokens + self.contract(hidden)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "heads": self.heads, "mlp_width": self.mlp_width}


@keras.saving.register_keras_serializable("mlml")
class EncoderBlock(_AttentionAndMLP):
    """A pre-norm transformer block, from `(batch, positions, d)` to the same."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.attention_norm = self._norm(input_shape)
        super().build(input_shape)

    def call(self, tokens: Tensor) -> Tensor:
        normed = self.attention_norm(tokens)
        return self._plus_mlp(tokens + self.attention(normed, normed))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


class LastTokenBlock(EncoderBlock):
    """An `EncoderBlock` that computes only the last position, as `(batch, 1, d)`."""

    def call(self, tokens: Tensor) -> Tensor:
        normed = self.attention_norm(tokens)
        return self._plus_mlp(tokens[:, -1:] + self.attention(normed[:, -1:], normed))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], 1, input_shape[2]


@keras.saving.register_keras_serializable("mlml")
class AttentionPooling(_AttentionAndMLP):
    """The head that takes patches into the space of words: all together, then each alone.

    Input shape:
        `(batch, patches, d)`

    Output shape:
        `(batch, 1 + patches, d)`, the image's embedding first.
    """

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.probe = self.add_weight((1, 1, input_shape[-1]), "zeros", name="probe")
        super().build(input_shape)

    def call(self, patches: Tensor) -> Tensor:
        pooled = self.attention(ops.tile(self.probe, (ops.shape(patches)[0], 1, 1)), patches)
        # A lone patch gets all the attention, which leaves only the two projections.
        alone = self.attention.output_dense(self.attention.value_dense(patches))
        return self._plus_mlp(ops.concatenate([pooled, alone], axis=1))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], 1 + input_shape[1], input_shape[2]
