"""What a request holds for each kind of model, and how the graph turns it into model input.

TF Serving does not check a request against the signature's shapes, so the graph does: a row of
the wrong width might otherwise be broadcast into a score.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from data_pipelines.images.byte_ops import checked
from data_pipelines.images.decoding import decode_image, decode_views
from mlml_keras.serving.servable import Servable

Shape = tuple[int, ...]
Tensors = dict[str, tf.Tensor]


class Field(NamedTuple):
    """One input of a request.

    Attributes:
        example: one valid row, for warming up and for checking the export.
        prepare: from the input's rows to what the model takes, ragged if photos have tiles.
    """

    example: tf.Tensor
    prepare: Callable[[tf.Tensor], tf.Tensor]


class RequestFormat:
    """The inputs that all the signatures of `model`'s export share."""

    def __init__(self, model: Servable) -> None:
        self._model_input = model.backbone_input
        self._fields = _fields(model)
        self.example = {name: field.example[tf.newaxis] for name, field in self._fields.items()}
        self.specs = {
            name: tf.TensorSpec((None, *field.example.shape), field.example.dtype, name)
            for name, field in self._fields.items()
        }

    def prepare(self, request: Tensors) -> tuple[tf.Tensor | Tensors, tf.Tensor | None]:
        """Check and decode a request. Returns the arguments of `Servable.infer`."""
        lengths = [tf.shape(rows)[0] for rows in request.values()]
        agree = tf.reduce_min(lengths) == tf.reduce_max(lengths)
        prepared = {
            name: field.prepare(checked(request[name], agree, "The inputs differ in length."))
            for name, field in self._fields.items()
        }
        inputs = tf.nest.pack_sequence_as(self._model_input, tf.nest.flatten(prepared))
        if isinstance(inputs, tf.RaggedTensor):
            return inputs.values, tf.cast(inputs.row_lengths(), tf.int32)
        return inputs, None


def _fields(model: Servable) -> dict[str, Field]:
    inputs = model.backbone_input
    if model.input_kind == "images":
        return {"image_bytes": _photos("image_bytes", inputs.shape[1:], model.detail)}
    if model.input_kind == "features":
        return {"features": _numbers("features", inputs.shape[1:])}
    return {
        name: (_aligned_faces if name.endswith("face") else _numbers)(name, tensor.shape[1:])
        for name, tensor in inputs.items()
    }


def _photos(name: str, shape: Shape, detail: int) -> Field:
    def prepare(photos: tf.Tensor) -> tf.RaggedTensor:
        decode = partial(decode_views, size=(shape[0], shape[1]), detail=detail)
        spec = tf.RaggedTensorSpec((None, *shape), tf.float32, ragged_rank=0)
        return tf.map_fn(decode, photos, fn_output_signature=spec)

    return Field(tf.io.encode_jpeg(_noise_image(name, shape)), prepare)


def _aligned_faces(name: str, shape: Shape) -> Field:
    def decode(encoded: tf.Tensor) -> tf.Tensor:
        # Resizing would let a photo that was never aligned get a score.
        face = decode_image(encoded)
        message = f"Each `{name}` must be an aligned face of {shape[1]} x {shape[0]} pixels."
        return tf.cast(checked(face, tf.reduce_all(tf.shape(face) == shape), message), tf.float32)

    prepare = partial(tf.map_fn, decode, fn_output_signature=tf.TensorSpec(shape, tf.float32))
    return Field(tf.io.encode_png(_noise_image(name, shape)), prepare)


def _numbers(name: str, shape: Shape) -> Field:
    def prepare(rows: tf.Tensor) -> tf.Tensor:
        rows = tf.ensure_shape(rows, (None, *shape))
        is_finite = tf.reduce_all(tf.math.is_finite(rows))
        return checked(rows, is_finite, f"`{name}` holds NaN or infinite values.")

    return Field(_noise(name, shape), prepare)


def _noise(name: str, shape: Shape) -> tf.Tensor:
    """Values in 0-1, as some kernels need. They vary by name, or a neutral face would cancel."""
    return tf.constant(np.random.default_rng(list(name.encode())).random(shape, np.float32))


def _noise_image(name: str, shape: Shape) -> tf.Tensor:
    return tf.cast(255 * _noise(name, shape), tf.uint8)
