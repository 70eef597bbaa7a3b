"""The estimators' arguments, checked. The estimators document each."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from data_pipelines.matrices import SAMPLE_SIZE
from mlml_keras.objective.class_graph import checked_similarity
from mlml_keras.objective.definition import OPTIONAL_TERMS, Objective
from mlml_keras.selection.settings import Settings
from mlml_keras.settings import Auto, Positive, Section, Share, Weight

type Fraction = Annotated[float, Field(gt=0, lt=1)]

_RELATIVE_RIDGE = 0.002


class _Shared(Section):
    pca: PositiveInt | Fraction | None
    unknown_weight: Share | None
    random_state: int | None

    @field_validator("pca", mode="before")
    @classmethod
    def _is_count_or_share(cls, pca: Any) -> Any:
        if isinstance(pca, float) and pca == 1:
            raise ValueError("write None for all of the variance, or 1 for one component")
        return pca


class RankerSettings(_Shared):
    kernel: Literal["linear", "rbf", "chi2"]
    gamma: Positive
    C: Positive
    tol: Fraction
    max_epochs: PositiveInt


class ClassifierSettings(_Shared):
    kernel: Literal["auto", "linear", "rbf", "chi2"]
    gamma: Auto | Positive
    landmarks: Auto | PositiveInt
    ridge: Auto | Weight
    low_rank: Auto | Weight
    group_lasso: Auto | Weight
    example_smoothness: Auto | Weight
    class_smoothness: Auto | Weight
    class_similarity: Any
    soften: Auto | bool
    self_training_rounds: Auto | NonNegativeInt
    tag_mixing: bool
    solver: Literal["auto", "irwls"]
    max_steps: PositiveInt

    @model_validator(mode="after")
    def _solver_has_the_terms(self) -> ClassifierSettings:
        if self.solver == "irwls" and self.low_rank not in ("auto", 0):
            raise ValueError('the solver "irwls" takes no `low_rank`')
        return self

    def for_selection(self, labels: np.ndarray) -> Settings:
        """Whoever fixes a weight, or asks for the paper's solver, means the paper's objective."""
        weights = {name: getattr(self, name) for name in ("ridge", *OPTIONAL_TERMS)}
        fixed = {name: weight for name, weight in weights.items() if weight != "auto"}
        free = weights.keys() - fixed.keys()
        as_in_paper = "ridge" in fixed or any(fixed.values()) or self.solver == "irwls"
        soften, rounds = self.soften, self.self_training_rounds
        if as_in_paper:
            free.discard("low_rank")
        elif soften == "auto":
            free.add("loss")
        if soften == "auto":
            soften = not as_in_paper
        if rounds == "auto":
            rounds = 0 if as_in_paper or self.unknown_weight is not None else 1

        similarity = self.class_similarity
        if not isinstance(similarity, str):
            similarity = checked_similarity(similarity, labels.shape[1])
        loss: Any = "softened" if soften else "logistic"
        return Settings(
            Objective(loss=loss, unknown_weight=self.unknown_weight, **fixed),
            frozenset(free),
            relative_ridges={} if "ridge" in fixed else {"ridge": _RELATIVE_RIDGE},
            class_similarity=similarity,
            folds=5 if len(labels) < SAMPLE_SIZE else 3,
            self_training_rounds=rounds,
            seed=self.random_state,
        )
