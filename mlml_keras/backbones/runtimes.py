"""The two runtimes of a backbone in int8. Each takes one image, and serves many threads."""

import os
from functools import partial
from queue import Empty, SimpleQueue

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.cpu_options import CpuOptions
from ai_edge_litert.environment import Environment, LogSeverity
from ai_edge_litert.options import Options

from data_pipelines.native_logs import native_errors_hidden

# Photos side by side use cores better than threads within one, but in LiteRT each needs its own
# copy of the weights.
_CORES = os.process_cpu_count() or 1
STREAMS = min(_CORES, 8)

_LITERT_SIGNATURE = b"TFL3"


def runtime_for(graph: bytes) -> LiteRuntime | OnnxRuntime:
    return LiteRuntime(graph) if graph[4:8] == _LITERT_SIGNATURE else OnnxRuntime(graph)


class LiteRuntime:
    """A LiteRT model serves one thread at a time, so this keeps a pool."""

    def __init__(self, graph: bytes) -> None:
        self._idle: SimpleQueue[tuple[CompiledModel, list, list]] = SimpleQueue()
        self._compile = partial(
            CompiledModel.from_buffer,
            graph,
            environment=Environment.create(min_logger_severity=LogSeverity.ERROR),
            options=Options(cpu_options=CpuOptions(num_threads=_CORES // STREAMS)),
        )
        with native_errors_hidden():  # The first one announces itself, whatever the severity.
            self._idle.put(self._new_model())

    def _new_model(self) -> tuple[CompiledModel, list, list]:
        model = self._compile()
        return model, model.create_input_buffers(0), model.create_output_buffers(0)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        try:
            model, inputs, outputs = self._idle.get_nowait()
        except Empty:
            model, inputs, outputs = self._new_model()
        inputs[0].write(np.ascontiguousarray(image, np.float32))
        model.run_by_index(0, inputs, outputs)
        shape = outputs[0].get_tensor_details()["shape"]
        features = outputs[0].read(int(np.prod(shape)), np.float32).reshape(shape)
        self._idle.put((model, inputs, outputs))
        return features


class OnnxRuntime:
    def __init__(self, graph: bytes) -> None:
        # Unless this is set before the import, the runtime reports its use to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 + _CORES - STREAMS  # The streams share all but one.
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"image": np.float32(image)[None]})[0]
