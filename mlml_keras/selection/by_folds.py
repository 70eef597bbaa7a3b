"""Selection on folds, which can try every term of the objective, and self-training."""

import math
from dataclasses import replace

import numpy as np

from data_pipelines.labels.convention import MAX_DENSE_CELL_COUNT, Labels, count_labels
from mlml_keras.engines.interface import Engine, Problem
from mlml_keras.features.neighbours import copy_groups
from mlml_keras.objective.class_graph import similarity_of
from mlml_keras.selection.cross_validation import Folds
from mlml_keras.selection.folds import assign_folds
from mlml_keras.selection.procedure import Selection, scale_ridges, start_search
from mlml_keras.selection.search import Search
from mlml_keras.selection.self_training import Teacher
from mlml_keras.selection.settings import Settings
from mlml_keras.selection.validation import Validation

_RELATIVE_LASSO = 0.3  # About the gradient of a feature that is noise.
_MIN_UNKNOWN_FRACTION = 0.1  # For self-training to be tried.


def select_by_folds(
    engine: Engine,
    labels: Labels,
    groups: np.ndarray | None,
    settings: Settings,
    start: np.ndarray,
) -> Selection:
    """Choose an objective for the engine's features, minimise it, and calibrate the result.

    The arguments are those of `FoldSelector`.
    """
    pilot = None
    if settings.free and (for_pilot := settings.for_pilot(labels)) is not settings:
        pilot = FoldSelector(engine, labels, groups, for_pilot, start=start).search()
        pilot.tune()
    selector = FoldSelector(engine, labels, groups, settings, start=start, after=pilot)
    return selector.finish(selector.search())


class FoldSelector:
    """`select_by_folds` in two steps, for a caller that compares kinds of features in between.

    Args:
        engine: holds the features of the `sample`.
        labels: `(examples, tags)`.
        groups: one an example. Validation never splits a group, nor an example's copies.
        settings: see `Settings`.
        sample: the rows to search on; by default, all.
        start: stacked weights from earlier training; zero for a tag that has none.
        after: a cheaper search, on fewer folds or features, whose choices stand.
    """

    def __init__(
        self,
        engine: Engine,
        labels: Labels,
        groups: np.ndarray | None,
        settings: Settings,
        *,
        sample: np.ndarray | None = None,
        start: np.ndarray | None = None,
        after: Search | None = None,
    ) -> None:
        if after:
            own, chosen = settings.objective, after.best.problem.objective
            chosen = chosen.but(unknown_weight=own.unknown_weight, prior=own.prior)
            settings = replace(settings, objective=chosen, relative_ridges={})
        self._labels, self._settings, self._start = labels, settings, start
        self._rows = np.arange(len(labels)) if sample is None else sample
        counts, graph = count_labels(labels), similarity_of(labels, settings.class_similarity)
        if sample is not None:
            labels, groups = labels[sample], None if groups is None else groups[sample]
        units = copy_groups(engine.embeddings(), groups)
        folds = assign_folds(labels, units, settings.folds, settings.seed)
        if settings.one_fold:
            folds[folds > 0] = -1
        has_prior = np.zeros(labels.shape[1], bool) if start is None else start[1:].any(axis=0)
        self._cells = Validation(labels, units, counts, folds, has_prior, settings.name_moments)
        all_rows = np.ones((len(labels), 1), bool)
        problem = Problem(
            settings.objective, labels, graph, all_rows, None, counts, settings.unknown_factors
        )
        self._first = start_search(problem, lambda weighted: self._create_search(engine, weighted))
        self._first.earned |= after.earned if after else {}
        unknown_weight = self._first.best.problem.objective.unknown_weight
        self._problem = replace(
            problem, objective=settings.objective.but(unknown_weight=unknown_weight)
        )

    def search(self, engine: Engine | None = None) -> Search:
        """A new search, on the first features or on others of the same rows."""
        return self._first if engine is None else self._create_search(engine, self._problem)

    def finish(self, search: Search, whole: Engine | None = None) -> Selection:
        """Search on, self-train, fit all rows and calibrate. After a sample, `whole` holds them."""
        folds = search.validator
        assert isinstance(folds, Folds)
        search.tune()
        teacher, best, whole = self._self_train(search, folds), search.best, whole or folds.engine
        pseudo_labels = teacher and teacher.averaged().guesses(whole, np.asarray(self._labels))
        all_rows = np.ones((len(self._labels), 1), bool)
        problem = replace(
            best.problem, labels=self._labels, trains_on=all_rows, guesses=pseudo_labels
        )
        solution = whole.solve(problem, best.weights.mean(axis=1, keepdims=True))
        logits = folds.compute_logits(best.weights, solution.weights)
        return Selection.from_logits(problem, solution, search, logits, self._rows)

    def _create_search(self, engine: Engine, problem: Problem) -> Search:
        settings = self._settings
        problem = scale_ridges(problem, settings, engine.variances)
        objective = problem.objective
        if "group_lasso" in settings.free and not (objective.ridge or objective.group_lasso):
            label_count = problem.total_weight / problem.labels.shape[1]
            lasso = _RELATIVE_LASSO * math.sqrt(
                engine.variances[0] / engine.shape[-1] / label_count
            )
            problem = replace(problem, objective=objective.but(group_lasso=lasso))
        folds = Folds(engine, self._cells, self._start)
        return Search(folds, problem, settings.free, settings.max_trial_count)

    def _self_train(self, search: Search, folds: Folds) -> Teacher | None:
        """The teacher of the last round that lowered the held-out loss."""
        problem, kept = search.best.problem, None
        is_sparse = problem.counts.unknown.sum() >= _MIN_UNKNOWN_FRACTION * problem.total_cells
        if not is_sparse or problem.total_cells > MAX_DENSE_CELL_COUNT:
            return None
        for _ in range(self._settings.self_training_rounds):
            if kept:
                search.warm_start_from_best()
            teacher = Teacher.from_trial(search.best, folds)
            pseudo_labels = teacher.guesses(folds.engine, np.asarray(problem.labels))
            if not search.evaluate_candidate(
                "self_training", replace(problem, guesses=pseudo_labels)
            ):
                break
            kept = teacher
        return kept
