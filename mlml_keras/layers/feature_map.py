"""The paper's feature function h(x): a chain of fitted steps, for NumPy and as a Keras layer."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Self

import keras
import numpy as np

from mlml_keras.objective.distances import chi2_embedding, squared_distances
from mlml_keras.objective.tensors import Tensor


def _to_length(rows: Tensor, length: Tensor, ops: ModuleType) -> Tensor:
    return rows * (length / ops.sqrt(ops.sum(rows * rows, axis=1) + 1e-12))[:, None]


_OPERATIONS: dict[str, Callable[[Tensor, Tensor, ModuleType], Tensor]] = {
    "subtract": lambda rows, centre, ops: rows - centre,
    "multiply": lambda rows, factors, ops: rows * factors,
    "project": lambda rows, matrix, ops: ops.matmul(rows, matrix),
    "to_length": _to_length,
    "chi2": chi2_embedding,
    "rbf": lambda rows, landmarks, ops: ops.exp(-squared_distances(rows, landmarks, ops)),
}


class Step(NamedTuple):
    """One operation on a batch of rows, and its fitted constant."""

    operation: str
    constant: Tensor

    def __call__(self, rows: Tensor, ops: ModuleType = np) -> Tensor:
        return _OPERATIONS[self.operation](rows, self.constant, ops)


@keras.saving.register_keras_serializable("mlml")
class FeatureMap(keras.Layer):
    """Scaling, PCA and a kernel, as an `MLMLClassifier` fitted them. It computes in float32.

    Args:
        steps: each step's operation and the shape of its constant. Use `from_steps`.

    >>> layer = FeatureMap.from_steps([Step("subtract", np.array([1.0, 2.0]))])
    >>> keras.ops.convert_to_numpy(layer(np.array([[3.0, 3.0]])))
    array([[2., 1.]], dtype=float32)
    """

    def __init__(self, steps: Sequence[tuple[str, Sequence[int]]], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.operations = [operation for operation, _ in steps]
        self.constants = [
            self.add_weight(tuple(shape), "zeros", trainable=False, name=f"{operation}_{number}")
            for number, (operation, shape) in enumerate(steps)
        ]
        self.built = True

    @classmethod
    def from_steps(cls, steps: Sequence[Step], **kwargs: Any) -> Self:
        layer = cls([(step.operation, step.constant.shape) for step in steps], **kwargs)
        layer.set_weights([step.constant for step in steps])
        return layer

    def call(self, features: Tensor) -> Tensor:
        features = keras.ops.cast(features, "float32")
        for operation, constant in zip(self.operations, self.constants, strict=True):
            step = Step(operation, keras.ops.convert_to_tensor(constant))
            features = step(features, keras.ops)
        return features

    def get_config(self) -> dict[str, Any]:
        shapes = [list(constant.shape) for constant in self.constants]
        steps = [list(step) for step in zip(self.operations, shapes, strict=True)]
        return {**super().get_config(), "steps": steps}
