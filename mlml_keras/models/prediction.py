"""A tagger's scores for whatever the user holds: paths, arrays or labelled data."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from data_pipelines.datasets.feature_numbering import aligned_features
from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.datasets.subsets import for_scoring, with_tags
from data_pipelines.errors import InputError
from data_pipelines.images.in_memory import decoded_images
from data_pipelines.labels.convention import as_labels
from data_pipelines.readers import Data, as_data, as_inputs
from data_pipelines.readers.options import DEFAULT_OPTIONS, ReadOptions
from mlml_keras import backbones
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.devices import exact_float32
from mlml_keras.layers.mlml_head import MLMLHead

logger = logging.getLogger(__name__)


class Scorer(Protocol):
    """The parts of a `Tagger` that give logits."""

    head: MLMLHead

    @property
    def tags(self) -> tuple[str, ...]: ...

    @property
    def record(self) -> dict[str, Any]: ...

    @property
    def extractor(self) -> Extractor: ...


def logit_blocks(tagger: Scorer, inputs: Any) -> Iterator[np.ndarray]:
    """The logits of consecutive examples. One that cannot be read is reported, and gets NaN."""
    extractor = tagger.extractor
    data = _lined_up(as_inputs(inputs, takes_features=extractor.input_kind == "features"), tagger)
    if extractor.input_kind == "images" and (pixels := decoded_images(data.images)):
        blocks = backbones.extraction.pixel_blocks(extractor, pixels)
    else:
        blocks = backbones.extraction.feature_blocks(extractor, data, cached=True)
    for features, problems in blocks:
        for problem in problems.values():
            logger.warning("%s It gets no scores.", problem)
        with exact_float32():
            logits = tagger.head(features.rows)
        yield features.highest(logits)


def all_logits(tagger: Scorer, inputs: Any) -> np.ndarray:
    """`logit_blocks` as one `(examples, tags)` array."""
    none = np.empty((0, len(tagger.tags)), np.float32)
    return np.concatenate([none, *logit_blocks(tagger, inputs)])


def data_for(
    tagger: Scorer, data: Data, options: ReadOptions = DEFAULT_OPTIONS, *, needs_labels: bool = True
) -> LabelledData:
    """`data`, read with what the tagger knows: its tags' names, and its features' numbering."""
    return _lined_up(as_data(data, options, tags=tagger.tags, needs_labels=needs_labels), tagger)


def scored_rows(tagger: Scorer, data: Data) -> LabelledData:
    """The rows of `data` that are for scoring, with the tagger's tags."""
    data = for_scoring(data_for(tagger, data))
    # First, as the wrong data also has the wrong tags.
    backbones.extraction.check_inputs(tagger.extractor, data)
    return with_tags(data, tagger.tags)


def logits_and_labels(tagger: Scorer, data: Data) -> tuple[np.ndarray, np.ndarray]:
    """Both `(examples, tags)`, for the rows of `data` that are for scoring."""
    if isinstance(data, tuple) and isinstance(data[-1], np.ndarray) and data[-1].ndim == 2:
        logits, labels = all_logits(tagger, data[0]), as_labels(data[1])
        if labels.shape != logits.shape:
            raise InputError(f"The labels must have shape {logits.shape}; got {labels.shape}.")
    else:
        data = scored_rows(tagger, data)
        logits, labels = all_logits(tagger, data), as_labels(data.labels)
    if np.isnan(labels + logits).all():
        raise InputError("No readable example has a known label.")
    return logits, labels


def _lined_up(data: LabelledData, tagger: Scorer) -> LabelledData:
    if data.numbering is None or tagger.extractor.input_kind != "features":
        return data
    first_index, width = tagger.record.get("first_index"), tagger.extractor.input.shape[-1]
    features, numbering = aligned_features(
        data.features, data.numbering, first_index=first_index, width=width
    )
    return replace(data, features=features, numbering=numbering)
