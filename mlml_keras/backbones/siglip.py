"""SigLIP 2's towers in Keras, from a Transformers checkpoint, which keras-hub cannot convert."""

import json
import re
from pathlib import Path

import keras
import numpy as np
from safetensors import safe_open

from mlml_keras.backbones.position_grids import resampled, whole_patches
from mlml_keras.backbones.siglip_layers import (
    NORM_EPSILON,
    AttentionPooling,
    EncoderBlock,
    LastTokenBlock,
    PositionEmbedding,
)
from mlml_keras.layers.positions import Size, patches_across

WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer.model"

# A checkpoint's config lists only what differs from these.
_BASE_SIZES = {"num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 3072}


def is_siglip(name: str) -> bool:
    """Whether a Hub name or a folder is that of a SigLIP 2 with a fixed resolution."""
    if not Path(name).is_dir():
        return re.fullmatch(r"google/siglip2-\w+-patch\d+-\d+", name) is not None
    config = Path(name, "config.json")
    has_files = config.is_file() and Path(name, TOKENIZER).is_file()
    return has_files and json.loads(config.read_bytes()).get("model_type") == "siglip"


def vision_tower(folder: Path, size: Size) -> keras.Model:
    """From pixels in -1 to 1 to the image's embedding, then each patch's."""
    tower = _Checkpoint(folder, "vision")
    kernel, bias = tower.affine("embeddings.patch_embedding")
    patch_size, width = len(kernel), len(bias)
    positions = tower.tensor("embeddings.position_embedding.weight")

    pixels = keras.Input((*whole_patches(size, patch_size), 3))
    patches = keras.layers.Conv2D(width, patch_size, patch_size, kernel_initializer="zeros")
    tokens = keras.layers.Reshape((-1, width))(patches(pixels))
    patches.set_weights([kernel.swapaxes(0, 1), bias])
    tokens = tower.encoded(tokens, resampled(positions, patches_across(size, patch_size)))
    tokens = tower.normalised(tokens, "post_layernorm")

    pooling = AttentionPooling(*tower.block_sizes)
    embeddings = pooling(tokens)
    kernels = np.split(tower.tensor("head.attention.in_proj_weight").T, 3, axis=1)
    biases = np.split(tower.tensor("head.attention.in_proj_bias"), 3)
    weights = [tower.tensor("head.probe")]
    weights += [weight for pair in zip(kernels, biases, strict=True) for weight in pair]
    weights += tower.affine("head.attention.out_proj", "head.layernorm")
    _assign(pooling, weights + tower.affine("head.mlp.fc1", "head.mlp.fc2"))
    return keras.Model(pixels, embeddings, name="siglip")


def text_tower(folder: Path) -> keras.Model:
    """From a text's `token_vectors` to its embedding."""
    tower = _Checkpoint(folder, "text")
    positions = tower.tensor("embeddings.position_embedding.weight")
    words = keras.Input(positions.shape)
    last = tower.normalised(
        tower.encoded(words, positions, LastTokenBlock)[:, -1], "final_layer_norm"
    )
    kernel, bias = tower.affine("head")
    head = keras.layers.Dense(len(bias), kernel_initializer="zeros")
    embedding = head(last)
    head.set_weights([kernel, bias])
    return keras.Model(words, embedding, name="siglip_text")


def token_vectors(folder: Path, tokens: np.ndarray) -> np.ndarray:
    """The rows of the token table for these ids. The table, half the checkpoint, stays on disk."""
    with safe_open(folder / WEIGHTS, "np") as file:
        table = file.get_slice("text_model.embeddings.token_embedding.weight")
        used, places = np.unique(tokens, return_inverse=True)
        return np.vstack([table[token : token + 1] for token in used.tolist()])[places]


class _Checkpoint:
    """One tower's tensors, each read when it is asked for, and the layers made of them."""

    def __init__(self, folder: Path, tower: str) -> None:
        self._file, self._tower = safe_open(folder / WEIGHTS, "np"), tower
        sizes = _BASE_SIZES | json.loads((folder / "config.json").read_bytes())[f"{tower}_config"]
        self._depth = sizes["num_hidden_layers"]
        self.block_sizes = sizes["num_attention_heads"], sizes["intermediate_size"]

    def tensor(self, name: str) -> np.ndarray:
        return self._file.get_tensor(f"{self._tower}_model.{name}")

    def affine(self, *modules: str) -> list[np.ndarray]:
        """Each module's weight and bias. PyTorch orders a kernel's axes the other way round."""
        return [self.tensor(f"{name}.{part}").T for name in modules for part in ("weight", "bias")]

    def encoded(
        self,
        tokens: keras.KerasTensor,
        positions: np.ndarray,
        last_block: type[EncoderBlock] = EncoderBlock,
    ) -> keras.KerasTensor:
        tokens = (embedding := PositionEmbedding())(tokens)
        embedding.set_weights([positions])
        attention = [f"self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
        modules = ["layer_norm1", *attention, "layer_norm2", "mlp.fc1", "mlp.fc2"]
        for number in range(self._depth):
            block_type = last_block if number == self._depth - 1 else EncoderBlock
            tokens = (block := block_type(*self.block_sizes))(tokens)
            _assign(block, self.affine(*(f"encoder.layers.{number}.{name}" for name in modules)))
        return tokens

    def normalised(self, tokens: keras.KerasTensor, module: str) -> keras.KerasTensor:
        tokens = (norm := keras.layers.LayerNormalization(epsilon=NORM_EPSILON))(tokens)
        norm.set_weights(self.affine(module))
        return tokens


def _assign(layer: keras.Layer, values: list[np.ndarray]) -> None:
    """`set_weights`, where Keras's attention has an axis for the heads and PyTorch's has none."""
    for weight, value in zip(layer.weights, values, strict=True):
        weight.assign(value.reshape(weight.shape))
