"""The layer that gathers a vision transformer's patches into a few regions of similar content."""

from typing import Any

import keras
import numpy as np
from keras import ops

from mlml_keras.layers.positions import SMALLEST_GRID, Size
from mlml_keras.objective.tensors import Tensor

_ROUNDS = 3
_HARDNESS = 30.0


@keras.saving.register_keras_serializable("mlml")
class Regions(keras.Layer):
    """Clusters each image's patches by soft spherical k-means, started from a coarse grid.

    Averaging over a coarse grid blends a small object with its background; a cluster follows the
    object. So 36 regions tag as well as 256 patches, at a seventh of the cost to store and score.

    Args:
        grid: the side of the starting grid.
        blend: move the class token halfway to the mean patch, which tags better. An embedding
            that is to be compared with texts must stay as it is.
        patch_grid: the patches down and across, if they are not a square.

    Input shape:
        `(batch, 1 + patches, d)`: a class token, then a grid of patches.

    Output shape:
        `(batch, 1 + grid * grid, d)`, all of length 1. The first stands for the whole image.
    """

    def __init__(
        self, grid: int = 6, *, blend: bool = True, patch_grid: Size | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})  # Cosines times 30 need the precision.
        if grid < SMALLEST_GRID:
            raise ValueError(f"`grid` must be at least {SMALLEST_GRID}; got {grid}.")
        self.grid, self.blend, self.patch_grid = grid, blend, patch_grid

    def call(self, tokens: Tensor) -> Tensor:
        class_token, patches = tokens[:, 0], tokens[:, 1:]
        whole = _unit(class_token)
        if self.blend:
            whole = _unit(whole + _unit(ops.mean(patches, axis=1)))
        patches = _unit(patches)
        centres = _unit(ops.einsum("rp,bpd->brd", self._cells(tokens.shape[1] - 1), patches))
        for _ in range(_ROUNDS):
            shares = ops.softmax(_HARDNESS * ops.einsum("brd,bpd->brp", centres, patches), axis=1)
            centres = _unit(ops.matmul(ops.stop_gradient(shares), patches))
        return ops.concatenate([whole[:, None], centres], axis=1)

    def _cells(self, patches: int) -> np.ndarray:
        """How much of each patch lies in each cell of the starting grid."""

        def overlap(side: int) -> np.ndarray:
            cell_edges, patch_edges = np.linspace(0, side, self.grid + 1), np.arange(side + 1)
            return np.diff(np.clip(patch_edges, cell_edges[:-1, None], cell_edges[1:, None]))

        down, across = self.patch_grid or (round(patches**0.5),) * 2
        return np.kron(overlap(down), overlap(across)).astype(np.float32)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], 1 + self.grid**2, input_shape[2]

    def get_config(self) -> dict[str, Any]:
        own = {"grid": self.grid, "blend": self.blend, "patch_grid": self.patch_grid}
        return super().get_config() | own


def _unit(vectors: Tensor) -> Tensor:
    return vectors * ops.rsqrt(ops.sum(ops.square(vectors), axis=-1, keepdims=True) + 1e-20)
