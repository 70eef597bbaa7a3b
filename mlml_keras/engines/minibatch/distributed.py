"""The devices and machines that training runs on, and how its workers exchange arrays."""

import io
import json
import logging
import os
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from data_pipelines.errors import InputError
from mlml_keras.devices import on_gpu
from mlml_keras.engines.minibatch.config import DistributionConfig

logger = logging.getLogger(__name__)

# A process can join a cluster once, and only before it has run any TensorFlow operation.
_cluster: tf.distribute.MultiWorkerMirroredStrategy | None = None


def distribution_strategy(config: DistributionConfig) -> tf.distribute.Strategy:
    """The strategy that the config, `TF_CONFIG` or the number of GPUs calls for.

    Call it before anything else uses TensorFlow. With several workers, it waits for them all.
    """
    gpus = tf.config.list_physical_devices("GPU")
    with suppress(RuntimeError):  # The GPUs are in use already, set up as the caller chose.
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    if config.strategy == "multi_worker" or (config.strategy == "auto" and _listed_workers() > 1):
        return _cluster or _join_cluster()
    devices = tf.config.list_logical_devices("GPU" if on_gpu() else "CPU")
    if config.strategy == "mirrored" or (config.strategy == "auto" and len(devices) > 1):
        return _mirrored(*(device.name for device in devices))
    return tf.distribute.get_strategy()


def training_policy(config: DistributionConfig) -> str:
    """The dtype policy to train a backbone in. bfloat16 needs no loss scaling, as float16 would."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    oldest = min((gpu.get("compute_capability", (0, 0)) for gpu in details), default=(0, 0))
    return "mixed_bfloat16" if config.mixed_precision and oldest >= (8, 0) else "float32"


def worker_place() -> tuple[int, int]:
    """This process's number, which is 0 for the chief, and the number of workers."""
    if _cluster is None:
        return 0, 1
    resolver = _cluster.cluster_resolver
    jobs = resolver.cluster_spec().as_dict()
    chiefs = len(jobs.get("chief", ()))
    number = 0 if resolver.task_type == "chief" else chiefs + resolver.task_id
    return number, chiefs + len(jobs.get("worker", ()))


def is_chief() -> bool:
    """Whether this process is the one that writes results."""
    return worker_place()[0] == 0


def from_each_worker(array: np.ndarray) -> list[np.ndarray]:
    """Every worker's `array`, the chief's first. All workers must call this together."""
    if _cluster is None:
        return [array]
    encoded = io.BytesIO()
    np.save(encoded, array)
    encoded.write(bytes(-encoded.tell() % 8))
    words = np.frombuffer(encoded.getbuffer(), np.int64)  # Collectives do not take bytes.
    ends = np.cumsum(_gathered([len(words)]))
    parts = np.split(_gathered(words).numpy(), ends[:-1])
    return [np.load(io.BytesIO(part.tobytes())) for part in parts]


def from_chief(array: Any) -> np.ndarray:
    """The chief's `array`, so that workers agree even where their processors round differently."""
    return from_each_worker(np.asarray(array if is_chief() else ()))[0]


@tf.function(input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False)
def _gathered(words: tf.Tensor) -> tf.Tensor:
    """Every worker's `words`, end to end. Only a worker's first device speaks for it."""
    assert _cluster is not None
    devices = len(_cluster.extended.worker_devices)
    by_replica = _cluster.experimental_distribute_values_from_function(
        lambda replica: words[:0] if replica.replica_id_in_sync_group % devices else words
    )
    return _cluster.gather(by_replica, axis=0)


@cache
def _mirrored(*devices: str) -> tf.distribute.Strategy:
    """One for the process: a second would reuse the first's collective keys, and fail."""
    return tf.distribute.MirroredStrategy(list(devices))


def _listed_workers() -> int:
    try:
        jobs = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        return len(jobs.get("chief", ())) + len(jobs.get("worker", ()))
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(
            f"TF_CONFIG must be a JSON object with `cluster` and `task`: {error}."
        ) from error


def _join_cluster() -> tf.distribute.Strategy:
    global _cluster
    if not (workers := _listed_workers()):
        raise InputError("`distribution.strategy: multi_worker` needs the workers in TF_CONFIG.")
    logger.info("Waiting for all %d workers.", workers)
    try:
        _cluster = tf.distribute.MultiWorkerMirroredStrategy()
    except ValueError as error:
        raise InputError(f"TF_CONFIG does not describe this worker's cluster: {error}") from error
    except RuntimeError as error:
        raise InputError(
            f"Cannot join the other workers: {error}. If this process builds a model before it "
            "trains, call `distribution_strategy` first."
        ) from error
    return _cluster
