"""Everything that can be set for training, and the presets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from data_pipelines.readers.options import ReadOptions
from mlml_keras.backbones.precision import Precision
from mlml_keras.backbones.pretrained import DEFAULT_BACKBONE
from mlml_keras.engines.minibatch.config import DistributionConfig, StreamedConfig
from mlml_keras.faces.config import FaceConfig
from mlml_keras.layers.positions import SMALLEST_GRID
from mlml_keras.settings import Auto, Positive, Section, Weight, read_yaml, validate

type Text = Annotated[str, Field(pattern=r"\S", coerce_numbers_to_str=True)]
type Side = Annotated[int, Field(ge=8, le=2048)]

PRESETS: dict[str, dict[str, Any]] = {
    "fast": {
        "backbone": {"name": DEFAULT_BACKBONE, "image_size": 140, "grid": 5},
        "head": {"tune": False},
    },
    "default": {},
    "best": {"head": {"tune": "all"}, "detail": 2, "end_to_end": {"epochs": 4}},
}


class BackboneConfig(Section):
    """`name` is a Hugging Face model, a folder holding one, a `.keras` file, or several to join."""

    name: str | Annotated[list[str], Field(min_length=1)] = "auto"
    image_size: Side | tuple[Side, Side] = 224
    grid: Annotated[int, Field(ge=SMALLEST_GRID)] = 6

    @property
    def names(self) -> list[str]:
        return _listed(self.name)


class HeadConfig(Section):
    """The head on a frozen backbone. With `tune`, the search sets the weights left on "auto".

    For photos it sets only the ridges, unless `tune` is "all".
    """

    loss: Literal["auto", "logistic", "softened"] = "auto"
    ridge: Auto | Positive = "auto"
    patch_ridge: Auto | Positive = "auto"
    rare_tag_boost: Auto | Weight = "auto"
    low_rank: Auto | Weight = "auto"
    group_lasso: Auto | Weight = "auto"
    example_smoothness: Auto | Weight = "auto"
    class_smoothness: Auto | Weight = "auto"
    class_similarity: Literal["cooccurrence", "paper", "names", "names+cooccurrence"] = (
        "cooccurrence"
    )
    names: bool = True
    tune: bool | Literal["all"] = True
    folds: Annotated[int, Field(ge=2)] = 4
    self_training_rounds: Auto | NonNegativeInt = "auto"


class EndToEndConfig(Section):
    """Training backbone and head together, after the head. No epochs means none of it."""

    epochs: NonNegativeInt = 0
    blocks: PositiveInt | Literal["all"] = 8
    learning_rate: PositiveFloat = 1e-4
    batch_size: Auto | PositiveInt = "auto"
    flip: bool = True
    example_smoothness: Auto | NonNegativeFloat = "auto"
    class_smoothness: Auto | NonNegativeFloat = "auto"
    group_lasso: Auto | NonNegativeFloat = "auto"
    ridge: Auto | NonNegativeFloat = "auto"

    @property
    def depth(self) -> int | None:
        return None if self.blocks == "all" else self.blocks

    @property
    def terms(self) -> dict[str, Any]:
        """The fields of the frozen head's objective that this stage changes."""
        names = {"example_smoothness", "class_smoothness", "group_lasso", "ridge"}
        given = self.model_dump(include=names, exclude_defaults=True)
        both_kernels = {"patch_ridge": None} if "ridge" in given else {}
        return given | both_kernels | {"neighbours": 1}  # A small batch holds few true ones.


def _listed(value: Any) -> Any:
    return [str(value)] if isinstance(value, str | Path) else value


def _switch(section: Any) -> Any:
    """`true` stands for a section's defaults, and `false` for none."""
    return ({} if section else None) if isinstance(section, bool) else section


def _no_as_text(options: Any) -> Any:
    """YAML reads `unlisted: no` as false."""
    said_no = isinstance(options, dict) and options.get("unlisted") is False
    return {**options, "unlisted": "no"} if said_no else options


class Config(Section):
    """A training run. `docs/training.md` explains each key."""

    data: Annotated[list[str], BeforeValidator(_listed)] = Field(default_factory=list)
    tags: Annotated[list[Text], BeforeValidator(_listed)] = Field(default_factory=list)
    descriptions: dict[Text, Text | Annotated[list[Text], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    read: Annotated[ReadOptions, BeforeValidator(_no_as_text)] = ReadOptions()
    preset: Literal["fast", "default", "best"] = "default"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    unknown_weight: Annotated[float, Field(ge=0, le=1)] | None = None
    method: Literal["mlml", "ranker", "ranking_loss"] = "mlml"
    backbone: BackboneConfig = BackboneConfig()
    detail: Annotated[int, Field(ge=0, le=4)] = 1
    precision: Auto | Precision = "auto"
    head: HeadConfig = HeadConfig()
    end_to_end: EndToEndConfig = EndToEndConfig()
    streamed: StreamedConfig = StreamedConfig()
    distribution: DistributionConfig = DistributionConfig()
    faces: Annotated[FaceConfig | None, BeforeValidator(_switch)] = None
    classifier: dict[str, Any] = Field(default_factory=dict)
    ranker: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _over_preset(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(name := settings.get("backbone"), str | list):  # Short for `{name: ...}`.
            settings = {**settings, "backbone": {"name": name}}
        return _merged(PRESETS.get(str(settings.get("preset")), {}), settings)


def load_config(path: str | Path | None = None, **overrides: Any) -> Config:
    """The config in a YAML file, or the defaults, with `overrides` laid over it."""
    settings = read_yaml(Path(path)) if path else {}
    return validate(_merged(settings, overrides), Config, source=str(path or "Options"))


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**under, **over}
    for key, value in over.items():
        if isinstance(value, Mapping) and isinstance(under.get(key), Mapping):
            merged[key] = _merged(under[key], value)
    return merged
