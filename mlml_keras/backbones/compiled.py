"""Running a frozen backbone in floating point, as a TensorFlow graph."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import keras
import lazy_loader
import numpy as np

from data_pipelines.errors import InputError
from data_pipelines.matrices import dense
from mlml_keras.backbones.copying import sublayers
from mlml_keras.backbones.precision import Precision, in_precision
from mlml_keras.devices import cpu_has, exact_float32, on_gpu, scaled_batch, within_memory
from mlml_keras.objective.tensors import Tensor

tf = lazy_loader.load("tensorflow")
logger = logging.getLogger(__name__)

_ROWS_CHECKED, _LEAST_COSINE = 4, 0.99
_CPU_BATCH, _GPU_BATCH = 8, 64


class BatchedGraph:
    """Calls `infer` on a fixed number of rows at a time, padded if need be, and gives float32.

    So the graph compiles once, and the results are batch-independent.

    Args:
        infer: traceable ops.
        rows: how many. It is halved if memory runs out.
        xla: whether to compile.
    """

    def __init__(self, infer: Callable[[Any], Tensor], rows: int, *, xla: bool) -> None:
        self._rows, self._graphs = rows, dict[int, Callable[[Any], Tensor]]()
        self._function = tf.function(
            lambda x: tf.cast(infer(x), "float32"), jit_compile=xla, autograph=False
        )

    def __call__(self, inputs: Any) -> np.ndarray:
        with exact_float32():
            return within_memory(partial(self._in_runs, inputs), self._rows)

    def _in_runs(self, inputs: Any, size: int) -> np.ndarray:
        def rows_from(start: int, batch: Any) -> Tensor:
            rows = np.asarray(batch[start : start + size], np.float32)
            return tf.constant(np.resize(rows, (size, *rows.shape[1:])))

        self._rows, count = size, len(keras.tree.flatten(inputs)[0])
        starts = range(0, count, size)
        runs = [keras.tree.map_structure(partial(rows_from, start), inputs) for start in starts]
        if size not in self._graphs:
            self._graphs[size] = self._function.get_concrete_function(runs[0])
        # One run cannot keep the cores busy through its small operations; several fill the gaps.
        with ThreadPoolExecutor(1 if on_gpu() else os.process_cpu_count()) as streams:
            return np.concatenate(list(streams.map(self._graphs[size], runs)))[:count]


class CompiledBackbone:
    """Calls a backbone on batches of images or faces, and returns float32 features.

    Args:
        backbone: a Keras model.
        precision: a 16-bit one is used if it is this hardware's `half_precision`. The first batch
            is checked against float32, since some kernels give garbage silently, and float32
            redoes any row that overflows.
        image_size: of its input, if that is an image.

    Attributes:
        batch_size: how many rows a call should bring, to keep the hardware busy.
        precision: the one asked for, or float32 if the hardware lacks that.
    """

    def __init__(
        self,
        backbone: keras.Model,
        precision: Precision = "float32",
        image_size: tuple[int, int] = (1, 1),
    ) -> None:
        self._backbone, self._exact = backbone, in_precision(backbone, "float32")
        self.precision = precision if precision == half_precision() else "float32"
        # XLA's float32 is as fast on one large image, which spares a lone photo any padding.
        is_large = min(image_size) >= 224
        singly = is_large and self.precision == "float32" and compiles_well(backbone)
        self._rows = rows_a_run(image_size, on_cpu=1 if singly else _CPU_BATCH)
        self.batch_size = max(2 * self._rows, scaled_batch(32, image_size))
        self._graph: BatchedGraph | None = None

    def __call__(self, inputs: Any) -> np.ndarray:
        self._graph = self._graph or self._checked_graph(inputs)
        features = self._graph(inputs)
        if self.precision != "float32":
            for row in non_finite_rows(features):
                features[row] = self._exact(inputs[row : row + 1])[0]
        return features

    def _checked_graph(self, inputs: Any) -> BatchedGraph:
        xla = compiles_well(self._backbone)
        if self.precision == "float32":
            return BatchedGraph(self._exact, self._rows, xla=xla)
        infer = in_precision(self._backbone, f"mixed_{self.precision}")
        graph, first = BatchedGraph(infer, self._rows, xla=xla), dense(inputs[:_ROWS_CHECKED])
        if _agree(graph(first), np.vstack([self._exact(row[None]) for row in first])):
            return graph
        logger.warning("The backbone is wrong in %s here; using float32.", self.precision)
        return BatchedGraph(self._exact, self._rows, xla=False)


def rows_a_run(image_size: tuple[int, int], *, on_cpu: int = _CPU_BATCH) -> int:
    """`MLML_BATCH_SIZE`, or what suits the device and the size of the images."""
    if setting := os.environ.get("MLML_BATCH_SIZE"):
        if not (setting.isdecimal() and int(setting)):
            raise InputError(f"MLML_BATCH_SIZE must be a whole number from 1; got {setting!r}.")
        return int(setting)
    return scaled_batch(_GPU_BATCH if on_gpu() else on_cpu, image_size)


def compiles_well(backbone: keras.Layer) -> bool:
    """On CPUs, XLA pays for attention, but slows convolutions or breaks them."""
    can_compile = all(layer.supports_jit for layer in sublayers(backbone))
    return can_compile and (on_gpu() or has_attention(backbone))


def half_precision() -> Precision:
    """The 16-bit floats that this hardware is fast in, or float32 if there are none."""
    return "float16" if on_gpu() else "bfloat16" if cpu_has("bf16") else "float32"


def has_attention(backbone: keras.Layer) -> bool:
    return any(isinstance(layer, keras.layers.MultiHeadAttention) for layer in sublayers(backbone))


def non_finite_rows(array: np.ndarray) -> list[int]:
    return np.flatnonzero(~np.isfinite(array).all(axis=tuple(range(1, array.ndim)))).tolist()


def _agree(features: np.ndarray, exact: np.ndarray) -> bool:
    """Whether they point the same way, averaged over positions, as one position can flip."""
    error = np.square(features - exact).sum(axis=-1) / (np.square(exact).sum(axis=-1) + 1e-12)
    return bool(error.mean() / 2 < 1 - _LEAST_COSINE)
