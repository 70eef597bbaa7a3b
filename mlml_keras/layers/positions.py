"""How a backbone's output divides into one vector for the image and one for each patch."""

import math
from collections.abc import Sequence
from types import ModuleType

import keras

from mlml_keras.objective.tensors import Tensor

# Below this, a length such as 5 or 10 is more likely chance than a grid with a class token.
SMALLEST_GRID = 4

type Size = tuple[int, int]  # Height and width.


def as_size(size: int | Sequence[int]) -> Size:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def patches_across(size: Size, patch_size: int) -> Size:
    return round(size[0] / patch_size), round(size[1] / patch_size)


def patch_grid(patches: int, size: Size) -> Size | None:
    """The grid in which that many square patches cover an image of this size, if there is one.

    >>> patch_grid(14 * 21, (224, 336)), patch_grid(14 * 21 - 1, (224, 336))
    ((14, 21), None)
    """
    grids = (patches_across(size, patch_size) for patch_size in range(1, min(size) + 1))
    return next((grid for grid in grids if math.prod(grid) == patches), None)


def has_class_token(positions: int | None) -> bool:
    """Whether a sequence is a square grid plus one: a vision transformer's, class token first.

    >>> has_class_token(1 + 16 * 16), has_class_token(16 * 16)
    (True, False)
    """
    if positions is None or positions <= SMALLEST_GRID**2:
        return False
    return math.isqrt(positions - 1) ** 2 == positions - 1


def split_positions(features: Tensor, ops: ModuleType = keras.ops) -> tuple[Tensor, Tensor | None]:
    """Return the `(batch, d)` vector for the whole image, and the `(batch, patches, d)` patches.

    The vector is the class token where there is one, else the mean patch. `(batch, d)` features
    have no patches. `ops` can be NumPy.
    """
    if len(features.shape) == 2:
        return features, None
    if len(features.shape) == 3 and has_class_token(features.shape[1]):
        return features[:, 0], features[:, 1:]
    if len(features.shape) == 4:
        batch, height, width, size = ops.shape(features)
        features = ops.reshape(features, (batch, height * width, size))
    return ops.mean(features, axis=1), features
