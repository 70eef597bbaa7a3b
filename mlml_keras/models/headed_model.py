"""Keras's training methods, for a model whose loss follows from its `MLMLHead`."""

import logging
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np

from mlml_keras.layers.label_source import checked_call, is_dataset
from mlml_keras.layers.masked_logistic_loss import MaskedLogisticLoss
from mlml_keras.layers.mlml_head import MLMLHead
from mlml_keras.metrics.mean_average_precision import MeanAveragePrecision

logger = logging.getLogger(__name__)


class HeadedModel(keras.Model):
    """Checks the labels that it is given against its `tags`, and minimises `head.objective`."""

    head: MLMLHead

    def compile(self, optimizer: Any = "adam", loss: Any = None, **kwargs: Any) -> None:
        """As `keras.Model.compile`, by default with Adam, the loss of `head.objective` and mAP."""
        # In a namespace, which Keras does not track. They are None once the user chose a loss.
        self._own = SimpleNamespace(settings=kwargs if loss is None else None)
        loss = self._objective_loss() if loss is None else loss
        super().compile(optimizer, loss, **{"metrics": [MeanAveragePrecision()], **kwargs})

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.fit`, after adapting the head if it has tags that it has not counted."""
        call = checked_call(self.tags, super().fit, *args, **kwargs)
        x = args[0] if args else kwargs.get("x")
        labels = x if is_dataset(x) else call.keywords["y"]
        if labels is not None and not np.any(self.head.label_counts, axis=0).all():
            self.head.adapt(labels)
        self._follow_objective()
        return call()

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        self._follow_objective()
        return checked_call(self.tags, super().evaluate, *args, **kwargs)()

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        self._follow_objective()
        return checked_call(self.tags, super().train_on_batch, *args, **kwargs)()

    def _objective_loss(self) -> keras.Loss:
        return self.head.masked_loss() if np.any(self.head.label_counts) else MaskedLogisticLoss()

    def _follow_objective(self) -> None:
        """Compile again if the head has changed since, unless the user chose the loss."""
        settings = self._own.settings
        if settings is not None and self._objective_loss().get_config() != self.loss.get_config():
            self.compile(self.optimizer, **settings)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config() | {"stepped": self.optimizer.built}
        return config if self._own.settings is None else config | {"loss": None}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras leaves this to any model with a `compile` of its own.
        stepped = (config := dict(config)).pop("stepped", True)
        try:
            self.compile(**keras.saving.deserialize_keras_object(config))
        except TypeError:
            logger.warning("The saved loss, metrics or optimizer are not registered with Keras.")
        if stepped:
            self.optimizer.build(self.trainable_variables)
