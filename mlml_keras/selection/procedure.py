"""What every selection shares: the weight of unknown cells, the ridges' scale, and the result."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from mlml_keras.engines.interface import Problem, Solution
from mlml_keras.objective.label_sampling import LabelSampling
from mlml_keras.selection.calibration import Calibration
from mlml_keras.selection.expected_map import expected_map
from mlml_keras.selection.search import Search
from mlml_keras.selection.settings import Settings
from mlml_keras.selection.validation import Validation


class Selection(NamedTuple):
    """The chosen objective's minimiser, and the evidence for it.

    Attributes:
        problem: what was minimised.
        solution: one model, of all rows.
        search: whose incumbent has the cross-validated fit.
        logits: held out, for the validation's cells, on the scale of the solution.
        rows: the index, among all rows, of each row that was validated on.
    """

    problem: Problem
    solution: Solution
    search: Search
    logits: np.ndarray
    rows: np.ndarray
    calibration: Calibration
    sampling: LabelSampling

    @classmethod
    def from_logits(
        cls,
        problem: Problem,
        solution: Solution,
        search: Search,
        logits: np.ndarray,
        rows: np.ndarray,
    ) -> Self:
        """Calibrate the solution on its held-out `logits`."""
        return cls(
            problem, solution, search, logits, rows, *search.validator.cells.calibrate(logits)
        )

    @property
    def validation(self) -> Validation:
        return self.search.validator.cells

    @property
    def weights(self) -> np.ndarray:
        """As `MLMLHead.stacked_weights`."""
        return self.solution.weights[:, 0]

    def record(self, untaught: int = 0) -> dict[str, Any]:
        """What was chosen, what that earned, and the score to expect beside `untaught` tags."""
        cells, objective = self.validation, self.problem.objective
        losses = cells.compute_losses(self.logits, objective.cell_weights(cells.counts)[1])
        return {
            "objective": objective.model_dump(
                mode="json", exclude={"unknown_weight", "neighbours"}
            ),
            "earned": self.search.earned,
            "held_out_loss": float(losses.sum()) if len(self.logits) else None,
            **expected_map(
                cells.units, cells.tags, cells.labels, self.logits, self.sampling, untaught
            ),
            "biased_tags": int(np.sum(self.sampling.is_biased)),
        }


def start_search(problem: Problem, create_search: Callable[[Problem], Search]) -> Search:
    """Weigh the unknown cells by the counts of labels, then by what held-out logits show of them.

    An objective that has its own `unknown_weight` keeps it.
    """
    if problem.objective.unknown_weight is not None:
        return create_search(problem)

    def create_with(unknown_weight: np.ndarray) -> Search:
        objective = problem.objective.but(unknown_weight=unknown_weight.tolist())
        return create_search(replace(problem, objective=objective))

    by_counts = LabelSampling.from_counts(problem.counts).unknown_weight
    search = create_with(by_counts)
    if not problem.counts.unknown.any():
        return search
    by_logits = search.validator.cells.calibrate(search.best.logits)[1].unknown_weight
    # Another fit is worth its time if it doubles or halves some tag's weight of negatives.
    before, after = (problem.counts.no + w * problem.counts.unknown for w in (by_counts, by_logits))
    return (
        create_with(by_logits) if np.abs(np.log2((after + 1) / (before + 1))).max() > 1 else search
    )


def scale_ridges(problem: Problem, settings: Settings, variances: tuple[float, ...]) -> Problem:
    """Give `problem` the settings' relative ridges, for kernel inputs of these total variances."""
    # The best penalty on a tag's summed loss grows about as the root of its number of labels.
    root = math.sqrt(problem.total_weight / problem.labels.shape[1])
    ridges = {
        name: settings.relative_ridges[name] * variance / root
        for name, variance in zip(("ridge", "patch_ridge"), variances, strict=False)
        if name in settings.relative_ridges
    }
    return replace(problem, objective=problem.objective.but(**ridges))
