"""A greedy search over objectives, judged on held-out labels."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mlml_keras.engines.interface import Problem
from mlml_keras.objective.definition import Objective
from mlml_keras.selection.cross_validation import CrossValidator, LeaveOneOut
from mlml_keras.selection.validation import MIN_POSITIVE_COUNT

_FACTOR, _MAX_MOVE_COUNT = 4.0, 6
_FIRST_SMOOTHNESS = 0.2
# The standard errors of the held-out loss that a change must save: one that usually helps, and one
# that seldom does. Of a dozen changes that do nothing, one would often pass the lower bar.
LIKELY_GAIN_ERRORS, CLEAR_GAIN_ERRORS = 1.25, 2.0
_WEAKER_RIDGE_ERRORS = 0.5  # The best ridge differs twentyfold between photo sets.

type Move = Callable[[Objective], Objective]


class Search:
    """Changes one field of an objective at a time, for as long as that lowers the held-out loss.

    Args:
        validator: fits and scores each trial.
        problem: with the objective to start from.
        free: the fields that may change. "ridges" scales both ridges together.
        max_trial_count: how many candidates to try.

    Attributes:
        best: the incumbent.
        earned: for each change that was tried, the fraction of the held-out loss that it saved.
    """

    def __init__(
        self,
        validator: CrossValidator,
        problem: Problem,
        free: Collection[str],
        max_trial_count: float = math.inf,
    ) -> None:
        self.validator, self._free = validator, free
        can_judge = validator.cells.positive_count >= MIN_POSITIVE_COUNT
        self._remaining_trial_count = max_trial_count if can_judge else 0
        self._ridge_names = ["patch_ridge", "ridge"][-len(validator.variances) :]
        self._is_leave_one_out = isinstance(validator, LeaveOneOut)
        self.earned: dict[str, float] = {}
        self._first_ridge = problem.objective.ridge
        self.best = validator.evaluate(problem)

    @property
    def ridge_factor(self) -> float:
        """The incumbent's ridge over the first."""
        return self._objective.ridge / self._first_ridge

    def tune(self, names: Collection[str] | None = None) -> None:
        """Walk each field that is free and has not been tried, or each such one of `names`."""
        for name, moves in self._moves():
            if name in self._free and name not in self.earned and name in (names or self._free):
                self._walk(name, *moves)

    def evaluate_candidate(self, name: str, problem: Problem) -> bool:
        """Try `problem`, and make it the incumbent if it wins."""
        standard_errors = self._get_required_errors(name)
        self.earned.setdefault(name, 0.0)
        trial = self.validator.evaluate(problem)
        if not trial.beats(self.best, standard_errors):
            return False
        self.earned[name] = 1 - (1 - self.earned[name]) * (1 - trial.gain_over(self.best))
        self.best = trial
        return True

    def warm_start_from_best(self) -> None:
        self.best = self.validator.warm_start_from(self.best)

    @property
    def _objective(self) -> Objective:
        return self.best.problem.objective

    @property
    def _feature_count(self) -> int:
        return (len(self.best.weights) - 1) // len(self._ridge_names)

    def _moves(self) -> Iterator[tuple[str, list[Move]]]:
        """Each field and the ways to change it, in order. Later ones depend on the incumbent."""
        # A rare tag's refit lacks much of its evidence, so leave-one-out overrates a strong ridge.
        factors = [1 / _FACTOR] if self._is_leave_one_out else [1 / _FACTOR, _FACTOR]
        yield "ridges", [partial(self._ridges_times, factor) for factor in factors]
        for name in self._ridge_names:
            yield name, _down_or_up(name)
        if self._objective.group_lasso:  # It is the penalty in the ridge's place.
            yield "group_lasso", _down_or_up("group_lasso")
        other = "logistic" if self._objective.loss == "softened" else "softened"
        yield "loss", [lambda objective: objective.but(loss=other)]
        yield "rare_tag_boost", [_boosted(1 / _FACTOR), _boosted(-1 / _FACTOR)]
        if self.best.weights.shape[2] > 1:
            yield "low_rank", [self._with_lower_rank]
        if self._objective.ridge:
            yield "group_lasso", [self._with_ridge_moved_to_lasso]
        yield "example_smoothness", [_smoother("example_smoothness")]
        if self.best.problem.class_graph.nnz:
            yield "class_smoothness", [_smoother("class_smoothness")]

    def _get_required_errors(self, name: str) -> float:
        if self._is_leave_one_out:
            return _WEAKER_RIDGE_ERRORS if name == "ridges" else CLEAR_GAIN_ERRORS
        # A prior mean is a good model already, and pseudo-labels would repeat its mistakes.
        if self._objective.has_prior_mean:
            return CLEAR_GAIN_ERRORS
        if name in ("ridges", *self._ridge_names):
            return LIKELY_GAIN_ERRORS
        if name in self.earned:
            return CLEAR_GAIN_ERRORS
        # The held-out loss counts blanks as negatives, so it faults the positives that these find.
        if name == "self_training" and np.any(self._objective.unknown_weight):
            return -LIKELY_GAIN_ERRORS
        first_moves = {"low_rank": 0.0, "self_training": 0.0, "group_lasso": LIKELY_GAIN_ERRORS}
        return first_moves.get(name, CLEAR_GAIN_ERRORS)

    def _walk(self, name: str, *moves: Move) -> None:
        """Repeat the first of `moves` that wins, for as long as it does."""
        before = self.best
        # Few labels can reward a long walk by chance, which would all but discard a prior mean.
        is_short = self._is_leave_one_out and self._objective.has_prior_mean
        for move in moves:
            for _ in range(2 if is_short else _MAX_MOVE_COUNT):
                if not self._try_move(name, move):
                    break
            if self.best is not before:
                self.warm_start_from_best()
                return

    def _try_move(self, name: str, move: Move) -> bool:
        problem = self.best.problem
        moved = move(problem.objective)
        if moved.model_dump() == problem.objective.model_dump() or self._remaining_trial_count < 1:
            return False
        self._remaining_trial_count -= 1
        return self.evaluate_candidate(name, replace(problem, objective=moved))

    def _squared_changes(self) -> np.ndarray:
        """Each feature's squared distance from the prior mean, averaged over folds and tags."""
        prior = self._objective.prior
        changes = self.best.weights[1:] - (0 if prior is None else prior.mean[:, None])
        return np.square(changes).mean(axis=(1, 2), dtype=float) + 1e-30

    def _with_lower_rank(self, objective: Objective) -> Objective:
        """Halve the ridge along a direction as strong as four tags; next, raise it elsewhere."""
        if objective.low_rank:
            return self._ridges_times(_FACTOR, objective).but(low_rank=_FACTOR * objective.low_rank)
        # With many more tags than features every direction is that strong, so keep the ridge up.
        crowding = max(self.best.weights.shape[2] / (4 * self._feature_count), 1)
        return self._ridges_times(crowding, objective).but(
            low_rank=len(self._ridge_names) / (4 * self._squared_changes().sum())
        )

    def _with_ridge_moved_to_lasso(self, objective: Objective) -> Objective:
        """Hand most of the ridge over to the group lasso, keeping the pull on the weights' size."""
        squares = self._squared_changes()
        added = 2 * objective.ridge * (1 - 1 / _FACTOR) * squares.sum() / np.sqrt(squares).sum()
        weaker = self._ridges_times(1 / _FACTOR, objective)
        return weaker.but(group_lasso=objective.group_lasso + added)

    def _ridges_times(self, factor: float, objective: Objective) -> Objective:
        free = [name for name in self._ridge_names if {name, "ridges"} & {*self._free}]
        return objective.but(**{name: factor * getattr(objective, name) for name in free})


def _down_or_up(name: str) -> list[Move]:
    def times(factor: float) -> Move:
        return lambda objective: objective.but(**{name: getattr(objective, name) * factor})

    return [times(1 / _FACTOR), times(_FACTOR)]


def _boosted(step: float) -> Move:
    return lambda objective: objective.but(
        rare_tag_boost=min(max(objective.rare_tag_boost + step, 0), 1)
    )


def _smoother(name: str) -> Move:
    return lambda objective: objective.but(
        **{name: getattr(objective, name) * _FACTOR or _FIRST_SMOOTHNESS}
    )
