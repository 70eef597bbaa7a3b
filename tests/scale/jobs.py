"""Small training jobs, to run in this process or in processes of their own.

`python -m tests.scale.jobs FOLDER NAME...` prints each step that it takes, and leaves each job's
result in FOLDER.
"""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import keras
import tensorflow as tf

import mlml_keras as mlml
from benchmarks.planted import PlantedRule
from mlml_keras.engines.minibatch import engine
from mlml_keras.engines.minibatch.distributed import distribution_strategy, is_chief
from mlml_keras.engines.minibatch.fitting import ObjectiveModel
from mlml_keras.training import head
from tests.support.photos import SIZE, write_photos

INTERVAL = 7
PLAIN_HEAD = {"tune": False, "self_training_rounds": 0}
RULE = PlantedRule(features=12, tags=120, rank=3)
# At full strength, a head tells the colours apart even through `weak_backbone`.
write_pale_photos = partial(write_photos, strength=0.4)


def weak_backbone():
    """Its three channels tell four pale colours apart poorly until they are trained to."""
    layers = keras.layers
    first, second = (keras.initializers.RandomNormal(stddev=0.3, seed=seed) for seed in (0, 1))
    return keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 3)),
            layers.Rescaling(1 / 128, -1),
            layers.Conv2D(12, 4, 4, activation="relu", kernel_initializer=first),
            layers.Conv2D(3, 1, activation="tanh", kernel_initializer=second),
        ]
    )


def write_table(folder):
    """Photos, one of which is broken."""
    table = write_pale_photos(folder / "photos", 200)
    table.index[5].write_bytes(b"not a photo")
    table.to_csv(folder / "photos.csv")


def config(**sections):
    distribution = {"checkpoint_steps": INTERVAL, "strategy": os.environ.get("STRATEGY", "auto")}
    return mlml.Config(distribution=distribution, **sections)


def streamed(folder, example_smoothness=0.0):
    """Two trials and the last fit on all rows, of 100 steps each."""
    terms = {"ridge": 0.003, "example_smoothness": example_smoothness}
    settings = config(head=PLAIN_HEAD | {"low_rank": 0.001}, streamed=terms, unknown_weight=0)
    with (
        mock.patch.object(head, "MOST_FLOATS_IN_MEMORY", 0),
        mock.patch.object(engine, "_STEPS_A_SOLVE", 0),
    ):
        return mlml.train(RULE.draw(3000, 0.04, seed=1), settings)


def smoothed(folder):
    return streamed(folder, example_smoothness=0.2)


def end_to_end(folder):
    settings = {"epochs": 3, "learning_rate": 0.02, "example_smoothness": 0}
    settings = config(head=PLAIN_HEAD, end_to_end=settings)
    return mlml.train(folder / "photos.csv", settings, backbone=weak_backbone())


def after_each_step(action):
    """A context in which `action` follows each step of training, and its checkpoint."""
    take_steps = ObjectiveModel.take_steps

    def watched(model, batches, steps, callback):
        def after_step(step, logs):
            callback.on_train_batch_end(step, logs)
            action()

        watcher = keras.callbacks.LambdaCallback(on_train_batch_end=after_step)
        take_steps(model, batches, steps, watcher)

    return mock.patch.object(ObjectiveModel, "take_steps", watched)


def start(folder, names, *, cache, **environment):
    environment = {"MLML_CACHE_DIR": str(folder / cache), "NO_GCE_CHECK": "true", **environment}
    return subprocess.Popen(
        [sys.executable, "-m", "tests.scale.jobs", folder, *names],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        text=True,
    )


def steps_of(process):
    """Wait for success. Returns how many steps each job took."""
    lines = process.communicate(timeout=900)[0].split()
    assert process.returncode == 0
    return {name: lines.count(name) for name in lines}


def kill_after(process, steps):
    """Returns how many steps it had taken by the time that it died."""
    for _ in range(steps):
        assert process.stdout.readline()
    process.send_signal(signal.SIGKILL)
    with process:
        return steps + len(process.stdout.readlines())


def main(folder, *names):
    if os.environ.get("STRATEGY") == "mirrored":
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
    replicas = distribution_strategy(config().distribution).num_replicas_in_sync
    for name in names:
        with after_each_step(partial(print, name, flush=True)):
            tagger = globals()[name](Path(folder))
        tagger.record["replicas"] = replicas
        if is_chief():
            tagger.save(Path(folder, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
