"""Running a backbone with integer weights on the CPU.

This is dynamic-range quantisation: a layer's weights have a scale for each channel, and its inputs
are scaled as they come, so nothing is fitted to data. Attention and normalisation stay in float32.
"""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from threading import Lock

import keras
import numpy as np
import tensorflow as tf

from data_pipelines.cache import ArrayCache
from mlml_keras.backbones.compiled import has_attention
from mlml_keras.backbones.conversion import to_litert
from mlml_keras.backbones.fingerprint import fingerprint
from mlml_keras.backbones.precision import in_precision
from mlml_keras.backbones.runtimes import STREAMS, runtime_for
from mlml_keras.devices import cpu_has

logger = logging.getLogger(__name__)

_CONVERSIONS = "int8 graphs"


class QuantisedBackbone:
    """Calls a backbone on batches of images, with its weights as they are at each call.

    Each image is run alone, so the results are batch-independent.
    """

    batch_size = 32

    def __init__(self, backbone: keras.Layer, symbolic_input: keras.KerasTensor) -> None:
        self._backbone, self._input = backbone, symbolic_input
        # Without VNNI, LiteRT's integers are hardly faster than floats, and ONNX Runtime's are.
        self._prefers_onnx = cpu_has("avx2") and not cpu_has("vnni")
        self.precision = "int8 for AVX2" if self._prefers_onnx else "int8"
        self._key = b""
        self._runtime: Callable[[], Callable[[np.ndarray], np.ndarray]] | None = None
        self._lock = Lock()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        with self._lock:
            if not self.is_converted():
                self._convert()
            assert self._runtime is not None
            runtime = self._runtime()
        with ThreadPoolExecutor(STREAMS) as streams:
            return np.concatenate(list(streams.map(runtime, images)))

    def is_converted(self) -> bool:
        """Whether the present weights have a conversion. If so it is held, safe from eviction."""
        key = f"{fingerprint(self._backbone, self._input)} {self.precision}".encode()
        if key != self._key or self._runtime is None:
            self._key, self._runtime = key, None
            if (graph := ArrayCache(_CONVERSIONS).get(key)) is not None:
                self._hold(graph.tobytes())
        return self._runtime is not None

    def _convert(self) -> None:
        graph = _converted(self._backbone, self._input, prefers_onnx=self._prefers_onnx)
        ArrayCache(_CONVERSIONS).put(self._key, np.frombuffer(graph, np.uint8))
        self._hold(graph)

    def _hold(self, graph: bytes) -> None:
        self._runtime = cache(partial(runtime_for, graph))  # Cached photos need none started.


def _converted(backbone: keras.Layer, images: keras.KerasTensor, *, prefers_onnx: bool) -> bytes:
    from mlml_keras.backbones.onnx_graph import to_onnx  # Most runs convert nothing.

    logger.info("Converting the backbone to int8. The result is cached.")
    infer, spec = in_precision(backbone, "float32"), tf.TensorSpec((1, *images.shape[1:]))
    convert = partial(to_litert, lambda image: tf.cast(infer(image), "float32"), image=spec)
    if prefers_onnx and has_attention(backbone):
        with suppress(NotImplementedError):
            return to_onnx(convert())
    return convert(int8=True)
