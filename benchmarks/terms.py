"""What each term adds to test mAP under stock `model.fit`, and what the terms cost a step.

Usage: python -m benchmarks.terms [accuracy] [step_time]
"""

import sys
from collections.abc import Iterator

import keras
import numpy as np

import mlml_keras as mlml
from benchmarks.harness import load_features, print_table, timed
from mlml_keras.metrics.exact import mean_average_precision

Rows = Iterator[dict[str, object]]

NO_TERMS = {"example_smoothness": 0, "class_smoothness": 0, "group_lasso": 0, "ridge": 0}
HEADS = {
    "no terms": NO_TERMS,
    "example smoothness 0.2": {**NO_TERMS, "example_smoothness": 0.2},
    "class smoothness 0.03": {**NO_TERMS, "class_smoothness": 0.03},
    "the same on eq. 4's graph": {
        **NO_TERMS,
        "class_smoothness": 0.03,
        "class_similarity": "paper",
    },
    "group lasso 0.0001": {**NO_TERMS, "group_lasso": 1e-4},
    "ridge 0.0001": {**NO_TERMS, "ridge": 1e-4},
    "defaults": {},
}
EPOCHS = (5, 50)


def percent_maps(name: str, settings: dict, seed: int) -> list[float]:
    """After each of `EPOCHS`, with one hidden layer and 20% of labels known."""
    (features, labels), test = (load_features(name, split) for split in ("train", "test"))
    labels = mlml.hide_labels(labels, known_share=0.2, seed=seed)
    keras.utils.set_random_seed(seed)
    head = mlml.MLMLHead(labels.shape[1], **settings)
    head.adapt(labels)
    model = keras.Sequential([keras.layers.Dense(256, activation="relu"), head])
    model.compile("adam", head.masked_loss(), steps_per_execution=16)
    scores = []
    for done, epochs in zip((0, *EPOCHS), EPOCHS, strict=False):
        model.fit(features, labels, initial_epoch=done, epochs=epochs, verbose=0)
        scores.append(100 * mean_average_precision(test[1], model(test[0])))
    return scores


def accuracy() -> Rows:
    for title, settings in HEADS.items():
        row: dict[str, object] = {"head": title}
        for name in ("scene", "yeast"):
            means = np.mean([percent_maps(name, settings, seed) for seed in range(3)], axis=0)
            row |= {f"{name}, {n} epochs": mean for n, mean in zip(EPOCHS, means, strict=True)}
        yield row


def step_time() -> Rows:
    rng = np.random.default_rng(0)
    images = rng.uniform(0, 255, (32, 160, 160, 3)).astype(np.float32)
    labels = np.float32(rng.random((32, 20)) < 0.3)
    backbone = mlml.pretrained_backbone(
        "timm/mobilenetv3_small_100.lamb_in1k", image_size=160, trainable=True
    )
    head = mlml.MLMLHead(20, group_lasso=1e-4)
    head.adapt(labels)
    ours = keras.Sequential([backbone, head])
    ours.compile("adam", head.masked_loss())
    peer = keras.Sequential(
        [backbone, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(20)]
    )
    peer.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True))

    def step(model: keras.Model) -> float:
        return timed(lambda: model.train_on_batch(images, labels))[1]

    with_terms, dense = 1000 * np.median([(step(ours), step(peer)) for _ in range(25)], axis=0)
    yield {"all terms, ms": with_terms, "Dense head, ms": dense, "ratio": with_terms / dense}


def main(parts: tuple[str, ...] = ()) -> None:
    for part in (accuracy, step_time):
        if not parts or part.__name__ in parts:
            print_table(part())


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
