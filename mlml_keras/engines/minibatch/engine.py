"""Adam on batches that are read as they are needed, so memory does not grow with the rows."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import keras
import numpy as np

from data_pipelines.cache import trim_cache
from data_pipelines.errors import InputError
from data_pipelines.matrices import BLOCK_SIZE, dense, evenly_spaced
from data_pipelines.views import Views
from mlml_keras.engines.interface import Problem, Solution
from mlml_keras.engines.minibatch.batch_objective import batch_objective
from mlml_keras.engines.minibatch.batches import Batches, FeatureRows
from mlml_keras.engines.minibatch.checkpoints import run_name
from mlml_keras.engines.minibatch.config import DistributionConfig, StreamedConfig
from mlml_keras.engines.minibatch.distributed import (
    distribution_strategy,
    from_chief,
    from_each_worker,
    worker_place,
)
from mlml_keras.engines.minibatch.fitting import ObjectiveModel, Run, WarmCosine
from mlml_keras.engines.minibatch.whitened_head import Moments, WhitenedHead
from mlml_keras.features.principal_axes import LEADING
from mlml_keras.layers.positions import split_positions
from mlml_keras.objective.definition import Objective
from mlml_keras.objective.pooling import tag_logits

_LEARNING_RATE = 0.2  # In the units of `WhitenedHead`.
_FEWEST_STEPS = 100
# Where an epoch is shorter, `solve` takes this many steps, or as many as this much work allows.
_STEPS_A_SOLVE, _FLOATS_A_SOLVE = 1000, 2**33
_STEPS_A_MAJORISATION = 25
_MOST_FEATURES = 8192  # Whitening takes square matrices of this size.
_SAMPLED_ROWS, _SAMPLED_FLOATS = 20_000, 2**25

type _Budget = Callable[[Batches], int]


class MinibatchEngine:
    """An `Engine` for data of any size. A run that is stopped goes on from its last checkpoint.

    Args:
        features: what the head takes, for every example.
        streamed: for its `batch_size`.
        distribution: the devices to train on, and how often to save.
        seed: for the order of the rows.
        sharpness: of the head's pooling.
    """

    def __init__(
        self,
        features: FeatureRows | Views,
        streamed: StreamedConfig,
        distribution: DistributionConfig,
        *,
        seed: int,
        sharpness: float,
    ) -> None:
        if features.shape[-1] > _MOST_FEATURES:
            raise InputError(
                f"Streamed training takes at most {_MOST_FEATURES:,} features a row; got "
                f"{features.shape[-1]:,}. Reduce them first, as scikit-learn's TruncatedSVD does."
            )
        self._strategy = distribution_strategy(distribution)
        trim_cache()  # Once, and not for each run, since it looks at every entry.
        self._features, self._seed, self._sharpness = Views.of(features), seed, sharpness
        self._batch_size, self._interval = streamed.batch_size, distribution.checkpoint_steps
        self.shape = tuple(features.shape)
        inputs = split_positions(dense(self._features[sampled_rows(self.shape)].wholes))
        self._inputs = [Moments.of(vectors) for vectors in inputs if vectors is not None]
        self.variances = tuple(float(moments.covariance.trace()) for moments in self._inputs)
        self._trainers: dict[int, _HeadTrainer] = {}  # By the number of tags.

    def advance(self, problem: Problem, start: np.ndarray) -> np.ndarray:
        return self._minimise(problem, start, lambda batches: batches.steps_an_epoch // 4).weights

    def solve(self, problem: Problem, start: np.ndarray) -> Solution:
        """`history` is of single batches, and `stationarity` is Adam's largest mean gradient."""

        def steps(batches: Batches) -> int:
            affordable = min(_STEPS_A_SOLVE, _FLOATS_A_SOLVE // batches.floats)
            return max(batches.steps_an_epoch, affordable)

        return self._minimise(problem, start, steps)

    def logits(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        flat = dense(weights).reshape(len(weights), -1)
        bias, kernels = flat[0], np.split(flat[1:], len(self._inputs))
        score = partial(tag_logits, bias=bias, kernels=kernels, sharpness=self._sharpness)
        worker, workers = worker_place()
        # Each row is scored once, so that all workers see the same logits and choose alike.
        own = np.array_split(rows, workers)[worker]
        blocks = [
            block.highest(score(*split_positions(block.rows)))
            for block in self._blocks(own, len(bias))
        ]
        shares = from_each_worker(np.concatenate(blocks))
        logits = np.concatenate(shares) if workers > 1 else shares[0]
        return logits.reshape(-1, *weights.shape[1:])

    def embeddings(self) -> np.ndarray:
        whole = self._inputs[0]
        axes = dense(np.linalg.eigh(whole.covariance)[1][:, ::-1][:, :LEADING])
        blocks = self._blocks(np.arange(self.shape[0]))
        vectors = (split_positions(block.wholes)[0] for block in blocks)
        return from_chief(np.vstack([(np.asarray(block) - whole.mean) @ axes for block in vectors]))

    def _minimise(self, problem: Problem, start: np.ndarray, budget: _Budget) -> Solution:
        models = range(start.shape[1])
        solutions = [self._run(problem, model, dense(start[:, model]), budget) for model in models]
        weights, histories, stationarities = zip(*solutions, strict=True)
        history = [sum(values) for values in zip(*histories, strict=False)]
        return Solution(np.stack(weights, axis=1), history, max(stationarities))

    def _run(self, problem: Problem, model: int, start: np.ndarray, budget: _Budget) -> Solution:
        objective, graph, tags = problem.objective, problem.class_graph, start.shape[1]
        batches = Batches(self._features, problem, model, self._batch_size)
        if not batches.steps_an_epoch:
            return Solution(start, [], 0.0)
        steps = max(budget(batches), _FEWEST_STEPS)
        batches.deal(steps, self._strategy.num_replicas_in_sync, self._seed)
        with self._strategy.scope():
            if tags not in self._trainers:
                head = WhitenedHead(self._inputs, tags)
                self._trainers[tags] = _HeadTrainer(head, self._sharpness)
            trainer = self._trainers[tags]
            compiled = trainer.model_for(objective, batches.batch(0, 0))
        trainer.start_at(start, problem, steps)

        def majorise(done: int) -> None:
            if objective.low_rank and done % _STEPS_A_MAJORISATION == 0:
                for kernel in trainer.head.kernels:
                    kernel.majorise(objective.low_rank)

        guesses = () if problem.guesses is None else (problem.guesses[:, model],)
        links = graph.indptr, graph.indices, graph.data
        data = problem.labels, *problem.counts, problem.trains_on[:, model], *guesses, *links
        settings = self._name, objective, batches.size, steps
        name = run_name(settings, [start, *data, *(objective.prior or ())])
        run = Run(name, compiled, trainer.head.state, self._interval)
        run.fit(batches.load, steps, "Head", majorise)
        return Solution(trainer.head.stacked_weights(), run.history, trainer.stationarity())

    @cached_property
    def _name(self) -> str:
        blocks = self._blocks(np.arange(self.shape[0]))
        return run_name((self.shape, self._seed, self._sharpness), (b.rows for b in blocks))

    def _blocks(self, rows: np.ndarray, outputs: int = 0) -> Iterator[Views]:
        views = self._features.counts[rows].sum()
        floats = views * math.prod(self.shape[1:-1]) * (self.shape[-1] + outputs)
        for block in np.array_split(rows, 1 + min(floats // BLOCK_SIZE, len(rows))):
            part = self._features[block]
            yield Views(dense(part.rows), part.counts)


class _HeadTrainer:
    """One head and one optimizer, with a compiled model for each set of terms that is in use."""

    def __init__(self, head: WhitenedHead, sharpness: float) -> None:
        self.head, self._sharpness, self._schedule = head, sharpness, WarmCosine(_LEARNING_RATE)
        # A mean over thousands of tags has gradients far below Adam's usual epsilon.
        self._adam = keras.optimizers.Adam(self._schedule, beta_1=0.8, beta_2=0.99, epsilon=1e-15)
        self._adam.build(head.trainable)
        self._models: dict[str, ObjectiveModel] = {}

    def model_for(self, objective: Objective, batch: dict[str, np.ndarray]) -> ObjectiveModel:
        form = objective.loss, objective.neighbours, bool(objective.low_rank)
        key = repr((form, {name: part.shape for name, part in batch.items()}))
        if key not in self._models:
            function = partial(batch_objective, self.head, objective, self._sharpness)
            self._models[key] = ObjectiveModel(function, self.head.trainable, self._adam, xla=True)
        return self._models[key]

    def start_at(self, weights: np.ndarray, problem: Problem, steps: int) -> None:
        self.head.start_at(weights, problem)
        self._schedule.steps.assign(steps)
        for variable in self._adam.variables:
            variable.assign(np.zeros(variable.shape, variable.dtype))

    def stationarity(self) -> float:
        means = (part for part in self._adam.variables if part.name.endswith("momentum"))
        return max(float(np.abs(mean.numpy()).max()) for mean in means)


def sampled_rows(shape: tuple[int, ...]) -> np.ndarray:
    """Evenly spaced rows of features of this shape: enough for their statistics, and few."""
    count = min(_SAMPLED_ROWS, math.ceil(_SAMPLED_FLOATS / math.prod(shape[1:])))
    return evenly_spaced(shape[0], count)
