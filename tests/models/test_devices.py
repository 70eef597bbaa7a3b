import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import mlml_keras as mlml
from mlml_keras import devices
from mlml_keras.backbones import compiled
from mlml_keras.backbones.compiled import BatchedGraph, rows_a_run
from mlml_keras.backbones.fingerprint import fingerprint

is_rounding = tf.config.experimental.tensor_float_32_execution_enabled


def doubled_within(most_rows):
    """Asks the real allocator for an exabyte if it gets more rows than that."""

    def infer(rows):
        if rows.shape[0] <= most_rows:
            return 2 * rows
        return rows + tf.random.normal([2**58 + tf.cast(0 * rows[0, 0], "int64")])[0]

    return infer


def test_running_out_of_memory_halves_the_batch_for_good(caplog):
    graph, rows = BatchedGraph(doubled_within(2), 8, xla=False), np.arange(10.0).reshape(5, 2)
    for _ in range(2):
        assert_array_equal(graph(rows), 2 * rows)
    assert [record.args for record in caplog.records] == [(4,), (2,)]


def test_too_little_memory_for_one_image_is_an_error_for_users():
    with pytest.raises(mlml.InputError, match="too little memory for even one image"):
        BatchedGraph(doubled_within(0), 2, xla=False)(np.ones((1, 2)))


def test_the_batch_follows_the_image_size_unless_it_is_set(monkeypatch):
    monkeypatch.setattr(compiled, "on_gpu", lambda: True)
    sizes = (112, 112), (224, 224), (448, 448), (2048, 2048)
    assert list(map(rows_a_run, sizes)) == [64, 64, 16, 1]
    monkeypatch.setenv("MLML_BATCH_SIZE", "5")
    assert rows_a_run((448, 448)) == 5
    monkeypatch.setenv("MLML_BATCH_SIZE", "0")
    with pytest.raises(mlml.InputError, match="MLML_BATCH_SIZE must be"):
        rows_a_run((448, 448))


def test_fingerprints_predictions_and_exports_are_computed_without_tf32(tmp_path):
    seen = []

    class Watcher(keras.layers.Identity):
        def call(self, inputs):
            seen.append(is_rounding())
            return inputs

    layers = [keras.Input((8, 8, 3)), Watcher(), keras.layers.GlobalAveragePooling2D()]
    tagger = mlml.Tagger(keras.Sequential(layers), ["a"])
    for work in (
        lambda: fingerprint(tagger.backbone, tagger.backbone_input),
        lambda: tagger.predict_proba(np.full((8, 8, 3), 9)),
        lambda: tagger.export(tmp_path / "export"),
    ):
        seen.clear()
        work()
        assert set(seen) == {False}
        assert is_rounding()


def test_a_gpu_that_tensorflow_cannot_use_is_reported_with_the_reason(tmp_path, monkeypatch):
    if devices.on_gpu():
        pytest.skip("This machine's GPU works.")
    summary = devices.device_summary.__wrapped__
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_NVIDIA_DEVICES", [tmp_path / "absent"])
    assert "GPU" not in summary()
    monkeypatch.setattr(devices, "_NVIDIA_DEVICES", [tmp_path])
    assert "cannot use it. Could not" in summary()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "GPU" not in summary()
