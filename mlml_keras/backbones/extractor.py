"""A backbone that is ready for inference."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, get_args

import keras

from data_pipelines.errors import InputError
from mlml_keras import backbones
from mlml_keras.backbones.compiled import CompiledBackbone
from mlml_keras.backbones.copying import copy_of
from mlml_keras.backbones.parts import parts_of
from mlml_keras.backbones.precision import Precision, in_precision
from mlml_keras.objective.tensors import Tensor

_DEFAULT_IMAGE_SIZE = 224


class Extractor:
    """A backbone, what it takes and gives, and its compiled graphs, which are slow to make.

    It never changes the backbone, so threads can share it.

    Attributes:
        input: a symbolic batch: a tensor, or for faces a dict of them.
        input_kind: one of "images", "features" and "faces".
        feature_shape: the shape of the output for one example.
        precision: what `compiled` computes in.
        detail: how photos are cut into tiles: see `tiling`.
    """

    def __init__(
        self,
        backbone: keras.Layer,
        input_shapes: Any = None,
        precision: Precision = "float32",
        detail: int = 0,
    ) -> None:
        self.backbone, self.precision, self.detail = backbone, precision, detail
        self.input_shapes = input_shapes or declared_input_shapes(backbone)
        self.input = _symbolic(self.input_shapes)
        self.feature_shape: tuple[int, ...] = tuple(backbone(self.input).shape[1:])
        self.input_kind = "faces"
        if not isinstance(self.input, dict):
            self.input_kind = "images" if self.input.shape[3:] == (3,) else "features"
        # Landmarks need float32, and features are too quick to gain from less.
        allowed = get_args(Precision.__value__) if self.input_kind == "images" else ["float32"]
        if precision not in allowed:
            raise InputError(
                f"The precision of a model of {self.input_kind} must be {' or '.join(allowed)}; "
                f"got {precision!r}."
            )

    @property
    def image_size(self) -> tuple[int, int]:
        return self.input.shape[1], self.input.shape[2]

    @property
    def usual_views(self) -> int:
        """Of a photo of an ordinary shape."""
        return 1 + self.detail**2 if self.detail > 1 else 1

    def at(self, precision: Precision) -> Extractor:
        """The same backbone in another precision."""
        if precision == self.precision:
            return self
        return Extractor(self.backbone, self.input_shapes, precision, self.detail)

    def copy(self) -> Extractor:
        """Around an independent copy of the backbone."""
        return Extractor(copy_of(self.backbone), self.input_shapes, self.precision, self.detail)

    @cached_property
    def parts(self) -> list[Extractor]:
        """The networks that a joined backbone runs side by side. Any other is its one part."""
        parts = parts_of(self.backbone) if self.input_kind == "images" else []
        if len(parts) < 2:
            return [self]
        return [Extractor(part, self.input_shapes, self.precision, self.detail) for part in parts]

    @cached_property
    def exact(self) -> Callable[[Any], Tensor]:
        """The backbone in float32, in traceable ops."""
        return in_precision(self.backbone, "float32")

    @cached_property
    def compiled(self) -> CompiledBackbone | backbones.quantised.QuantisedBackbone:
        """The backbone in its `precision`, from NumPy batches to float32 features."""
        if self.precision == "int8":
            return backbones.quantised.QuantisedBackbone(self.backbone, self.input)
        if self.input_kind == "images":
            return CompiledBackbone(self.backbone, self.precision, self.image_size)
        return CompiledBackbone(self.backbone)


def declared_input_shapes(backbone: keras.Layer) -> Any:
    """The backbone's input shapes, if it knows them yet. An open image size gets the default."""
    if isinstance(getattr(backbone, "input", None), dict):
        return {name: tuple(tensor.shape) for name, tensor in backbone.input.items()}
    shape = getattr(backbone, "input_shape", None)
    return shape and (None, *(size or _DEFAULT_IMAGE_SIZE for size in shape[1:]))


def _symbolic(shapes: Any) -> Any:
    if shapes is None:
        raise InputError("The input's shape is unknown: start the backbone with `keras.Input`.")
    if isinstance(shapes, dict):
        return {name: _symbolic(shape) for name, shape in shapes.items()}
    return keras.KerasTensor((None, *shapes[1:]))
