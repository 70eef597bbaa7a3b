"""Adam with a rate for each weight, and a running average of where the weights have been."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mlml_keras.objective.tensors import Tensor

_LARGEST_NORM = 1.0  # Of the whole gradient.


class LayerwiseAdam(keras.optimizers.Adam):
    """Keras's own average is no use here: `fit` ends by writing it over the weights.

    Args:
        schedule: of the learning rate.
        variables: all that it will train.
        rates: what multiplies the learning rate, for each of them.
        horizon: about how many steps the averages span.
    """

    def __init__(
        self,
        schedule: Any,
        variables: Sequence[keras.Variable],
        rates: Sequence[float],
        horizon: float,
    ) -> None:
        super().__init__(schedule)
        self._rates, self._horizon = tuple(rates), max(horizon, 1)
        self.build(variables)
        self.averages = [self.add_variable_from_reference(own, "average") for own in variables]
        for average, variable in zip(self.averages, variables, strict=True):
            average.assign(variable)

    def _all_reduce_sum_gradients(
        self, pairs: list[tuple[Tensor, Any]]
    ) -> list[tuple[Tensor, Any]]:
        """Clip the replicas' sum. `global_clipnorm` would clip each one's part."""
        gradients, variables = zip(*super()._all_reduce_sum_gradients(pairs), strict=True)
        return list(
            zip(tf.clip_by_global_norm(gradients, _LARGEST_NORM)[0], variables, strict=True)
        )

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        number = self._get_variable_index(variable)
        super().update_step(gradient, variable, self._rates[number] * learning_rate)
        self.assign_add(self.averages[number], (variable - self.averages[number]) / self._horizon)
