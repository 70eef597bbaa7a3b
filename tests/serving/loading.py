"""An export as TF Serving sees it."""

import pickle
import subprocess
import sys

import numpy as np
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tests.serving import c_api


def meta_graph(version):
    [graph] = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs
    return graph


def serve(version, requests):
    """Answer named `(signature, inputs)` requests in a new process: outputs, or an error's text."""
    signatures = meta_graph(version).signature_def
    calls = [
        (
            {signatures[name].inputs[key].name: _array(value) for key, value in inputs.items()},
            {key: tensor.name for key, tensor in signatures[name].outputs.items()},
        )
        for name, inputs in requests.values()
    ]
    process = subprocess.run(
        [sys.executable, c_api.__file__],
        input=pickle.dumps((version, calls)),
        stdout=subprocess.PIPE,
        check=True,
    )
    return dict(zip(requests, pickle.loads(process.stdout), strict=True))


def _array(value):
    return np.array(value, object) if isinstance(value, list) else value
