"""From a config to a selection: the solver for the data's kind and size, and the settings."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.labels.convention import MAX_DENSE_CELL_COUNT, count_labels, label_columns
from data_pipelines.views import Views
from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.engines.head_logits import compute_row_logits
from mlml_keras.engines.interface import Engine
from mlml_keras.engines.minibatch.batches import FeatureRows
from mlml_keras.engines.minibatch.engine import MinibatchEngine
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.names.vectors import name_similarity
from mlml_keras.objective.class_graph import cooccurrence_similarity
from mlml_keras.objective.definition import OPTIONAL_TERMS, Objective, Prior
from mlml_keras.objective.pooling import SHARPNESS
from mlml_keras.selection.by_folds import select_by_folds
from mlml_keras.selection.per_tag import PerTagSelector
from mlml_keras.selection.procedure import Selection
from mlml_keras.selection.settings import Settings
from mlml_keras.training.config import Config
from mlml_keras.training.readable_rows import MOST_FLOATS_IN_MEMORY

_STREAMED_FOLDS = 5
_TRIALS_AN_EPOCH = 4  # A trial of the minibatch engine takes a quarter of an epoch.
_RELATIVE_RIDGE = 0.005
_RIDGES = "ridge", "patch_ridge"


def should_stream(data: LabelledData, feature_shape: tuple[int, ...]) -> bool:
    """Whether features of this shape in all, or the dense labels, would crowd memory."""
    features, cells = math.prod(feature_shape), len(data) * len(data.tags)
    return features > MOST_FLOATS_IN_MEMORY or cells > MAX_DENSE_CELL_COUNT


def streams(data: LabelledData, feature_shape: tuple[int, ...], config: Config) -> bool:
    return config.method == "ranking_loss" or should_stream(data, feature_shape)


class HeadTraining:
    """Selects heads for a frozen backbone's features, by the config.

    Args:
        features: the backbone's output for every row of `data`.
        data: for its size and groups.
        config: the run's.
        sharpness: of the head's pooling.
        per_tag: use the per-tag solver, unless the data is streamed.

    Attributes:
        tags: the indices of the tags that were last fitted.
        selection: theirs.
    """

    tags: np.ndarray
    selection: Selection

    def __init__(
        self,
        features: FeatureRows | Views,
        data: LabelledData,
        config: Config,
        *,
        sharpness: float = SHARPNESS,
        per_tag: bool = False,
    ) -> None:
        self.features, self.config, self._sharpness = Views.of(features), config, sharpness
        self._groups = data.groups
        self.is_streamed = streams(data, self.features.rows.shape, config)
        self.is_per_tag = per_tag and not self.is_streamed

    @cached_property
    def per_tag_selector(self) -> PerTagSelector:
        return PerTagSelector(self.features, self._groups, sharpness=self._sharpness)

    @cached_property
    def engine(self) -> Engine:
        if self.is_per_tag:
            return self.per_tag_selector.engine
        if not self.is_streamed:
            return FullBatchEngine(self.features, sharpness=self._sharpness)
        return MinibatchEngine(
            self.features,
            self.config.streamed,
            self.config.distribution,
            seed=self.config.seed,
            sharpness=self._sharpness,
        )

    def fit(self, data: LabelledData, prior: Prior | None = None) -> FittedHead:
        """Fit the tags that have a positive. The others are never predicted."""
        counts = count_labels(data.labels)
        size = len(self.engine.variances) * self.engine.shape[-1]
        start = FittedHead.untrained(size, counts)
        return self.refit(start, data, np.flatnonzero(counts.yes), self.get_settings(data, prior))

    def refit(
        self, start: FittedHead, data: LabelledData, tags: np.ndarray, settings: Settings
    ) -> FittedHead:
        """Fit `tags`, from their weights in `start`. The others do not change."""
        labels, weights = label_columns(data.labels, tags), start.weights[:, tags]
        self.tags, own_settings = tags, settings.for_tags(tags)
        if self.is_per_tag:
            self.selection = self.per_tag_selector.select(labels[:], own_settings, weights)
        else:
            self.selection = select_by_folds(
                self.engine, labels, self._groups, own_settings, weights
            )
        head = start.apply_selection(tags, self.selection, settings.objective)
        record = head.record | {"streamed": self.is_streamed}
        return replace(head, class_similarity=settings.class_similarity, record=record)

    def compute_logits(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the `(rows, tags)` logits of stacked weights."""
        return compute_row_logits(self.features, rows, weights, self._sharpness)

    def get_settings(self, data: LabelledData, prior: Prior | None) -> Settings:
        """Return the config's settings, for all tags of `data`."""
        config, fixed = self.config, self._get_fixed_fields()
        is_full_search = config.head.tune == "all" or not self.is_per_tag
        free = {"loss", "rare_tag_boost", *_RIDGES, *OPTIONAL_TERMS} - fixed.keys()
        has_prior_mean = prior is not None and prior.mean.any()
        moves_both_ridges = free >= {*_RIDGES} and (self.is_per_tag or has_prior_mean)
        if not is_full_search:  # A prior mean balances the two kernels.
            free &= set() if moves_both_ridges and has_prior_mean else {*_RIDGES}
        if moves_both_ridges:
            free.add("ridges")

        rounds = config.head.self_training_rounds
        if rounds == "auto":
            rounds = 2 if is_full_search else 0
        # An explicit weight for unknown cells leaves nothing to guess.
        if config.unknown_weight is not None or config.method != "mlml":
            rounds = 0
        ridges = {name: fixed.pop(name, _RELATIVE_RIDGE) for name in _RIDGES}
        start: dict[str, Any] = {
            "loss": "softened",
            "rare_tag_boost": 0 if self.is_per_tag else 0.25,
        }
        settings = Settings(
            Objective(**start | fixed, unknown_weight=config.unknown_weight, prior=prior),
            frozenset(free if config.head.tune else ()),
            ridges,
            _get_class_similarity(config, data),
            folds=config.head.folds,
            self_training_rounds=rounds,
            seed=config.seed,
        )
        if not self.is_streamed:
            return settings
        # The held-out fold's logits take a quarter of the memory that training on dense cells does.
        part_count = math.ceil(math.prod(data.labels.shape) / (4 * MAX_DENSE_CELL_COUNT))
        return replace(
            settings,
            folds=max(settings.folds, _STREAMED_FOLDS, part_count),
            one_fold=True,
            max_trial_count=_TRIALS_AN_EPOCH * config.streamed.epochs,
        )

    def _get_fixed_fields(self) -> dict[str, Any]:
        """The fields of the objective that the config sets."""
        config, sections = self.config, [self.config.head.model_dump()]
        if self.is_streamed:
            sections.append({"patch_ridge": config.streamed.ridge, **config.streamed.model_dump()})
        if config.method == "ranking_loss":
            sections.append({"loss": "ranking", "rare_tag_boost": 0})
        return {
            name: value
            for section in sections
            for name, value in section.items()
            if name in Objective.model_fields and value != "auto"
        }


def _get_class_similarity(config: Config, data: LabelledData) -> str | sparse.csr_array:
    kind = config.head.class_similarity
    if not kind.startswith("names"):
        return kind
    graph = name_similarity(data.tags, config.descriptions)
    return graph if kind == "names" else graph + cooccurrence_similarity(data.labels)
