"""The whole model: a backbone, a head, and the names and calibration of its tags."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from data_pipelines.errors import InputError
from data_pipelines.labels.convention import count_labels
from data_pipelines.labels.tag_names import some, tag_columns
from data_pipelines.readers import Data
from mlml_keras import serving
from mlml_keras.backbones.copying import check_loadable, restore_trainable, trainable_flags
from mlml_keras.backbones.extractor import Extractor, declared_input_shapes
from mlml_keras.backbones.precision import Precision
from mlml_keras.backbones.pretrained import check_has_preprocessing, origins, prepare_for_saving
from mlml_keras.layers.calibrator import Calibrator
from mlml_keras.layers.mlml_head import MLMLHead
from mlml_keras.layers.positions import split_positions
from mlml_keras.models import storage
from mlml_keras.models.headed_model import HeadedModel
from mlml_keras.models.held_out_logits import HeldOutLogits
from mlml_keras.models.prediction import logit_blocks, logits_and_labels
from mlml_keras.models.retagging import head_for_tags
from mlml_keras.objective.pooling import by_example
from mlml_keras.objective.tensors import Tensor
from mlml_keras.selection.calibration import fit_calibration


@keras.saving.register_keras_serializable("mlml")
class Tagger(HeadedModel):
    """A compiled model from images or features to one logit for each tag.

    Args:
        backbone: a Keras model or layer that takes RGB in 0-255, or raw features.
        tags: the names of the logits.
        head: by default, an `MLMLHead` with its default settings.
        record: how the model was made; any JSON, saved with it.
        precision: what `predict_proba` runs the backbone in. Keras's own methods and exports
            are not affected.
        detail: how `predict_proba` and a SavedModel cut photos into tiles. At 0 they do not.

    >>> tagger = Tagger(keras.Sequential([keras.Input((4,)), keras.layers.Dense(8)]), ["a", "b"])
    >>> tagger.predict_proba(np.zeros((1, 4)))
    array([[0.5, 0.5]], dtype=float32)
    """

    def __init__(
        self,
        backbone: keras.Layer,
        tags: Sequence[str],
        *,
        head: MLMLHead | None = None,
        record: dict[str, Any] | None = None,
        precision: Precision = "float32",
        detail: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self._notes = _Notes(_checked_tags(tags), record or {}, precision, detail)
        self.backbone = backbone
        self.head = head or MLMLHead(len(tags))
        if self.head.num_tags != len(tags):
            raise InputError(f"`head` has {self.head.num_tags} tags, but `tags` has {len(tags)}.")
        if not self.head.built:  # A trained head has learnt from the backbone as it is.
            check_has_preprocessing(backbone)
        self.calibration = Calibrator(len(tags))
        if (shapes := declared_input_shapes(backbone)) is not None:
            self.build(shapes)
        self.compile()

    @classmethod
    def around(
        cls, extractor: Extractor, tags: Sequence[str], head: MLMLHead, record: dict[str, Any]
    ) -> Tagger:
        """A built tagger that runs the extractor's backbone as that does."""
        tagger = cls(extractor.backbone, tags, head=head, record=dict(record))
        tagger._notes.precision, tagger._notes.detail = extractor.precision, extractor.detail
        tagger.build(extractor.input_shapes)
        return tagger

    @property
    def tags(self) -> tuple[str, ...]:
        return self._notes.tags

    @property
    def record(self) -> dict[str, Any]:
        """How the model was made: the config, the seed, what tuning chose, library versions."""
        return self._notes.record

    @record.setter
    def record(self, record: dict[str, Any]) -> None:
        self._notes.record = record

    @property
    def held_out(self) -> HeldOutLogits | None:
        """Of the labels that it trained on; None if it kept none, or has been trained since."""
        held_out = self._notes.held_out
        return held_out if held_out and np.array_equal(held_out.head_bias, self.head.bias) else None

    @held_out.setter
    def held_out(self, held_out: HeldOutLogits | None) -> None:
        self._notes.held_out = held_out

    @property
    def thresholds(self) -> dict[str, float]:
        """The probability from which each tag applies."""
        # By way of text, so that a threshold of 0.8 does not read 0.800000011920929.
        values = map(float, self.calibration.thresholds.astype(str))
        return dict(zip(self.tags, values, strict=True))

    @property
    def precision(self) -> Precision:
        return self._notes.precision

    @precision.setter
    def precision(self, precision: Precision) -> None:
        self._notes.extractor, self._notes.precision = self.extractor.at(precision), precision

    @property
    def detail(self) -> int:
        return self._notes.detail

    @property
    def extractor(self) -> Extractor:
        """The backbone, ready for inference."""
        return self._notes.extractor or Extractor(self.backbone, None, self.precision, self.detail)

    @property
    def backbone_input(self) -> Any:
        return self.extractor.input

    @property
    def feature_shape(self) -> tuple[int, ...]:
        return self.extractor.feature_shape

    @property
    def input_kind(self) -> str:
        return self.extractor.input_kind

    def build(self, input_shape: Any) -> None:
        self._notes.extractor = Extractor(self.backbone, input_shape, self.precision, self.detail)
        if not self.head.built:
            self.head.build((None, *self.feature_shape))

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        if training:
            self.calibration.reset()  # Here, so that no way of training can leave it stale.
        return self.head(self.backbone(inputs, training=training), training=training)

    def infer(self, inputs: Any, counts: Tensor | None = None) -> dict[str, Tensor]:
        """A batch's `probabilities`, `predicted` and `embedding`, in float32 and traceable ops.

        With `counts`, the rows are views, and each example has that many of them.
        """
        features = self.extractor.exact(inputs)
        logits, embedding = self.head(features), split_positions(features)[0]
        if counts is not None:
            logits, embedding = by_example(logits, embedding, counts)
        probabilities, predicted = self.calibration(logits)
        return {"probabilities": probabilities, "predicted": predicted, "embedding": embedding}

    def predict_proba(self, inputs: Any) -> np.ndarray:
        """Calibrated probabilities, `(examples, tags)`. An image that cannot be read gets NaN.

        Args:
            inputs: one image, or any iterable of paths, bytes, arrays in 0-255 or PIL images; a
                matrix of features; `LabelledData`; or what `read_inputs` takes, such as a folder.
        """
        none = np.empty((0, len(self.tags)), np.float32)
        return np.concatenate([none, *self.stream_proba(inputs)])

    def stream_proba(self, inputs: Any) -> Iterator[np.ndarray]:
        """`predict_proba` a block of rows at a time, for results larger than memory."""
        return (np.asarray(self.calibration(logits)[0]) for logits in logit_blocks(self, inputs))

    def tags_that_apply(self, probabilities: np.ndarray) -> list[list[str]]:
        """For each row of `predict_proba`, the tags that reach their thresholds, best first."""
        thresholds = self.calibration.thresholds
        probabilities, names = np.asarray(probabilities), np.array(self.tags, object)
        orders = np.argsort(-probabilities, axis=1)
        applies = np.take_along_axis(probabilities >= thresholds, orders, axis=1)
        return [names[order[kept]].tolist() for order, kept in zip(orders, applies, strict=True)]

    def set_thresholds(self, thresholds: Mapping[str, float]) -> None:
        """Set the named tags' thresholds. Training and `calibrate` choose them anew."""
        for tag, value in thresholds.items():
            if not 0 <= value <= 1:
                raise InputError(f"The threshold of {tag!r} must be from 0 to 1; got {value}.")
        self.calibration.assign_thresholds([*thresholds.values()], self.columns_of([*thresholds]))

    def columns_of(self, names: Sequence[str]) -> np.ndarray:
        """The position of each name among `tags`, in any letter case."""
        names = [names] if isinstance(names, str) else names
        columns = tag_columns(names, self.tags)
        if strangers := [name for name, column in zip(names, columns, strict=True) if column < 0]:
            raise InputError(f"The model has no tag {some(strangers)}, only {some(self.tags, 20)}.")
        return columns

    def calibrate(self, data: Data | tuple[Any, Any]) -> None:
        """Fit probabilities and thresholds on labels that the model was not trained on.

        Args:
            data: labelled data, its path, or a pair of `predict_proba`'s inputs and their labels.
        """
        logits, labels = logits_and_labels(self, data)
        tags = count_labels(labels).have_contrast  # The others keep the calibration they have.
        if not tags.any():
            raise InputError("To calibrate a tag, give examples with it and examples without.")
        self.calibration.assign(fit_calibration(logits[:, tags], labels[:, tags]), tags)

    def with_tags(self, names: Sequence[str]) -> Tagger:
        """A copy for other tags. Kept tags keep their weights and calibration, by name.

        New tags start at the kept ones' typical prior. `fit`, or `head.adapt`, then sets their own
        priors and rebuilds the class graph.
        """
        names = _checked_tags(names)
        kept = {new: self.tags.index(name) for new, name in enumerate(names) if name in self.tags}
        head = head_for_tags(self.head, len(names), kept, (None, *self.feature_shape))
        tagger = Tagger.around(self.extractor.copy(), names, head, self.record)
        tagger.calibration.assign(self.calibration.table.numpy()[:, [*kept.values()]], [*kept])
        tagger.held_out = self.held_out and self.held_out.move_tags(kept, head.bias.numpy())
        return tagger

    def save(self, filepath: str | Path, overwrite: bool = False) -> None:
        """Write a model folder for `mlml.load`; or, given a `.keras` path, Keras's own file.

        `overwrite` also replaces files that were edited or that `save` did not write.
        """
        prepare_for_saving(self.backbone)
        model = self
        if Path(filepath).suffix != ".keras":
            check_loadable(self.backbone)
            # A new model around the same layers leaves out the optimizer, which is twice as large.
            model = Tagger.around(self.extractor, self.tags, self.head, self.record)
            model.calibration.assign(self.calibration.table.numpy())
            model.held_out = self.held_out
        about = {
            "input": self.input_kind,
            "tags": self.tags,
            "thresholds": self.thresholds,
            "pretrained": [origin._asdict() for origin in origins(self.backbone)],
            "precision": self.precision,
            "detail": self.detail,
        }
        storage.write_model(model, Path(filepath), about | self.record, overwrite=overwrite)

    def export(
        self,
        filepath: str | Path,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        *,
        top_k: int | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the model for deployment, and return the path of what was written.

        Args:
            filepath: a folder, which gets the next numbered SavedModel; or a `.tflite` file.
            format: "tf_saved_model" for TF Serving, or "litert".
            verbose: also print that path.
            top_k: how many tags the SavedModel's signature of that name gives; by default, 5.
            overwrite: also replace a `.tflite` file that is not an earlier, unedited output.
        """
        options = {"top_k": top_k, "overwrite": overwrite}
        written = serving.formats.export_as(format, self, Path(filepath), **options)
        if verbose:
            print(written)
        return written

    def save_own_variables(self, store: Any) -> None:
        for name, array in vars(self.held_out).items() if self.held_out else ():
            store[name] = array

    def load_own_variables(self, store: Any) -> None:
        self.held_out = HeldOutLogits.from_store(store)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": storage.FORMAT_VERSION,
            "name": self.name,
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "trainable_layers": trainable_flags(self.backbone),
            "head": keras.saving.serialize_keras_object(self.head),
            "tags": list(self.tags),
            "record": self.record,
            "precision": self.precision,
            "detail": self.detail,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Tagger:
        storage.check_version(config["format_version"])
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        restore_trainable(backbone, config.get("trainable_layers", []))  # Format 1 has none.
        head = keras.saving.deserialize_keras_object(config["head"])
        return cls(
            backbone,
            config["tags"],
            head=head,
            record=config["record"],
            precision=config.get("precision", "float32"),
            detail=config.get("detail", 0),
            name=config["name"],
        )


def load(folder: str | Path) -> Tagger:
    """Open a model folder, or a tagger's `.keras` file. It runs no stored code.

    It needs no network. Custom layers in a backbone must be registered with Keras first.
    """
    model = storage.read_model(Path(folder))
    if not isinstance(model, Tagger):
        raise InputError(f"{folder} holds a {type(model).__name__}, not a Tagger.")
    model._follow_objective()
    return model


@dataclass(eq=False)
class _Notes:
    """A tagger's plain Python state, kept where Keras does not wrap, track or try to save it."""

    tags: tuple[str, ...]
    record: dict[str, Any]
    precision: Precision
    detail: int
    extractor: Extractor | None = None
    held_out: HeldOutLogits | None = None


def _checked_tags(tags: Sequence[str]) -> tuple[str, ...]:
    if isinstance(tags, str) or len(tags) == 0:
        raise InputError(f"`tags` must be a list of one or more names; got {tags!r}.")
    names = tuple(str(tag) for tag in tags)
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise InputError(f"`tags` must differ from each other; got {name!r} {times} times.")
    return names
