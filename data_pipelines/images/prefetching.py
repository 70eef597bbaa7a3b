"""Preparing and batching a Python stream of examples in threads, ahead of their use.

`tf.data` would optimise the decoder's graph anew for each stream, which takes about a second, where
one photo takes 15 ms here. Its `ignore_errors` would also hide the errors of the stream itself.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf


def prepared_batches(
    numbered: Iterator[tuple[int, Any]], prepare: Callable[[Any], Any], batch_size: int
) -> Iterator[tuple[np.ndarray, Any]]:
    """Batches of what `prepare` makes of each example, less the examples that its ops refuse.

    It makes one or more views. Each row of a batch comes with the number of its example.
    """

    def attempt(example: Any) -> Any:
        with tf.device("CPU"), suppress(tf.errors.OpError):
            return prepare(example)

    def next_batch() -> dict[int, Any]:
        examples = dict(islice(numbered, batch_size))
        return dict(zip(examples, preparers.map(attempt, examples.values()), strict=True))

    # No more threads than cores: at first, each one optimises the decoder's graph for itself.
    with ThreadPoolExecutor(os.process_cpu_count()) as preparers, ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(next_batch)
        while batch := ahead.result():
            ahead = reader.submit(next_batch)
            if good := {number: ready for number, ready in batch.items() if ready is not None}:
                counts = [len(tf.nest.flatten(views)[0]) for views in good.values()]
                rows = tf.nest.map_structure(lambda *x: np.concatenate(x), *good.values())
                yield np.repeat(list(good), counts), rows
