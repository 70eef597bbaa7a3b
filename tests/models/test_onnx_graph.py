import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mlml_keras.backbones import quantised
from mlml_keras.backbones.conversion import to_litert
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.onnx_graph import to_onnx
from mlml_keras.backbones.runtimes import OnnxRuntime
from mlml_keras.backbones.siglip_layers import AttentionPooling, EncoderBlock
from mlml_keras.layers.regions import Regions

IMAGES = np.random.default_rng(0).uniform(-1, 1, (3, 16, 20, 3)).astype(np.float32)


def network(*last):
    layers = [keras.layers.Conv2D(32, (4, 5), (4, 5)), keras.layers.Reshape((16, 32))]
    layers += [EncoderBlock(2, 48), keras.layers.Dense(32, "gelu"), AttentionPooling(2, 48), *last]
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), *layers])
    rng = np.random.default_rng(1)
    for weight in model.weights:
        weight.assign_add(rng.normal(0, 0.2, weight.shape).astype(np.float32))
    return model


def converted(function, shape):
    return to_onnx(to_litert(lambda image: function(image), image=tf.TensorSpec((1, *shape))))


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def test_a_transformer_keeps_its_features_but_for_rounding():
    keras.utils.set_random_seed(0)
    model = network(Regions(4))
    runtime = OnnxRuntime(converted(model, IMAGES.shape[1:]))
    assert 0 < relative_error(np.vstack([*map(runtime, IMAGES)]), model(IMAGES).numpy()) < 0.06


def test_the_largest_products_do_not_overflow_and_a_faint_token_keeps_its_digits():
    tokens = np.float32([[1000], [0.001], [0]]) * np.ones(64, np.float32)
    dense = keras.layers.Dense(8, kernel_initializer="ones")
    runtime = OnnxRuntime(converted(keras.Sequential([keras.Input((3, 64)), dense]), (3, 64)))
    assert_allclose(runtime(tokens)[0], tokens @ np.ones((64, 8)), rtol=1e-4)


def test_a_graph_with_another_operator_runs_in_litert(monkeypatch):
    keras.utils.set_random_seed(0)
    monkeypatch.setattr(quantised, "cpu_has", "avx2".__eq__)
    model = network(keras.layers.Activation("sigmoid"))
    with pytest.raises(NotImplementedError, match="logistic"):
        converted(model, IMAGES.shape[1:])
    features = Extractor(model, precision="int8").compiled(IMAGES)
    assert relative_error(features, model(IMAGES).numpy()) < 0.03


def test_the_runtime_is_told_to_report_nothing_before_it_is_imported():
    # The hook ends the process at the import, so the runtime itself never starts.
    program = """
import os, sys
def at_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(7 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
sys.addaudithook(at_import)
from mlml_keras.backbones.runtimes import OnnxRuntime
OnnxRuntime(b"")
"""
    environment = {name: value for name, value in os.environ.items() if "ORT_" not in name}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 7
