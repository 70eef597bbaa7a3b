"""Pretrained backbones, with their preprocessing inside."""

import json
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np

from data_pipelines.errors import InputError
from mlml_keras.backbones import siglip
from mlml_keras.backbones.copying import children, restore_trainable, sublayers, trainable_flags
from mlml_keras.backbones.hub import Origin, model_files
from mlml_keras.backbones.position_grids import resampled, whole_patches
from mlml_keras.layers.positions import Size, as_size, patches_across

DEFAULT_BACKBONE = "facebook/dinov2-small"
TEXT_BACKBONE = "google/siglip2-base-patch16-224"


@keras.saving.register_keras_serializable("mlml")
class PretrainedBackbone(keras.Model):
    """A functional model that stays frozen through save and load, as keras-hub's own do not.

    Attributes:
        origin: where its first weights came from. Older saved models do not say.
    """

    origin: Origin | None = None

    def get_config(self) -> dict[str, Any]:
        origin = self.origin and self.origin._asdict()
        return {**super().get_config(), "trainable_layers": trainable_flags(self), "origin": origin}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        flags, origin = config.pop("trainable_layers"), config.pop("origin", None)
        model = restore_trainable(super().from_config(config), flags)
        model.origin = origin and Origin(**origin)
        return model


def pretrained_backbone(
    name: str = DEFAULT_BACKBONE, *, image_size: int | Size = 224, trainable: bool = False
) -> keras.Model:
    """A pretrained model from RGB in 0-255 to features that `MLMLHead` understands.

    Args:
        name: a Hugging Face model, SigLIP 2 or one that keras-hub can load, or a folder holding
            a copy of one.
        image_size: the input's side, or its height and width. A transformer resizes that to the
            nearest multiple of its patches.
        trainable: whether `model.fit` changes its weights.

    Output shape:
        `(batch, 1 + patches, d)` from a vision transformer, class token first;
        `(batch, height, width, d)` from a convolutional network. SigLIP gives its embedding of the
        image, then of each patch alone, all in the space of its texts.
    """
    size = as_size(image_size)
    try:
        folder, origin = model_files(name)
        if siglip.is_siglip(name):
            network, (scale, offset) = siglip.vision_tower(folder, size), _scaling(folder)
        else:
            network, (scale, offset) = _from_keras_hub(folder, size)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the backbone {name!r} at {image_size} pixels: {error} Names are Hugging "
            f"Face's, such as {DEFAULT_BACKBONE!r} or 'timm/resnet50.a1_in1k'."
        ) from error

    images = keras.Input((*size, 3), name="images")
    scaled = keras.layers.Rescaling(scale, offset)(images)
    if (own_size := network.inputs[0].shape[1:3]) != size:
        scaled = keras.layers.Resizing(*own_size)(scaled)
    features = network(keras.tree.pack_sequence_as(network.input, [scaled]))
    if registers := getattr(network, "num_register_tokens", 0):  # They are not patches.
        features = keras.ops.concatenate([features[:, :1], features[:, 1 + registers :]], axis=1)
    backbone = PretrainedBackbone(images, features, name="backbone")
    backbone.origin, backbone.trainable = origin, trainable
    return backbone


def origins(backbone: keras.Layer) -> list[Origin]:
    """The pretrained models inside `backbone`, in the order of its layers."""
    if isinstance(backbone, PretrainedBackbone):
        return [backbone.origin] if backbone.origin else []
    return [origin for layer in children(backbone) for origin in origins(layer)]


def check_has_preprocessing(backbone: keras.Layer) -> None:
    """Refuse a keras-hub model that would get pixels of 0-255, which it was not trained on."""
    if isinstance(backbone, keras.Model) and type(backbone).__module__.startswith("keras_hub."):
        raise InputError(
            f"keras-hub's {type(backbone).__name__} does not scale its pixels. Use "
            "`mlml.pretrained_backbone(name)`, or put its preprocessing layers before it."
        )
    steps = backbone.layers if isinstance(backbone, keras.Sequential) else []
    for step in getattr(backbone, "operations", steps):
        if not isinstance(step, keras.layers.InputLayer):
            return check_has_preprocessing(step)
    return None


def prepare_for_saving(backbone: keras.Layer) -> None:
    """keras-hub saves a spare copy of DINOv2's position embeddings, and can fail to update it."""
    for layer in sublayers(backbone):
        used = getattr(layer, "interpolated_position_embeddings", None)
        if used is not None and used.shape == layer.position_embeddings.shape:
            layer.position_embeddings.assign(used)


def _from_keras_hub(folder: Path, size: Size) -> tuple[keras.Model, tuple[Any, Any]]:
    """The network, and the scale and offset of its pixels."""
    import keras_hub  # Slow to import, and of no use to other models.

    config = json.loads((folder / "config.json").read_bytes())
    kind = config.get("model_type", "")
    if kind.startswith("dinov2") and size[0] != size[1]:
        raise ValueError("DINOv2 takes squares only.")
    if is_transformer := kind.startswith(("vit", "dinov2")):
        size = whole_patches(size, config["patch_size"])
    with redirect_stdout(None):  # One of its converters prints every layer's name.
        shape = {} if is_transformer else {"image_shape": (*size, 3)}
        network = keras_hub.models.Backbone.from_preset(str(folder), **shape)
    if is_transformer:
        network = _at_size(network, size, patches_across(size, config["patch_size"]))
    converter = keras_hub.layers.ImageConverter.from_preset(str(folder))
    return network, (converter.scale, converter.offset) if converter else _scaling(folder)


def _at_size(transformer: keras.Model, size: Size, grid: Size) -> keras.Model:
    """Rebuild a transformer around position embeddings of another size.

    keras-hub cannot resample ViT's. It does DINOv2's with another cubic filter than the original
    model does, and again at each save and load, which blurs what fine-tuning taught them.
    """
    config = transformer.get_config()
    shapes = {
        key: (*size, 3) for key in ("image_shape", "position_embedding_shape") if key in config
    }
    rebuilt = type(transformer).from_config(config | shapes)
    table = next(weight for weight in transformer.weights if "position_embedding" in weight.path)
    class_token, patches = np.split(table.numpy().reshape(-1, table.shape[-1]), [1])
    positions = np.vstack([class_token, resampled(patches, grid)])
    for new, old in zip(rebuilt.weights, transformer.weights, strict=True):
        new.assign(positions.reshape(new.shape) if "position_embedding" in new.path else old)
    return rebuilt


def _scaling(folder: Path) -> tuple[list[float], list[float]]:
    """The scale and offset of a Transformers model's pixels, which keras-hub does not read."""
    settings = json.loads((folder / "preprocessor_config.json").read_bytes())
    mean, deviation = np.array(settings["image_mean"]), np.array(settings["image_std"])
    return (1 / (255 * deviation)).tolist(), (-mean / deviation).tolist()
