"""Epochs of end-to-end training, and whether held-out labels say to keep the result."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np
import tensorflow as tf

from data_pipelines.cache import trim_cache
from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.images.reading import read_image
from data_pipelines.views import Views
from mlml_keras.backbones.last_blocks import CutBackbone
from mlml_keras.backbones.precision_check import with_precision
from mlml_keras.devices import scaled_batch, within_memory
from mlml_keras.engines.minibatch.checkpoints import run_name
from mlml_keras.engines.minibatch.distributed import from_chief, training_policy
from mlml_keras.engines.minibatch.fitting import Run
from mlml_keras.features.neighbours import neighbour_graph
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.models.tagger import Tagger
from mlml_keras.objective.class_graph import strongest_links
from mlml_keras.selection.cross_validation import Trial
from mlml_keras.training.assembly import record_validation
from mlml_keras.training.config import Config
from mlml_keras.training.end_to_end.held_out import HeldOutFold, clearly_beats
from mlml_keras.training.end_to_end.inputs import stored_inputs
from mlml_keras.training.end_to_end.targets import Targets
from mlml_keras.training.end_to_end.trainer import Trainer, trained_weights
from mlml_keras.training.head import HeadTraining
from mlml_keras.training.readable_rows import shared_blocks

logger = logging.getLogger(__name__)

_USUAL_BATCH, _NEIGHBOURS, _ROWS_A_BLOCK = 16, 3, 128
_PATIENCE = 4  # Epochs without a better score.
_BLENDS = 1.0, 0.6  # Shares of the way from the frozen weights to the trained ones.

type Weights = Sequence[np.ndarray]


def train_end_to_end(
    frozen: Tagger,
    frozen_head: FittedHead,
    data: LabelledData,
    training: HeadTraining,
    config: Config,
    earlier: Tagger | None = None,
) -> Tagger:
    """Return a better model, or else `frozen`. A run that is stopped goes on from a checkpoint.

    Args:
        frozen: trained with its backbone frozen. Only its record changes.
        frozen_head: what it was built from.
        data: what it was fitted on, with its tags.
        training: of its head.
        config: the run's.
        earlier: the model that it was fine-tuned from.
    """
    if not (fold := HeldOutFold(training)).can_judge:
        logger.warning("Too few labels to validate end-to-end training, so it is skipped.")
        return frozen
    assert data.images is not None
    trim_cache()
    stage = _Stage(frozen, data, fold, training, config)
    # Not the frozen head's weights: fitted again after a restart, their last bits can differ.
    photos = (np.frombuffer(read_image(image), np.uint8) for image in data.images)
    given = (earlier or frozen.backbone).get_weights()
    job = run_name(
        (config, data.tags, np.asarray(data.groups).tolist()), chain([data.labels], given, photos)
    )
    size = config.end_to_end.batch_size
    size = scaled_batch(_USUAL_BATCH, frozen.extractor.image_size) if size == "auto" else size
    tuned, fold_logits = stage.best_model(*within_memory(partial(stage.run_epochs, job), size))
    if fold_logits is not None:
        logits, diagnostics = None, frozen_head.diagnostics
        if frozen_head.held_out_logits is not None:
            logits = np.full_like(frozen_head.held_out_logits, np.nan)
            logits[np.ix_(fold.rows, training.tags)] = fold_logits
        diagnostics = diagnostics.replace_tags(training.tags, fold.diagnose(fold_logits))
        record_validation(tuned, data, diagnostics, logits, earlier)
    return tuned


class _Stage:
    """Starts from the head that did not see the first fold, so that the contest there is fair."""

    def __init__(
        self,
        frozen: Tagger,
        data: LabelledData,
        fold: HeldOutFold,
        training: HeadTraining,
        config: Config,
    ) -> None:
        self._frozen, self._data, self._config, self._training = frozen, data, config, training
        settings, extractor, features = config.end_to_end, frozen.extractor, training.features
        self._fold, self._targets = (
            fold,
            Targets(fold.problem, training.tags, frozen.head, features),
        )

        self._tuned = tuned = frozen.with_tags(frozen.tags)
        cut = CutBackbone(tuned.backbone, extractor.image_size, settings.depth)
        self._weights = [weight for weight, _ in trained_weights(tuned, cut)]
        head = frozen.head.stacked_weights
        head[:, training.tags] = fold.weights
        tuned.head.assign_stacked_weights(head)
        self._unseen = frozen.head.stacked_weights - head
        tuned.head._objective = tuned.head.objective.but(**settings.terms)
        self._start = [weight.numpy() for weight in self._weights]
        held_out = training.compute_logits(fold.rows, fold.weights)
        self._baseline = self._fold.trial(from_chief(held_out))

        assert data.images is not None
        self._inputs = stored_inputs(
            extractor, cut, data.images, features.counts, flip=settings.flip, seed=config.seed
        )
        self._tail = cut.graph(cut.tail)

    def run_epochs(self, job: str, batch_size: int) -> tuple[Weights, list[float], int]:
        """The best epoch's weights, the held-out mAP from epoch 0 on, and the best's number."""
        config, targets = self._config, self._targets
        self._assign(self._start)  # An attempt with a larger batch may have moved them.
        trainer = Trainer(
            self._tuned, self._inputs, targets, self._neighbours(), config, batch_size
        )
        scores = tf.Variable([self._fold.scores(self._baseline)], shape=[None, 2], dtype=tf.float64)
        best = list(map(tf.Variable, self._start))
        guesses = [] if targets.guesses is None else [tf.Variable(targets.guesses)]
        state = [scores, *best, *guesses, *(weight.value for weight in trainer.weights)]
        name = run_name((job, batch_size, training_policy(config.distribution)), [])
        run = Run(name, trainer.model, state, config.distribution.checkpoint_steps)

        for epoch in range(len(scores.numpy()), config.end_to_end.epochs + 1):
            if epoch - scores.numpy()[:, 0].argmin() > _PATIENCE:
                break
            targets.guesses = guesses[0].numpy() if guesses else None
            run.fit(partial(trainer.batches, epoch), epoch * trainer.steps, f"End to end, {epoch}")
            trial = self._fold.trial(self._logits(averages := trainer.averages, self._fold.rows))
            loss, score = self._fold.scores(trial)
            if loss < scores.numpy()[:, 0].min():
                for kept, average in zip(best, averages, strict=True):
                    kept.assign(average)
                if guesses and epoch < config.end_to_end.epochs:
                    guesses[0].assign(self._guesses(averages, trial))
            scores.assign([*scores.numpy(), (loss, score)])
            run.save()
            logger.info("Epoch %d: held-out mAP %.4f, from %.4f.", epoch, score, scores[0, 1])
        losses, maps = scores.numpy().T
        return [weight.numpy() for weight in best], maps.tolist(), int(losses.argmin())

    def best_model(
        self, trained: Weights, maps: list[float], epoch: int
    ) -> tuple[Tagger, np.ndarray | None]:
        """The best blend of trained and frozen weights (Wortsman et al. 2022), or else neither.

        With a blend come its logits of the held-out fold.
        """
        frozen, tuned = self._frozen, self._tuned
        record = frozen.record["end_to_end"] = {"held_out_map_by_epoch": maps, "kept_epoch": 0}

        def judged(share: float) -> Trial:
            return self._fold.trial(
                self._logits(_blended(self._start, trained, share), self._fold.rows)
            )

        baseline = self._baseline
        trials = {0.0: baseline} | {share: judged(share) for share in _BLENDS if epoch}
        share, best = min(trials.items(), key=lambda item: item[1].loss)
        if not clearly_beats(best, baseline):
            logger.info(
                "End-to-end training did not clearly beat the frozen backbone, which stays."
            )
            return frozen, None
        record |= {"kept_epoch": epoch, "blend": share, "held_out_map": self._fold.scores(best)[1]}
        self._assign(_blended(self._start, trained, share))
        tuned.backbone.trainable, tuned.record = False, frozen.record
        if frozen.precision != "float32":
            checked = with_precision(tuned.extractor, self._config.precision, self._data)
            tuned.precision = checked.precision
        blocks = shared_blocks(tuned.extractor, self._data.take(self._fold.rows), cached=False)
        fold_logits = self._head_logits((block.features for block in blocks), self._fold.rows)
        as_predicted = self._fold.trial(fold_logits)
        tuned.calibration.assign(self._fold.calibration(as_predicted), self._targets.taught)
        # The frozen side of the blend can now have the head that saw every label.
        tuned.head.assign_stacked_weights(tuned.head.stacked_weights + (1 - share) * self._unseen)
        tuned.compile()
        return tuned, fold_logits

    def _assign(self, values: Weights) -> None:
        for weight, value in zip(self._weights, values, strict=True):
            weight.assign(value)

    def _logits(self, weights: Weights, rows: np.ndarray) -> np.ndarray:
        """On photos as they are."""
        self._assign(weights)
        inputs = (self._inputs[0][block] for block in _blocks(rows))
        return self._head_logits((Views(self._tail(v.rows), v.counts) for v in inputs), rows)

    def _head_logits(self, features: Iterable[Views], rows: np.ndarray) -> np.ndarray:
        """Of the taught tags. Training ignores each tag's drift, so this moves the bias back."""
        head = self._tuned.head
        logits = from_chief(np.vstack([views.highest(head(views.rows)) for views in features]))
        frozen = np.vstack([self._targets.frozen_logits(block) for block in _blocks(rows)])
        head.bias.assign_sub(drift := np.mean(logits - frozen, axis=0))
        return (logits - drift)[:, self._targets.taught]

    def _guesses(self, weights: Weights, trial: Trial) -> np.ndarray:
        """From photos as they are, for their augmented views to be consistent with."""
        guesses, rows = np.zeros_like(self._targets.guesses), self._targets.rows
        guesses[rows] = self._fold.guesses(trial, self._logits(weights, rows))
        return guesses

    def _neighbours(self) -> np.ndarray | None:
        """Without them, a random batch would give example smoothness few true links."""
        if not self._tuned.head.objective.example_smoothness:
            return None
        rows = self._targets.rows
        graph = neighbour_graph(self._training.engine.embeddings()[rows], neighbours=_NEIGHBOURS)
        neighbours = np.zeros((len(self._data), _NEIGHBOURS), int)
        neighbours[rows] = rows[strongest_links(graph, _NEIGHBOURS)[0].astype(int)]
        return from_chief(neighbours)


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // _ROWS_A_BLOCK + 1)


def _blended(start: Weights, end: Weights, share: float) -> Weights:
    return [first + share * (last - first) for first, last in zip(start, end, strict=True)]
