"""The part of `benchmarks.devices` that needs TensorFlow: a small photo tagger, end to end."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

import mlml_keras as mlml
from mlml_keras.backbones.compiled import BatchedGraph
from mlml_keras.backbones.fingerprint import fingerprint
from tests.scale import jobs
from tests.support.photos import tiny_transformer


def photo_checks() -> Iterator[tuple[str, float, float]]:
    """Each check's name, error and limit."""
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, MLML_CACHE_DIR=name):
        jobs.write_table(folder := Path(name))
        yield "Fingerprint differs from the CPU's", _fingerprints_differ(), 1
        yield "Halved batches, against whole ones", _error_of_halving(), 1e-6
        tagger = jobs.end_to_end(folder)
        yield "Export, against predict", _error_of_export(tagger, folder), 1e-3
        yield "Steps taken again after a restart", _repeated_steps(folder), 1


def _fingerprints_differ() -> bool:
    here = fingerprint(backbone := tiny_transformer(channels=256), backbone.inputs[0])
    with keras.device("cpu"):
        return here != fingerprint(backbone := tiny_transformer(channels=256), backbone.inputs[0])


def _error_of_halving() -> float:
    def infer(rows: tf.Tensor) -> tf.Tensor:
        floats = 2**45 if rows.shape[0] > 2 else 1  # More than any device has.
        return rows + 0 * tf.random.normal([floats + tf.cast(0 * rows[0, 0], "int64")])[0]

    rows = np.arange(10.0).reshape(5, 2)
    return np.abs(BatchedGraph(infer, 8, xla=False)(rows) - rows).max()


def _error_of_export(tagger: mlml.Tagger, folder: Path) -> float:
    photos = [path.read_bytes() for path in sorted(folder.glob("photos/0-1?.png"))]
    with tf.device("CPU"):
        served = tf.saved_model.load(str(tagger.export(folder / "export"))).signatures
        scores = served["serving_default"](image_bytes=tf.constant(photos))["probabilities"]
    return np.abs(scores - tagger.predict_proba(photos)).max()


def _repeated_steps(folder: Path) -> int:
    """The head is fitted again, and must find the checkpoint of the run that has just ended."""
    with jobs.after_each_step(step := mock.Mock()):
        jobs.end_to_end(folder)
    return step.call_count
