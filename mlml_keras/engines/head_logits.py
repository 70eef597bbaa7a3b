"""`MLMLHead`'s forward pass in NumPy, for stacked weights."""

import numpy as np

from data_pipelines.matrices import split_into_blocks
from data_pipelines.views import Views
from mlml_keras.layers.positions import split_positions
from mlml_keras.objective.pooling import SHARPNESS


def compute_head_logits(
    features: Views, weights: np.ndarray, sharpness: float = SHARPNESS
) -> np.ndarray:
    """Return the `(examples, tags)` logits. An example has the highest of its views'."""
    rows, tag_count = features.rows, weights.shape[1]
    whole_kernel, region_kernel = np.split(weights[1:], [rows.shape[-1]])
    logits = np.empty((len(rows), tag_count), np.float32)
    for block in split_into_blocks(len(rows), rows[:1, ..., 0].size * tag_count):
        wholes, regions = split_positions(rows[block], np)
        logits[block] = wholes @ whole_kernel + weights[0]
        if regions is not None:
            scores = compute_region_scores(rows[block], region_kernel)
            logits[block] += pool_region_scores(scores, sharpness)
    return features.highest(logits)


def compute_row_logits(
    features: Views, rows: np.ndarray, weights: np.ndarray, sharpness: float = SHARPNESS
) -> np.ndarray:
    """Return the logits of some distinct rows, without copying all of their features at once."""
    if len(rows) == len(features):
        return compute_head_logits(features, weights, sharpness)
    blocks = (
        features[rows[block]] for block in split_into_blocks(len(rows), features.rows[0].size)
    )
    return np.vstack([compute_head_logits(block, weights, sharpness) for block in blocks])


def compute_region_scores(rows: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Return `(views, regions, tags)`. Scoring the class token too avoids a copy of the regions."""
    scores = rows.reshape(-1, len(kernel)) @ kernel
    _, regions = split_positions(scores.reshape(*rows.shape[:-1], kernel.shape[1]), np)
    assert regions is not None
    return regions


def pool_region_scores(scores: np.ndarray, sharpness: float) -> np.ndarray:
    """`objective.pooling.pool_scores` over axis 1."""
    peak = scores.max(axis=1)
    return peak + np.log(np.exp(sharpness * (scores - peak[:, None])).mean(axis=1)) / sharpness
