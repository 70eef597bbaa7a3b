"""Tiny photos of coloured squares, and a backbone small enough to train in a test."""

import keras
import numpy as np
import pandas as pd
from PIL import Image

from mlml_keras.backbones.siglip_layers import EncoderBlock

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}
SIZE = 16


def write_photos(folder, count, *, seed=0, strength=1.0):
    """Write noisy photos with a square of each of their colours. Returns their complete labels."""
    rng = np.random.default_rng(seed)
    labels = (rng.random((count, len(COLOURS))) < 0.3).astype(np.float32)
    colours = 100 + strength * (np.array([*COLOURS.values()]) - 100)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{seed}-{number}.png" for number in range(count)]
    for path, present in zip(paths, labels, strict=True):
        cells = rng.integers(60, 140, (16, 3), np.uint8)
        cells[rng.permutation(16)[: int(present.sum())]] = colours[present > 0]
        Image.fromarray(cells.reshape(4, 4, 3)).resize((SIZE, SIZE), Image.NEAREST).save(path)
    return pd.DataFrame(labels, pd.Index(paths, name="image"), list(COLOURS))


def tiny_backbone(seed=0, channels=24):
    layers = keras.layers
    random = keras.initializers.RandomNormal(stddev=0.3, seed=seed)
    return keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 3)),
            layers.Rescaling(1 / 128, -1),
            layers.Conv2D(channels, 4, 4, activation="relu", kernel_initializer=random),
        ]
    )


def tiny_transformer(seed=0, channels=8):
    """Three blocks with random weights, over a patch for each square."""
    layers = [*tiny_backbone(seed, channels).layers, keras.layers.Reshape((16, channels))]
    blocks = [EncoderBlock(2, 16) for _ in range(3)]
    model = keras.Sequential([keras.Input((SIZE, SIZE, 3)), *layers, *blocks])
    rng = np.random.default_rng(seed)
    for weight in (weight for block in blocks for weight in block.weights):
        weight.assign_add(rng.normal(0, 0.2, weight.shape).astype(np.float32))
    return model
