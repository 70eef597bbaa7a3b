"""Checks and times the device that Keras finds. It fails if a check does.

`KERAS_BACKEND=jax python -m benchmarks.devices` needs no TensorFlow, and leaves out the checks of
photo taggers.
"""

from collections.abc import Iterator
from functools import partial

import keras
import numpy as np
from keras import ops
from scipy import sparse
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

import mlml_keras as mlml
from benchmarks.harness import print_table, timed
from mlml_keras.devices import device_summary, exact_float32
from mlml_keras.engines.full_batch.engine import FullBatchEngine
from mlml_keras.engines.interface import Problem
from mlml_keras.objective.definition import Objective
from mlml_keras.objective.logistic import TEMPERATURE, softened_targets

BATCH, FEATURES, TAGS, STEPS = 256, 384, 100, 100
COCO_STUFF = (1539, 37, 768), 170
# Of the largest value. In training, GPUs multiply float32 matrices with 10-bit mantissas.
IN_TRAINING, EXACT = 1e-2, 1e-4

type Check = tuple[str, float, float]


def main() -> None:
    print(f"{keras.backend.backend()} on {', '.join(keras.distribution.list_devices())}")
    checks = list(_checks())
    if keras.backend.backend() == "tensorflow":
        from benchmarks.device_photos import photo_checks

        print(device_summary())
        checks += photo_checks()
    print_table(
        {"Check": name, "Error": f"{error:.1e}", "Limit": f"{limit:.0e}"}
        for name, error, limit in checks
    )
    print_table(_step_times())
    print_table(_engine_times())
    if failed := [name for name, error, limit in checks if not error < limit]:
        raise SystemExit(f"Failed: {'; '.join(failed)}.")


def _problem(rows: int, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    features = rng.standard_normal((rows, *shape), np.float32)
    scores = features.reshape(rows, -1, shape[-1])[:, 0] @ rng.standard_normal((shape[-1], TAGS))
    return features, mlml.hide_labels(scores > scores.std(), known_share=0.5, seed=0)


def _checks() -> Iterator[Check]:
    def error(found: object, expected: np.ndarray) -> float:
        return float(np.abs(ops.convert_to_numpy(found) - expected).max() / np.abs(expected).max())

    patches, labels = _problem(BATCH, (36, FEATURES))
    head = _trained_head(patches, labels)
    bias, kernel, patch_kernel = (np.float64(w.numpy()) for w in (head.bias, *head.kernels))
    pooled = logsumexp(head.sharpness * patches @ patch_kernel, axis=1, b=1 / 36) / head.sharpness
    logits = patches.mean(axis=1) @ kernel + pooled + bias
    with exact_float32():
        exact = head(patches)
    yield "Head's logits as predicted, against NumPy", error(exact, logits), EXACT
    loss = np.nanmean(np.logaddexp(0, logits) - labels * logits)
    found = head.masked_loss()(labels, head(patches))
    yield "Masked loss, against NumPy", error(found, loss), IN_TRAINING
    with keras.device("cpu"):
        on_cpu = _trained_head(patches, labels).patch_kernel.numpy()
    yield "Weights after 3 steps, against the CPU's", error(patch_kernel, on_cpu), IN_TRAINING

    features, labels = _problem(2000, (32,))
    solved = _solved(features, labels[:, 0])
    yield "Solver's logits, against scikit-learn", error(*solved), IN_TRAINING


def _trained_head(features: np.ndarray, labels: np.ndarray) -> mlml.MLMLHead:
    head = mlml.MLMLHead(TAGS, group_lasso=1e-4)
    head.adapt(labels)
    model = keras.Sequential([keras.Input(features.shape[1:]), head])
    model.compile(keras.optimizers.SGD(10.0), head.masked_loss())
    model.fit(features, labels, batch_size=BATCH, epochs=3, shuffle=False, verbose=0)
    return head


def _solved(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One tag's logits from the solver, and from scikit-learn with the same ridge."""
    known, objective = ~np.isnan(labels), Objective(loss="softened", ridge=1e-3, unknown_weight=0)
    problem = Problem(objective, labels[:, None], sparse.csr_array((1, 1)), known[:, None])
    # Pooling one patch is linear, so the two kernels act as one with half the ridge.
    engine = FullBatchEngine(features[:, None])
    weights = np.zeros((1 + 2 * features.shape[1], 1, 1))
    for _ in range(3):
        weights = engine.solve(problem, weights, tolerance=1e-8).weights
    penalty = objective.ridge * problem.total_weight * TEMPERATURE
    yes = softened_targets(labels[known])  # A soft target is its row twice, positive and negative.
    peer = LogisticRegression(C=1 / penalty, tol=1e-8).fit(
        np.tile(features[known], (2, 1)), np.repeat([1, 0], len(yes)), np.ravel([yes, 1 - yes])
    )
    logits = engine.logits(weights, np.arange(len(features))).ravel()
    return logits, TEMPERATURE * peer.decision_function(features)


def _engine_times() -> Iterator[dict[str, object]]:
    """The full-batch engine's last fit, at the size of coco_stuff's head."""
    (shape, tags), rng = COCO_STUFF, np.random.default_rng(0)
    features = rng.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
    labels = np.float32(features[:, 1:, :tags].max(axis=1) > 0.1)
    objective, everything = Objective(ridge=1e-4), np.ones((len(labels), 1), bool)
    problem = Problem(objective, labels, sparse.csr_array((tags, tags)), everything)
    start = np.zeros((1 + 2 * shape[-1], 1, tags), np.float32)
    for device in dict.fromkeys([keras.distribution.list_devices()[0], "cpu:0"]):
        with keras.device(device):
            solve = partial(FullBatchEngine(features).solve, problem, start)
            yield {"Full-batch engine on": device, "s": min(timed(solve)[1] for _ in range(2))}


def _step_times() -> Iterator[dict[str, object]]:
    features, labels = _problem(STEPS * BATCH, (FEATURES,))
    no_terms = mlml.MLMLHead(TAGS, example_smoothness=0, class_smoothness=0, ridge=0)
    heads = {
        "Dense": keras.layers.Dense(TAGS),
        "MLMLHead, no terms": no_terms,
        "MLMLHead, default terms": mlml.MLMLHead(TAGS),
    }
    for name, head in heads.items():
        if isinstance(head, mlml.MLMLHead):
            head.adapt(labels)
        yield {"Head": name, "ms a step": 1000 * _seconds_a_step(head, features, labels)}


def _seconds_a_step(head: keras.Layer, features: np.ndarray, labels: np.ndarray) -> float:
    model = keras.Sequential([keras.Input((FEATURES,)), head])
    model.compile("adam", mlml.MaskedLogisticLoss())
    epochs = (timed(lambda: model.fit(features, labels, BATCH, verbose=0)) for _ in range(3))
    return min(seconds for _, seconds in epochs) / STEPS


if __name__ == "__main__":
    main()
