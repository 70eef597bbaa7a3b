"""From traceable ops to a LiteRT graph."""

import tempfile
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from data_pipelines.errors import InputError


class ConversionError(InputError):
    """A model that LiteRT cannot run."""


def to_litert(infer: Callable[..., Any], *, int8: bool = False, **specs: tf.TensorSpec) -> bytes:
    """`infer`, for keyword arguments like `specs`, in LiteRT's built-in ops.

    Args:
        int8: quantise the weights.
    """
    graph = tf.function(infer, autograph=False).get_concrete_function(**specs)
    holder = tf.Module()
    holder.weights = list(graph.variables)
    with tempfile.TemporaryDirectory() as folder:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(holder, folder, graph, options)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        try:
            return converter.convert()
        except Exception as error:  # The converter's own class is not public.
            advice = "Use the precision float32, and export a SavedModel"
            raise ConversionError(f"LiteRT cannot run this backbone. {advice}.") from error
