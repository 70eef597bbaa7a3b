"""The tags' names as a starting point for `model.fit` scripts."""

from collections.abc import Sequence

import keras
import numpy as np

from mlml_keras.backbones.extractor import Extractor
from mlml_keras.layers.mlml_head import MLMLHead
from mlml_keras.models.tagger import Tagger
from mlml_keras.names.negation import refuse_negated_names
from mlml_keras.names.vectors import Descriptions
from mlml_keras.names.zero_shot import name_weights
from mlml_keras.objective.definition import Prior


def prior_from_names(
    backbone: keras.Model, tags: Sequence[str], descriptions: Descriptions | None = None
) -> Prior:
    """The `prior` of an `MLMLHead` that starts from the tags' names, and is shrunk towards them.

    Args:
        backbone: a `frozen_backbone` that reads text.
        tags: the names of the head's logits.
        descriptions: for some tags, one or more texts to use in place of the name.
    """
    return _prior_at(_compute_weights(backbone, tags, descriptions or {}))


def tagger_from_names(
    backbone: keras.Model, tags: Sequence[str], descriptions: Descriptions | None = None
) -> Tagger:
    """A tagger that predicts before any training. The arguments are `prior_from_names`'s."""
    weights = _compute_weights(backbone, tags, descriptions or {})
    tagger = Tagger(backbone, tags, head=MLMLHead(len(tags), prior=_prior_at(weights)), detail=1)
    tagger.head.assign_stacked_weights(weights)
    return tagger


def _compute_weights(
    backbone: keras.Model, tags: Sequence[str], descriptions: Descriptions
) -> np.ndarray:
    refuse_negated_names(tags, descriptions)
    return name_weights(Extractor(backbone), tags, descriptions)


def _prior_at(weights: np.ndarray) -> Prior:
    return Prior(weights[1:], np.ones_like(weights[1:]))
