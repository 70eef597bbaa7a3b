"""Requests that TF Serving runs on loading a version, so that no user's request is the first."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from mlml_keras.serving.request_formats import Tensors


def write_warmup(version: Path, signature_names: Iterable[str], example: Tensors) -> None:
    """Write `example` as one request to each signature, since each is optimised on first use."""
    path = version / "assets.extra" / "tf_serving_warmup_requests"
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature_name in signature_names:
            log = PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = signature_name
            for name, tensor in example.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(tensor.numpy()))
            writer.write(log.SerializeToString())
