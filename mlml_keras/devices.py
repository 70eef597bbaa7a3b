"""The hardware that a run finds, and its limits of precision and memory."""

import logging
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import keras
import lazy_loader

from data_pipelines.errors import InputError

tf = lazy_loader.load("tensorflow")
logger = logging.getLogger(__name__)

_NVIDIA_DEVICES = Path("/dev/nvidiactl"), Path("/dev/dxg")  # The second is WSL's.


def on_gpu() -> bool:
    if keras.backend.backend() == "tensorflow":
        return bool(tf.config.list_logical_devices("GPU"))
    return not keras.distribution.list_devices()[0].startswith("cpu")


@cache
def cpu_has(instructions: str) -> bool:
    features = Path("/proc/cpuinfo")
    return features.exists() and instructions in features.read_text()


@cache
def device_summary() -> str:
    """Which device TensorFlow uses, and why not the GPU if the machine has one."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return f"Running on {', '.join(gpu.get('device_name', 'a GPU') for gpu in details)}."
    summary = f"Running on the CPU, with {os.process_cpu_count()} cores."
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not any(device.exists() for device in _NVIDIA_DEVICES):
        return summary
    advice = 'The `gpu` extra installs CUDA: pip install ".[gpu]".'
    return f"{summary} A GPU is present, but TensorFlow cannot use it. {_cuda_fault()} {advice}"


def _cuda_fault() -> str:
    """TensorFlow gives its reason once, in a log of its import, so a new process is asked."""
    verbose = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    program = "import tensorflow as tf; tf.config.list_physical_devices('GPU')"
    log = subprocess.run(
        [sys.executable, "-P", "-c", program],
        env=os.environ | verbose,
        capture_output=True,
        text=True,
    ).stderr
    pattern = (
        r"Could not load dynamic library '[^']+'|failed call to cuInit.*|Could not find cuda.*"
    )
    return "; ".join(list(dict.fromkeys(re.findall(pattern, log)))[:4]).rstrip(".") + "."


@contextmanager
def exact_float32() -> Iterator[None]:
    """Multiply float32 in full. From Ampere on, GPUs keep only 10 bits of it by default."""
    if keras.backend.backend() == "jax":
        import jax

        with jax.default_matmul_precision("highest"):
            yield
        return
    was_rounding = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        if was_rounding:  # Else it was off by choice, or is for another thread.
            tf.config.experimental.enable_tensor_float_32_execution(True)


def within_memory[Result](work: Callable[[int], Result], batch_size: int) -> Result:
    """`work(batch_size)`, with the size halved for as long as the device runs out of memory."""
    while True:
        try:
            return work(batch_size)
        except tf.errors.ResourceExhaustedError:
            if batch_size == 1:
                raise InputError(
                    "The device has too little memory for even one image. Use a smaller backbone "
                    "or image size, or hide the GPU with CUDA_VISIBLE_DEVICES=-1."
                ) from None
        batch_size //= 2
        logger.warning("The device ran out of memory. Going on with batches of %d.", batch_size)


def scaled_batch(usual: int, image_size: tuple[int, ...]) -> int:
    """A batch that is `usual` up to 224 pixels, and holds no more pixels above that."""
    return min(max(usual * 224**2 // (image_size[0] * image_size[1]), 1), usual)
