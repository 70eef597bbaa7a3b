"""Selection by leave-one-out logits, with one Newton solve a tag: the default for photos."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from data_pipelines.labels.convention import count_labels
from data_pipelines.views import Views
from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.engines.head_logits import compute_head_logits
from mlml_keras.engines.interface import Problem, Solution
from mlml_keras.engines.newton.solver import MAX_ROW_COUNT, NewtonSolver
from mlml_keras.features.neighbours import copy_groups
from mlml_keras.objective.class_graph import similarity_of
from mlml_keras.objective.definition import OPTIONAL_TERMS, Prior
from mlml_keras.selection.by_folds import select_by_folds
from mlml_keras.selection.cross_validation import LeaveOneOut
from mlml_keras.selection.procedure import Selection, scale_ridges, start_search
from mlml_keras.selection.search import Search
from mlml_keras.selection.settings import Settings
from mlml_keras.selection.validation import Validation


class PerTagSelector:
    """Holds the features, so that many sets of labels can be fitted on them.

    Args:
        features: what `MLMLHead` takes, for all examples.
        groups: one an example. A group is held out whole, and so are an example's copies.
        sharpness: of the head's pooling.
    """

    def __init__(self, features: Views, groups: np.ndarray | None, *, sharpness: float) -> None:
        self._solver, self._groups = NewtonSolver(features, sharpness=sharpness), groups
        self.units = copy_groups(self._solver.compute_embeddings(), groups)

    @cached_property
    def engine(self) -> FullBatchEngine:
        return FullBatchEngine(self._solver.features, sharpness=self._solver.sharpness)

    def select(self, labels: np.ndarray, settings: Settings, start: np.ndarray) -> Selection:
        """Choose the loss and the ridges; then, on folds, any terms that couple the cells."""
        counts, rows = count_labels(labels), np.arange(len(labels))
        has_prior = np.ones(labels.shape[1], bool)  # So that every cell is judged.
        cells = Validation(
            labels, self.units, counts, np.zeros_like(rows), has_prior, settings.name_moments
        )
        validator = LeaveOneOut(self._solver, cells, self.units)
        free_per_tag = settings.free - set(OPTIONAL_TERMS)

        def create_search(problem: Problem) -> Search:
            problem = _equalise_tags(scale_ridges(problem, settings, self._solver.variances), start)
            return Search(validator, problem, free_per_tag)

        graph = similarity_of(labels, settings.class_similarity)
        all_rows = np.ones((len(labels), 1), bool)
        factors = settings.unknown_factors
        problem = Problem(settings.objective, labels, graph, all_rows, unknown_factors=factors)
        search = start_search(problem, create_search)
        search.tune()
        problem, weights, logits, _ = search.best

        if (free := settings.free - free_per_tag) or settings.self_training_rounds:
            chosen = replace(settings, objective=problem.objective, free=free, relative_ridges={})
            # Not from the solver's weights, which have seen every fold's labels.
            selection = select_by_folds(self.engine, labels, self._groups, chosen, start)
            selection.search.earned = search.earned | selection.search.earned
            return selection

        refined = self._refine(problem, weights)
        if refined is not weights:
            rescale = self._match_moments(weights[:, 0], refined[:, 0])
            logits = rescale(logits, cells.tags)
        return Selection.from_logits(problem, Solution(refined, [], 0.0), search, logits, rows)

    def fit(self, problem: Problem) -> np.ndarray:
        """Return the weights of `problem`'s first model, as `(1 + features, 1, tags)`."""
        return self._refine(problem, self._solver.solve(problem, self.units).weights[:, None])

    def _refine(self, problem: Problem, weights: np.ndarray) -> np.ndarray:
        """Continue with the full-batch engine where the solver left out known cells or terms."""
        if any(getattr(problem.objective, term) for term in OPTIONAL_TERMS):
            return self.engine.solve(problem, weights).weights
        (tags,) = np.nonzero(problem.counts.yes + problem.counts.no > MAX_ROW_COUNT)
        if not len(tags):
            return weights
        refined = weights.copy()
        refined[..., tags] = self.engine.solve(problem.for_tags(tags), weights[..., tags]).weights
        return refined

    def _match_moments(
        self, source: np.ndarray, target: np.ndarray
    ) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Return the map, by tag, that gives one model's logits another's mean and deviation."""
        features, sharpness = self._solver.features, self._solver.sharpness
        before, after = (compute_head_logits(features, w, sharpness) for w in (source, target))
        scale = (after.std(axis=0) + 1e-6) / (before.std(axis=0) + 1e-6)
        shift = after.mean(axis=0) - scale * before.mean(axis=0)
        return lambda logits, tags: scale[tags] * logits + shift[tags]


def _equalise_tags(problem: Problem, start: np.ndarray) -> Problem:
    """Scale each tag's ridges by its own number of labels, so that no other tag's decides them."""
    prior = problem.objective.prior or Prior(np.zeros_like(start[1:]), np.ones_like(start[1:]))
    factors = np.sqrt(problem.tag_weights / problem.tag_weights.mean(), dtype=np.float32)
    prior = Prior(prior.mean, prior.precision * factors)
    return replace(problem, objective=problem.objective.but(prior=prior))
