"""A head made of the tags' names alone, in the stacked weights of `MLMLHead`."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax
from sklearn.preprocessing import normalize

from data_pipelines.errors import InputError
from data_pipelines.matrices import split_into_blocks
from data_pipelines.views import Views
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.engines.head_logits import compute_head_logits, compute_region_scores
from mlml_keras.names.vectors import Descriptions, TextSpace, tag_vectors

# From SigLIP 2's cosines to log-odds: see docs/names.md for how these were fitted.
_BIAS, _BY_WHOLE, _BY_REGION = -4.9, 17.0, 21.0

# A name moves this far towards the photos that it finds, if it finds many more than `_FEW_FINDS`.
_PULL, _FEW_FINDS = 0.4, 2.0
_SUREST = 2.75  # Standard deviations above which a photo counts for no more.


def name_weights(
    extractor: Extractor,
    tags: Sequence[str],
    descriptions: Descriptions,
    photos: Views | None = None,
) -> np.ndarray:
    """Weights whose logits are the log-odds that a photo, or one of its regions, shows each tag.

    Given the features of unlabelled `photos`, the weights are adapted to those.
    """
    if (space := TextSpace.of(extractor)) is None:
        raise InputError("Tag names need a backbone that reads text, such as `frozen_backbone()`.")
    directions = np.zeros((extractor.feature_shape[-1], len(tags)), np.float32)
    wholes = None if photos is None else photos.wholes[:, 0, space.columns]
    directions[space.columns] = tag_vectors(tags, descriptions, space.origin, wholes).T
    bias = np.full(len(tags), _BIAS, np.float32)
    weights = np.vstack([bias, _BY_WHOLE * directions, _BY_REGION * directions])
    return weights if photos is None else _adapt(weights, photos)


def _adapt(weights: np.ndarray, features: Views) -> np.ndarray:
    """Turn each name towards how its tag looks in these unlabelled photos (Rocchio's feedback).

    The logits keep their mean and spread, so a tag that no photo has stays silent.
    """
    blocks = split_into_blocks(weights.shape[1], features.rows[..., 0].size)
    return np.hstack([_adapt_block(weights[:, block], features) for block in blocks])


def _adapt_block(weights: np.ndarray, features: Views) -> np.ndarray:
    """Each view counts as a photo of its own, until the logits are put back on their scale."""
    rows, kernels = features.rows, np.split(weights[1:], 2)
    by_view = compute_head_logits(Views.of(rows), weights)
    standardised = (by_view - by_view.mean(axis=0)) / (by_view.std(axis=0) + 1e-6)
    view_shares = softmax(2 * np.minimum(standardised, _SUREST), axis=0)
    shares = np.zeros((*rows.shape[:2], weights.shape[1]), np.float32)
    shares[:, 1:] = softmax(2 * compute_region_scores(rows, kernels[1]), axis=1)
    shares *= view_shares[:, None]
    means = rows.mean(axis=0)
    whole_look = rows[:, 0].T @ view_shares - means[0][:, None]
    region_look = np.tensordot(rows, shares, ((0, 1), (0, 1))) - means[1:].mean(axis=0)[:, None]

    before = features.highest(by_view)
    find_count = np.square(expit(before)).sum(axis=0)  # Squared, or slight chances would add up.
    pull, moved = _PULL * find_count / (find_count + _FEW_FINDS), [weights[:1]]
    for kernel, look in zip(kernels, (whole_look, region_look), strict=True):
        direction = normalize(look * (kernel != 0), axis=0)
        moved.append(kernel + pull * np.linalg.norm(kernel, axis=0) * direction)

    result = np.vstack(moved)
    after = compute_head_logits(features, result)
    result *= (before.std(axis=0) + 1e-6) / (after.std(axis=0) + 1e-6)
    result[0] += before.mean(axis=0) - compute_head_logits(features, result).mean(axis=0)
    return result
