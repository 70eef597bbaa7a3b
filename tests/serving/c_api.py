"""Runs a SavedModel through TensorFlow's C API, whose loader and session TF Serving uses.

As a script it reads a pickled `(version, calls)` and writes the pickled results. That process
never imports TensorFlow or Keras, so an export that needs Python cannot work in it.
"""

import ctypes
import importlib.util
import pickle
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

TF_FLOAT, TF_STRING, TF_BOOL = 1, 7, 10
TF_STRING_SIZE = 24

# Each function's result type, then its argument types.
PROTOTYPES = {
    "NewStatus": [c_void_p],
    "GetCode": [c_int, c_void_p],
    "Message": [c_char_p, c_void_p],
    "NewGraph": [c_void_p],
    "NewSessionOptions": [c_void_p],
    "LoadSessionFromSavedModel": [c_void_p, *[c_void_p] * 4, c_int, *[c_void_p] * 3],
    "GraphOperationByName": [c_void_p, c_void_p, c_char_p],
    "SessionRun": [None, *[c_void_p] * 4, c_int, *[c_void_p, c_void_p, c_int], c_void_p, c_int]
    + [c_void_p] * 2,
    "AllocateTensor": [c_void_p, c_int, c_void_p, c_int, c_size_t],
    "TensorType": [c_int, c_void_p],
    "TensorData": [c_void_p, c_void_p],
    "TensorByteSize": [c_size_t, c_void_p],
    "NumDims": [c_int, c_void_p],
    "Dim": [c_int64, c_void_p, c_int],
    "StringInit": [None, c_void_p],
    "StringCopy": [None, c_void_p, c_char_p, c_size_t],
    "StringGetDataPointer": [c_void_p, c_void_p],
    "StringGetSize": [c_size_t, c_void_p],
}


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def c_array(item_type, items):
    return (item_type * len(items))(*items)


def load_library():
    wheel = Path(importlib.util.find_spec("tensorflow").origin).parent
    ctypes.CDLL(wheel / "libtensorflow_framework.so.2", ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(wheel / "libtensorflow_cc.so.2", ctypes.RTLD_GLOBAL)
    for name, (result, *arguments) in PROTOTYPES.items():
        function = getattr(library, f"TF_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class Session:
    def __init__(self, version):
        self.tf = tf = load_library()
        self.status, self.graph = tf.TF_NewStatus(), tf.TF_NewGraph()
        options, tags = tf.TF_NewSessionOptions(), c_array(c_char_p, [b"serve"])
        self.session = tf.TF_LoadSessionFromSavedModel(
            options, None, bytes(version), tags, 1, self.graph, None, self.status
        )
        assert not tf.TF_GetCode(self.status), tf.TF_Message(self.status)

    def run(self, feeds, fetches):
        """Arrays for the tensor names in `fetches`, or the error's message."""
        inputs = c_array(c_void_p, [self.to_tensor(array) for array in feeds.values()])
        outputs = c_array(c_void_p, [None] * len(fetches))
        feeding = (self.find(feeds), inputs, len(feeds))
        fetching = (self.find(fetches.values()), outputs, len(fetches))
        self.tf.TF_SessionRun(self.session, None, *feeding, *fetching, None, 0, None, self.status)
        if self.tf.TF_GetCode(self.status):
            return self.tf.TF_Message(self.status).decode()
        return {name: self.to_array(tensor) for name, tensor in zip(fetches, outputs, strict=True)}

    def find(self, tensor_names):
        outputs = [
            Output(self.tf.TF_GraphOperationByName(self.graph, operation.encode()), int(index))
            for operation, index in (name.split(":") for name in tensor_names)
        ]
        return c_array(Output, outputs)

    def to_tensor(self, array):
        is_text = array.dtype == object
        dtype, size = (TF_STRING, TF_STRING_SIZE) if is_text else (TF_FLOAT, 4)
        shape = c_array(c_int64, array.shape)
        tensor = self.tf.TF_AllocateTensor(dtype, shape, array.ndim, array.size * size)
        start = self.tf.TF_TensorData(tensor)
        if is_text:
            for index, text in enumerate(array.flat):
                self.tf.TF_StringInit(start + index * size)
                self.tf.TF_StringCopy(start + index * size, text, len(text))
        else:
            ctypes.memmove(start, array.astype(np.float32).tobytes(), array.size * size)
        return tensor

    def to_array(self, tensor):
        tf = self.tf
        shape = [tf.TF_Dim(tensor, axis) for axis in range(tf.TF_NumDims(tensor))]
        start, size = tf.TF_TensorData(tensor), tf.TF_TensorByteSize(tensor)
        if tf.TF_TensorType(tensor) == TF_STRING:
            texts = [
                ctypes.string_at(tf.TF_StringGetDataPointer(at), tf.TF_StringGetSize(at)).decode()
                for at in range(start, start + size, TF_STRING_SIZE)
            ]
            return np.reshape(texts, shape)
        dtype = {TF_FLOAT: np.float32, TF_BOOL: bool}[tf.TF_TensorType(tensor)]
        return np.frombuffer(ctypes.string_at(start, size), dtype).reshape(shape)


if __name__ == "__main__":
    version, calls = pickle.load(sys.stdin.buffer)
    session = Session(version)
    results = [session.run(feeds, fetches) for feeds, fetches in calls]
    assert "tensorflow" not in sys.modules
    pickle.dump(results, sys.stdout.buffer)
