"""A trained head and its calibration as plain arrays, on their way into a `Tagger`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from data_pipelines.labels.convention import MAX_DENSE_CELL_COUNT, LabelCounts
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.layers.mlml_head import MLMLHead
from mlml_keras.models.tagger import Tagger
from mlml_keras.objective.definition import Objective, Prior
from mlml_keras.objective.pooling import SHARPNESS
from mlml_keras.selection.calibration import Calibration
from mlml_keras.selection.diagnostics import Diagnostics
from mlml_keras.selection.procedure import Selection

_FEWEST_LINKS = 8  # Room for a later `adapt`.


@dataclass(frozen=True)
class FittedHead:
    """Attributes are as in `MLMLHead` and `Tagger`. `weights` are stacked.

    Attributes:
        held_out_logits: `(examples, tags)`, NaN where a cell has none; None if they are too many.
    """

    weights: np.ndarray
    calibration: Calibration
    counts: LabelCounts
    class_graph: sparse.csr_array
    diagnostics: Diagnostics
    objective: Objective = field(default_factory=Objective)
    class_similarity: str | ArrayLike = "cooccurrence"
    sharpness: float = SHARPNESS
    held_out_logits: np.ndarray | None = None
    record: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def untrained(cls, features: int, counts: LabelCounts) -> Self:
        """A head that predicts no tag, as befits one with no known positive."""
        tags, cell_counts = len(counts.yes), np.sum(counts, axis=0)
        weights = np.zeros((1 + features, tags), np.float32)
        weights[0] = -np.log(2 * cell_counts + 2)
        plain = Calibration(*np.full((3, tags), [[1], [0], [0.5]], np.float32))
        graph = sparse.csr_array((tags, tags), dtype=np.float32)
        head = cls(weights, plain, counts, graph, Diagnostics.unchecked(tags))
        if cell_counts.sum() > MAX_DENSE_CELL_COUNT:
            return head
        return replace(head, held_out_logits=np.full((cell_counts[0], tags), np.nan, np.float32))

    @property
    def has_weights(self) -> np.ndarray:
        """Which tags have more than a bias."""
        return self.weights[1:].any(axis=0)

    def apply_selection(self, tags: np.ndarray, selection: Selection, objective: Objective) -> Self:
        """Return a copy in which `tags` are as selected, by a search that began at `objective`."""
        weights, cells = self.weights.copy(), selection.validation
        weights[:, tags] = selection.weights
        chosen, unknown_weight = selection.problem.objective, objective.unknown_weight
        if unknown_weight is None:
            estimated = self.objective.cell_weights(self.counts)[1]
            estimated[tags] = chosen.cell_weights(selection.problem.counts)[1]
            unknown_weight = tuple(estimated.tolist())
        if (prior := objective.prior) or chosen.prior:
            prior = prior or Prior(np.zeros_like(weights[1:]), np.ones_like(weights[1:]))
            prior = Prior(prior.mean, prior.precision.copy())
            prior.precision[:, tags] = (chosen.prior or prior).precision
        held_out_logits = None if self.held_out_logits is None else self.held_out_logits.copy()
        if held_out_logits is not None:
            held_out_logits[:, tags] = np.nan
            held_out_logits[selection.rows[cells.rows], tags[cells.tags]] = selection.logits
        diagnostics = cells.diagnose(selection.logits, selection.calibration, selection.sampling)
        move = sparse.eye_array(len(self.counts.yes), format="csr", dtype=np.float32)[tags]
        return replace(
            self.recalibrated(tags, selection.calibration),
            weights=weights,
            class_graph=self.class_graph.maximum(move.T @ selection.problem.class_graph @ move),
            diagnostics=self.diagnostics.replace_tags(tags, diagnostics),
            objective=chosen.but(unknown_weight=unknown_weight, prior=prior),
            held_out_logits=held_out_logits,
            record=selection.record(untaught=int(np.delete(~self.has_weights, tags).sum())),
        )

    def replace_tags(self, tags: np.ndarray, other: Self) -> Self:
        """Return a copy in which `tags` are as in `other`, a later fit of the same examples."""
        assert self.held_out_logits is not None
        assert other.held_out_logits is not None
        is_replaced = np.isin(range(self.weights.shape[1]), tags)

        def merge(own: ArrayLike, replacement: ArrayLike) -> np.ndarray:
            return np.where(is_replaced, replacement, own)

        return replace(
            self,
            weights=merge(self.weights, other.weights),
            calibration=Calibration(*merge(self.calibration, other.calibration)),
            counts=other.counts,
            diagnostics=Diagnostics(*map(merge, self.diagnostics, other.diagnostics, strict=True)),
            held_out_logits=merge(self.held_out_logits, other.held_out_logits),
            record={},  # Its scores and gains were those of the earlier labels.
        )

    def recalibrated(self, tags: np.ndarray, calibration: ArrayLike) -> Self:
        table = np.array(self.calibration)
        table[:, tags] = calibration
        return replace(self, calibration=Calibration(*table))

    def to_tagger(self, extractor: Extractor, tags: Sequence[str]) -> Tagger:
        layer = MLMLHead(
            len(tags),
            class_similarity=self.class_similarity,
            class_links=max(int(np.diff(self.class_graph.indptr).max()), _FEWEST_LINKS),
            sharpness=self.sharpness,
            **dict(self.objective),
        )
        layer.build((None, *extractor.feature_shape))
        layer.assign_stacked_weights(self.weights)
        layer.counts.assign(np.stack(self.counts))
        layer.set_class_graph(self.class_graph)
        tagger = Tagger.around(extractor, tags, layer, self.record)
        tagger.calibration.assign(self.calibration)
        return tagger
