"""Training a recogniser of facial action units from photos."""

import logging
from dataclasses import replace

import keras
import numpy as np

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.errors import InputError
from data_pipelines.labels.convention import as_labels
from mlml_keras.backbones.extraction import feature_blocks
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.faces.action_units import upper_face_share
from mlml_keras.faces.backbone import FaceGraph, deep_face_graph, paper_face_graph
from mlml_keras.faces.config import FaceConfig
from mlml_keras.faces.expression_filter import fit_expression_filter, trust_in_subjects
from mlml_keras.faces.projection import FaceProjection
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.models.tagger import Tagger
from mlml_keras.objective.definition import Prior
from mlml_keras.selection.calibration import calibrate, dense_histogram
from mlml_keras.selection.expected_map import expected_map
from mlml_keras.selection.folds import KnownLabelKFold
from mlml_keras.training.assembly import build_tagger
from mlml_keras.training.config import Config
from mlml_keras.training.head import HeadTraining

logger = logging.getLogger(__name__)

_MOST_FACES_FOR_THE_FILTER = 4096
# A filter fitted on so few people all but erases who they are, which it cannot do for a stranger.
# Their model is calibrated on folds that the filter has not seen either.
_FEW_PEOPLE, _FEW_PEOPLE_FOLDS = 40, 3


def train_faces(data: LabelledData, config: Config) -> Tagger:
    """Train and calibrate a face model. Photos that show no face are reported and left out."""
    graph = face_graph(config.faces or FaceConfig())
    return fit_faces(graph, _extract(graph, data), data, config)


def face_features(data: LabelledData, config: FaceConfig) -> np.ndarray:
    """One row of features a photo. One that is unreadable or shows no face is reported, and NaN."""
    return _extract(face_graph(config), data)


def face_graph(config: FaceConfig) -> FaceGraph:
    """The graph that computes `face_features`."""
    if config.features == "paper":
        return paper_face_graph(subtract_neutral=config.subtract_neutral)
    return deep_face_graph(config.backbone, subtract_neutral=config.subtract_neutral)


def fit_faces(graph: FaceGraph, features: np.ndarray, data: LabelledData, config: Config) -> Tagger:
    """`train_faces`, given the `face_features` of `data`, so that many fits can share them."""
    found, photos = np.flatnonzero(~np.isnan(features[:, 0])), len(data)
    data, features = data.take(found), features[found]
    labels, subjects = as_labels(data.labels), found if data.groups is None else data.groups
    if len(set(subjects[~np.isnan(labels).all(axis=1)])) < 2:
        raise InputError(
            "Training needs labelled faces of at least two people, to validate on. "
            f"A face was found in {len(found)} of {photos} photos."
        )

    data = replace(data, labels=labels, groups=subjects)
    head, filters, logits = _fit(graph, features, data, np.arange(len(data)), config)
    if _FEW_PEOPLE_FOLDS <= len(set(subjects)) < _FEW_PEOPLE:
        head = _calibrated_on_strangers(head, logits.mean(axis=0), graph, features, data, config)

    outputs = [
        projection(keras.ops.concatenate(region.blocks, axis=1))
        for region, projection in zip(graph.regions, filters, strict=True)
    ]
    backbone = keras.Model(graph.inputs, keras.ops.concatenate(outputs, axis=1), name="backbone")
    tagger = build_tagger(head, Extractor(backbone), data)
    tagger.record["faces_found"] = len(found)
    return tagger


def _fit(
    graph: FaceGraph, features: np.ndarray, data: LabelledData, rows: np.ndarray, config: Config
) -> tuple[FittedHead, list[FaceProjection], np.ndarray]:
    """The head and each region's expression filter, from `rows`; and the logits of all rows."""
    assert data.groups is not None
    sample = np.random.default_rng(config.seed).permutation(rows)[:_MOST_FACES_FOR_THE_FILTER]
    subjects = data.groups[sample]
    trust, filters, regions = trust_in_subjects(subjects, data.labels[sample]), [], []
    for region, columns in zip(graph.regions, graph.split(features), strict=True):
        mean, matrix = fit_expression_filter(
            region.split(columns[sample]), region.shares, subjects, trust
        )
        filters.append(projection := FaceProjection(matrix.shape[1]))
        projection.build(columns.shape)
        projection.set_weights([mean, matrix])
        regions.append(np.asarray(projection(columns)))

    prior, filtered = None, np.hstack(regions)
    if len(regions) == 2:  # A weight in the other half of the face costs more.
        upper = np.array([upper_face_share(tag) for tag in data.tags], np.float32)
        shares = np.repeat([upper, 1 - upper], [region.shape[1] for region in regions], axis=0)
        prior = Prior(np.zeros_like(shares), 0.5 / shares)
    training_data = data.take(rows)
    head = HeadTraining(filtered[rows], training_data, config).fit(training_data, prior)
    return head, filters, filtered @ head.weights[1:] + head.weights[0]


def _calibrated_on_strangers(
    head: FittedHead,
    mean_logits: np.ndarray,
    graph: FaceGraph,
    features: np.ndarray,
    data: LabelledData,
    config: Config,
) -> FittedHead:
    labels, taught = np.asarray(data.labels), head.counts.yes > 0
    logits = np.full_like(labels, np.nan)
    for rows, held in KnownLabelKFold(_FEW_PEOPLE_FOLDS, config.seed).split(
        labels, labels, data.groups
    ):
        if (labels[rows] > 0).any():
            # A fold's own bias would leak: it is lowest where the fold holds the most positives.
            fold_logits = _fit(graph, features, data, rows, config)[2]
            logits[held] = (fold_logits - fold_logits.mean(axis=0) + mean_logits)[held]
    head = replace(head, held_out_logits=logits)
    logits, labels = logits[:, taught], labels[:, taught]
    calibration, sampling = calibrate(*dense_histogram(logits, labels))
    cells = np.nonzero(~np.isnan(logits))
    people = np.unique(np.asarray(data.groups), return_inverse=True)[1][cells[0]]
    untaught = int(np.sum(~taught))
    score = expected_map(people, cells[1], labels[cells], logits[cells], sampling, untaught)
    return replace(head.recalibrated(taught, calibration), record=head.record | score)


def _extract(graph: FaceGraph, data: LabelledData) -> np.ndarray:
    extractor = Extractor(graph.extractor())
    features = np.empty((len(data), *extractor.feature_shape), np.float32)
    done = 0
    for block, problems in feature_blocks(extractor, data, cached=True):
        for problem in problems.values():
            logger.warning("%s It is left out.", problem)
        features[done : done + len(block)] = block.rows
        done += len(block)
    return features
