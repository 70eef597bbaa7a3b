"""An experiment's data: read, turned into features, and filtered as the MLML paper does."""

from typing import NamedTuple

import numpy as np

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.datasets.merging import concatenate
from data_pipelines.datasets.subsets import with_unlisted_negative
from data_pipelines.errors import InputError
from data_pipelines.labels.convention import YES_FROM, as_labels
from data_pipelines.matrices import dense
from data_pipelines.readers import read
from mlml_keras.backbones.extraction import feature_blocks
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.frozen import frozen_backbone
from mlml_keras.experiments.config import DataConfig
from mlml_keras.layers.positions import split_positions
from mlml_keras.training.faces import face_features


class Dataset(NamedTuple):
    """All rows, training and test. `groups` are numbers; an example with none is its own."""

    features: np.ndarray
    labels: np.ndarray
    tags: tuple[str, ...]
    groups: np.ndarray
    is_test: np.ndarray


def load_dataset(config: DataConfig) -> Dataset:
    try:
        parts = [read(files, config.read) for files in (config.train, config.test) if files]
    except InputError as error:
        raise InputError(f"{error} Where to get this data: {config.source}") from error
    data = concatenate([_with_unlisted_as_no(part) for part in parts])
    is_test = np.arange(len(data)) >= len(parts[0])
    groups = np.arange(len(data))
    if data.groups is not None and all(data.groups):
        groups = np.unique(data.groups, return_inverse=True)[1]
    whole = Dataset(_features(data, config), as_labels(data.labels), data.tags, groups, is_test)
    return _filtered(whole, config)


def _with_unlisted_as_no(data: LabelledData) -> LabelledData:
    return with_unlisted_negative(data) if data.listed_only else data


def _features(data: LabelledData, config: DataConfig) -> np.ndarray:
    """One row an example; NaN for an image that cannot be read."""
    if data.features is not None:
        return dense(data.features)
    if data.faces:
        return face_features(data, config.faces)
    backbone = frozen_backbone(**config.backbone.model_dump())
    blocks = feature_blocks(Extractor(backbone), data, cached=True)
    return np.vstack([split_positions(block.features.rows)[0] for block in blocks])


def _filtered(data: Dataset, config: DataConfig) -> Dataset:
    positive = data.labels >= YES_FROM
    tags = np.flatnonzero(positive.sum(axis=0) >= config.fewest_examples_a_tag)
    rows = positive[:, tags].sum(axis=1) >= config.fewest_tags_an_example
    rows &= np.isfinite(data.features).all(axis=1)
    if len(tags) < 2 or len(set(data.is_test[rows])) < len(set(data.is_test)):
        raise InputError(
            f"The filters leave {len(tags)} tags and {rows.sum()} examples. "
            "Lower `fewest_examples_a_tag` or `fewest_tags_an_example`."
        )
    return Dataset(
        data.features[rows],
        data.labels[rows][:, tags],
        tuple(data.tags[tag] for tag in tags),
        data.groups[rows],
        data.is_test[rows],
    )
