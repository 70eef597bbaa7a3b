"""The steps of end-to-end training, on every replica."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from data_pipelines.datasets.batches import array_batches
from data_pipelines.images.augmentation import augment_each
from data_pipelines.matrices import dense
from data_pipelines.views import Views
from mlml_keras.backbones.compiled import compiles_well
from mlml_keras.backbones.copying import sublayers
from mlml_keras.backbones.last_blocks import CutBackbone
from mlml_keras.backbones.precision import set_precision
from mlml_keras.engines.minibatch.distributed import distribution_strategy, training_policy
from mlml_keras.engines.minibatch.fitting import ObjectiveModel, WarmCosine
from mlml_keras.models.tagger import Tagger
from mlml_keras.objective.tensors import Tensor
from mlml_keras.training.config import Config
from mlml_keras.training.end_to_end.optimizer import LayerwiseAdam
from mlml_keras.training.end_to_end.targets import Targets

# Of the learning rate. Early layers hold what is most general, and a head's weights are large.
_EARLIEST_RATE, _HEAD_RATE = 0.25, 30.0
_AVERAGED_EPOCHS = 0.5


def trained_weights(tagger: Tagger, cut: CutBackbone) -> list[tuple[keras.Variable, float]]:
    """Unfreeze the tail and the head. Returns their weights, each with its share of the rate."""
    for layer in sublayers(tagger.backbone):
        # Small batches would overwrite batch normalisation's statistics with noise.
        layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
    pairs = [(weight, _HEAD_RATE) for weight in tagger.head.trainable_weights]
    for tail in cut.tail_weights:
        weights = [weight for weight in tail if weight.trainable]
        pairs += zip(weights, np.geomspace(_EARLIEST_RATE, 1, len(weights)).tolist(), strict=True)
    return pairs


class Trainer:
    """A copy of `start` on every replica, and the batches that it learns from.

    Args:
        start: it is not changed.
        inputs: from `stored_inputs`.
        targets: for the same rows.
        neighbours: `(rows, k)`, some rows near each. With them, half of a batch is near the other.
        config: the run's.
        batch_size: over all replicas.

    Attributes:
        model: takes the steps.
        weights: those that it changes.
        steps: in an epoch.
    """

    def __init__(
        self,
        start: Tagger,
        inputs: Sequence[Views],
        targets: Targets,
        neighbours: np.ndarray | None,
        config: Config,
        batch_size: int,
    ) -> None:
        self._inputs, self._targets, self._neighbours = inputs, targets, neighbours
        self._settings, self._seed = settings, _ = config.end_to_end, config.seed
        strategy = distribution_strategy(config.distribution)
        self.steps = math.ceil(len(targets.rows) / batch_size)
        self._replicas = strategy.num_replicas_in_sync
        self._size = math.ceil(batch_size / self._replicas)
        with strategy.scope():
            tagger = start.with_tags(start.tags)
            set_precision(tagger.backbone, training_policy(config.distribution))
            self._head, self._backbone = tagger.head, tagger.backbone
            self._cut = CutBackbone(tagger.backbone, tagger.extractor.image_size, settings.depth)
            self.weights, rates = zip(*trained_weights(tagger, self._cut), strict=True)
            schedule = WarmCosine(settings.learning_rate, settings.epochs * self.steps)
            self._adam = LayerwiseAdam(schedule, self.weights, rates, _AVERAGED_EPOCHS * self.steps)
            xla = compiles_well(tagger.backbone)
            self.model = ObjectiveModel(self._objective, self.weights, self._adam, xla=xla)

    @property
    def averages(self) -> list[np.ndarray]:
        """Of the `weights`, over the last steps."""
        return [average.numpy() for average in self._adam.averages]

    def batches(self, epoch: int, numbers: tf.data.Dataset) -> tf.data.Dataset:
        """A `Loader`, given the epoch."""
        rng = np.random.default_rng([self._seed, epoch])
        shape = self.steps, self._replicas, self._size
        rows = np.resize(rng.permutation(self._targets.rows), shape)
        if self._neighbours is not None:
            anchors = rows[..., : self._size // 2]
            chosen = rng.integers(self._neighbours.shape[1], size=anchors.shape)
            rows[..., self._size - self._size // 2 :] = self._neighbours[anchors, chosen]
        draws = rng.integers(2**31, size=shape)

        def load(step: np.ndarray, replica: np.ndarray) -> Sequence[np.ndarray]:
            place = step.item() % self.steps, replica.item()
            inputs = self._inputs[draws[place[0], 0, 0] % len(self._inputs)]
            views, owners = inputs.batch(rows[place])
            return dense(views), owners, draws[place], *self._targets.of_rows(rows[place])

        return array_batches(numbers, load, fixed_size=True).map(self._augmented).prefetch(2)

    def _augmented(self, views: Tensor, owners: Tensor, draws: Tensor, *targets: Tensor) -> tuple:
        if not self._cut.is_cut:
            views = augment_each(views, tf.gather(draws, owners), flip=self._settings.flip)
        return views, owners, *targets

    def _objective(self, batch: tuple[Tensor, ...]) -> Tensor:
        views, owners, *targets = batch
        logits = self._head(self._cut.tail(views, training=True), training=True)
        if owners.shape[0] > self._size:
            logits = ops.segment_max(logits, owners, self._size)
        terms = sum([*self._backbone.losses, *self._head.losses])
        return self._targets.loss(logits, *targets) + terms
