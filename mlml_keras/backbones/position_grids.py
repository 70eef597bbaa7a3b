"""Fitting a vision transformer to another image size than it was trained at."""

import math

import lazy_loader
import numpy as np

from mlml_keras.layers.positions import SMALLEST_GRID, Size, patches_across

cv2 = lazy_loader.load("cv2")


def whole_patches(size: Size, patch_size: int) -> Size:
    """The nearest size that patches divide."""
    down, across = patches_across(size, patch_size)
    if min(down, across) < SMALLEST_GRID:
        raise ValueError(f"each side must be at least {SMALLEST_GRID * patch_size}.")
    return down * patch_size, across * patch_size


def resampled(embeddings: np.ndarray, grid: Size) -> np.ndarray:
    """A square grid's `(patches, d)` position embeddings, for another grid.

    OpenCV has the cubic filter of the original PyTorch models, which Keras lacks.
    """
    old_side = math.isqrt(len(embeddings))
    channels = [
        cv2.resize(channel, grid[::-1], interpolation=cv2.INTER_CUBIC).ravel()
        for channel in embeddings.T.reshape(-1, old_side, old_side)
    ]
    return np.stack(channels, axis=1)
