"""The key under which a backbone's features and conversions are cached."""

from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np
from xxhash import xxh3_128

from data_pipelines.cache import ArrayCache
from mlml_keras.backbones.copying import children
from mlml_keras.backbones.precision import in_precision
from mlml_keras.backbones.stand_in import StandIn
from mlml_keras.devices import exact_float32

# A value below this is both a pixel's level and a landmark's coordinate.
_PROBE_RANGE = 224

# For each backbone, its last digest of weights and the fingerprint, which takes a run to find.
_latest: WeakKeyDictionary[keras.Layer, tuple[bytes, str]] = WeakKeyDictionary()


def fingerprint(backbone: keras.Layer, symbolic_input: Any) -> str:
    """A digest of a backbone's weights, its input's shape, and its output for a fixed example.

    That output catches changes that the weights miss, such as to a layer's code.
    """
    for layer in children(backbone):
        if isinstance(layer, StandIn):
            return layer.fingerprint
    digest = xxh3_128(str([part.shape for part in keras.tree.flatten(symbolic_input)]).encode())
    for weight in backbone.weights:
        # `weight.numpy()` would make a copy, which takes far longer than hashing it.
        digest.update(np.asarray(keras.ops.convert_to_tensor(weight)).reshape(-1).view(np.uint8))
    weights, latest = digest.digest(), _latest.get(backbone)
    if latest is None or latest[0] != weights:
        noise = np.random.default_rng(0).uniform
        probe = keras.tree.map_structure(
            lambda part: np.float32(noise(0, _PROBE_RANGE, (1, *part.shape[1:]))), symbolic_input
        )
        with exact_float32():
            answer = in_precision(backbone, "float32")(probe)
        latest = _latest[backbone] = weights, answer_digest(weights, answer)
    return latest[1]


def answer_digest(question: bytes, answer: Any) -> str:
    """A digest of both. The first answer seen is kept, so that rounding does not change it."""
    answers, answer = ArrayCache("first answers"), np.nan_to_num(answer)
    first = answers.get(question)
    if first is None or first.shape != answer.shape or not np.allclose(first, answer, 1e-4, 1e-4):
        answers.put(question, first := answer)
    return xxh3_128(question + first.tobytes()).hexdigest()
