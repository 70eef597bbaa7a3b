"""The backbone's features for training, less the rows whose images cannot be read."""

import logging
import math
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from data_pipelines.cache import writable_folder
from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.errors import InputError
from data_pipelines.views import Views
from mlml_keras.backbones.extraction import Block, feature_blocks
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.engines.minibatch.distributed import from_each_worker, worker_place

logger = logging.getLogger(__name__)

# More than this points to a wrong folder or a failed copy, not to a few bad files.
MOST_UNREADABLE_SHARE, MOST_FACELESS_SHARE = 0.05, 0.9
MOST_FLOATS_IN_MEMORY = 2**29


def training_features(extractor: Extractor, data: LabelledData) -> tuple[Views, LabelledData]:
    """The features of the readable rows, as `stacked` keeps them, and those rows.

    Each skipped image is named.
    """
    readable: list[bool] = []
    counts: list[int] = []
    problems: list[InputError] = []
    # Photos in which no face can be found are common, and no sign of a mistake.
    share = MOST_FACELESS_SHARE if extractor.input_kind == "faces" else MOST_UNREADABLE_SHARE

    def readable_features() -> Iterator[np.ndarray]:
        for block in shared_blocks(extractor, data, cached=True):
            problems.extend(block.problems.values())
            if len(problems) > share * len(data):
                raise InputError(
                    f"Over {share:.0%} of the {len(data)} images cannot be read. "
                    f"{' '.join(map(str, problems[:3]))} If they are in another folder, give "
                    "--images."
                )
            good = [row not in block.problems for row in range(len(block.features))]
            readable.extend(good)
            views = block.features[np.array(good)] if block.problems else block.features
            counts.extend(views.counts)
            yield views.rows

    rows = stacked(readable_features(), extractor.feature_shape)
    for problem in problems:
        logger.warning("%s It is skipped.", problem)
    return Views(rows, np.array(counts, int)), data.take(np.array(readable, bool))


def shared_blocks(extractor: Extractor, data: LabelledData, *, cached: bool) -> Iterator[Block]:
    """`feature_blocks`, with the rows dealt out to the workers, who pool their results."""
    worker, workers = worker_place()
    if workers == 1:
        yield from feature_blocks(extractor, data, cached=cached)
        return
    share = data.take(np.arange(worker, len(data), workers))
    blocks = feature_blocks(extractor, share, cached=cached)
    done = 0
    while done < len(data):
        own = next(blocks, Block(Views.of(np.empty((0, *extractor.feature_shape), np.float32)), {}))
        parts, counts = map(from_each_worker, (own.features.rows, own.features.counts))
        turns = np.concatenate([np.arange(len(part)) for part in counts])
        features = Views(np.concatenate(parts), np.concatenate(counts))[turns.argsort(stable=True)]
        rows = from_each_worker(worker + workers * np.array(list(own.problems), int))
        messages = from_each_worker(np.array(list(map(str, own.problems.values())), str))
        errors = map(InputError, np.concatenate(messages).tolist())
        yield Block(features, dict(zip(np.concatenate(rows).tolist(), errors, strict=True)))
        done += len(features)


def stacked(
    blocks: Iterable[np.ndarray], shape: tuple[int, ...], dtype: Any = np.float32
) -> np.ndarray:
    """Blocks end to end: in memory, or if large, in a file that goes when they do."""
    rows, most = chain.from_iterable(blocks), MOST_FLOATS_IN_MEMORY // math.prod(shape)
    first = np.fromiter(islice(rows, most + 1), (dtype, shape))
    if len(first) <= most:
        return first
    with tempfile.TemporaryFile(dir=writable_folder()) as file:  # The system's may be in memory.
        file.write(first.data)
        del first
        file.writelines(row.tobytes() for row in rows)
        file.flush()
        return np.memmap(file, dtype, mode="r").reshape(-1, *shape)
