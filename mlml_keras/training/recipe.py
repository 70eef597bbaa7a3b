"""`train` and `finetune`: from labelled data to a calibrated `Tagger`."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pydantic

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.datasets.subsets import for_training, with_tags
from data_pipelines.errors import InputError
from data_pipelines.labels.convention import count_labels
from data_pipelines.labels.tag_names import distinct_tags, tag_columns
from data_pipelines.matrices import Matrix, dense
from data_pipelines.readers import Data, as_data
from data_pipelines.readers.options import split_names
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.pretrained import origins
from mlml_keras.devices import device_summary
from mlml_keras.engines.minibatch.config import StreamedConfig
from mlml_keras.engines.minibatch.distributed import distribution_strategy
from mlml_keras.engines.minibatch.engine import sampled_rows
from mlml_keras.estimators.classifier import MLMLClassifier
from mlml_keras.estimators.ranker import MaxMarginRanker
from mlml_keras.features.feature_function import TransformedRows, are_sparse_counts, fit_scaling
from mlml_keras.layers.feature_map import FeatureMap
from mlml_keras.models.prediction import data_for
from mlml_keras.models.tagger import Tagger
from mlml_keras.settings import validate
from mlml_keras.training.assembly import build_tagger, record_validation
from mlml_keras.training.backbone_choice import backbone_names, choose_backbone
from mlml_keras.training.checks import check_labels, goes_by_name, refuse_settings, warn_of_tags
from mlml_keras.training.config import Config, load_config
from mlml_keras.training.end_to_end.stage import train_end_to_end
from mlml_keras.training.faces import train_faces
from mlml_keras.training.head import HeadTraining, streams
from mlml_keras.training.head_fit import HeadFitter
from mlml_keras.training.readable_rows import training_features
from mlml_keras.training.summary import summary_lines

logger = logging.getLogger(__name__)


def train(
    data: Data | None = None,
    config: Config | str | Path | None = None,
    *,
    tags: Sequence[str] = (),
    backbone: keras.Model | None = None,
    previous_model: str | Path | None = None,
) -> Tagger:
    """Train a tagger on images, faces or features, choosing its settings on held-out labels.

    Args:
        data: labelled data, or its path or paths. By default, the config's `data`.
        config: settings, or the path of their YAML file. By default, the default preset.
        tags: more tags, beside those of `data` and the config. Their names can stand in for labels.
        backbone: your own model from RGB in 0-255 to features, in place of the config's.
        previous_model: the directory of an earlier run. If that chose a backbone for the same tags
            and preset, this run takes it without choosing again.
    """
    data, config = prepare_data(data, config, tags)
    on_photos = data.features is None and not (data.faces or config.faces)
    if backbone is not None and not on_photos:
        raise InputError("`backbone` is for photos; features and faces do not pass through it.")
    check_training_labels(data, config, backbone, on_photos=on_photos)
    if config.method == "ranker":
        keys = ["head", "classifier", "streamed", "end_to_end", "detail"]
        refuse_settings(config, keys, "on the ranker")
    else:
        refuse_settings(config, ["ranker"], "without `method: ranker`")
    if not on_photos:
        keys, where = ["precision", "detail"], "on features or faces"
        refuse_settings(config, keys, where, {"precision": "float32"})

    logger.info(device_summary())
    if data.features is not None:
        refuse_settings(config, ["backbone", "end_to_end", "faces"], "on features")
        tagger = _train_on_features(data.features, data, config)
    elif data.faces or config.faces:
        keys = ["method", "backbone", "end_to_end", "classifier", "unknown_weight"]
        refuse_settings(config, keys, "on faces")
        tagger = train_faces(data, config)
    else:
        refuse_settings(config, ["classifier"], "on photos, whose head is set by `head`")
        tagger = _train_on_images(data, config, backbone, previous_model)
    return _finished(tagger, data, config)


def finetune(
    tagger: Tagger,
    data: Data | None = None,
    config: Config | str | Path | None = None,
    *,
    tags: Sequence[str] = (),
    replace_tags: bool = False,
) -> Tagger:
    """A copy of `tagger` that has also learnt from `data`. The old training data is not needed.

    A tag that both have starts from its weights and is kept near them. One that `data` says
    nothing about keeps its scores.

    Args:
        tagger: a trained model. It is not changed.
        data: labelled data, or its path or paths. By default, the config's `data`.
        config: its `head` and `end_to_end` apply; the backbone is the tagger's.
        tags: more tags. With a backbone that reads text they need no labels, nor any `data`.
        replace_tags: keep only the tags of `data` and `tags`.
    """
    data, config = prepare_data(data, config, tags, tagger)
    by_name = goes_by_name(config, (*tagger.tags, *data.tags), _pretrained_names(tagger.backbone))
    check_labels(data, config, tagger.tags, by_name=by_name)
    where, original = "in `finetune`", tagger.record.get("config", {})
    if config.backbone.name == "auto" and original:  # Then it means whichever the tagger has.
        original = {**original, "backbone": {**original["backbone"], "name": "auto"}}
    refuse_settings(config, ["backbone", "detail", "faces"], where, allowed=original)
    refuse_settings(config, ["method", "classifier", "ranker"], where, {"method": "ranking_loss"})
    if tagger.input_kind != "images":
        refuse_settings(config, ["end_to_end"], f"on {tagger.input_kind}")

    logger.info(device_summary())
    known_as = tag_columns(data.tags, tagger.tags)
    taught = [tagger.tags[c] if c >= 0 else tag for tag, c in zip(data.tags, known_as, strict=True)]
    tags = list(dict.fromkeys(taught if replace_tags else [*tagger.tags, *taught]))
    earlier = tagger.with_tags(tags)
    if config.precision != "auto":
        earlier.precision = config.precision
    features, readable = training_features(earlier.extractor, with_tags(data, tags))
    fitter = HeadFitter(earlier.extractor, features, readable, config, earlier)
    head, was_trained = fitter.fit(readable)
    tuned = build_tagger(head, earlier.extractor, readable, earlier)
    if config.end_to_end.epochs and was_trained and tagger.input_kind == "images":
        tuned = train_end_to_end(tuned, head, readable, fitter.training, config, earlier)
    tuned.record["fine_tuned_from"] = tagger.record
    return _finished(tuned, data, config)


def prepare_data(
    data: Data | None,
    config: Config | str | Path | None,
    tags: Sequence[str],
    earlier: Tagger | None = None,
) -> tuple[LabelledData, Config]:
    """The rows to train on, with a column for every tag, and the config."""
    config = config if isinstance(config, Config) else load_config(config)
    distribution_strategy(config.distribution)  # Workers must meet before TensorFlow runs.
    added = [*config.tags, *(split_names(tags) if isinstance(tags, str) else tags)]
    if data is None and config.data:
        data = config.data
    if data is None and earlier and added:
        data = LabelledData(np.empty(0, str), (), np.empty((0, 0), np.float32), images=[])
    if data is None:
        raise InputError("There is no data to train on. Give DATA, or `data:` in the config.")
    read = partial(data_for, earlier) if earlier else as_data
    data = for_training(read(data, config.read, needs_labels=not added))
    return with_tags(data, distinct_tags([*data.tags, *added])) if added else data, config


def check_training_labels(
    data: LabelledData, config: Config, backbone: keras.Model | None, *, on_photos: bool = True
) -> None:
    """Refuse labels that cannot train a new model, even with the tags' names."""
    backbones = backbone_names(config) if backbone is None else _pretrained_names(backbone)
    by_name = goes_by_name(config, data.tags, backbones if on_photos else [])
    check_labels(data, config, by_name=by_name)


def _pretrained_names(backbone: keras.Layer) -> list[str]:
    return [origin.name for origin in origins(backbone)]


def _train_on_features(features: Matrix, data: LabelledData, config: Config) -> Tagger:
    held = (features.size,) if are_sparse_counts(features) else features.shape
    if config.method == "ranker" or not streams(data, held, config):
        refuse_settings(config, ["head"], "on features that fit in memory; `classifier` has")
        return _fit_estimator(features, data, config)
    refuse_settings(config, ["classifier"], "on streamed training; `head` and `streamed` have")
    sample = dense(features[sampled_rows(features.shape)])
    steps = fit_scaling(sample, chi2=False, pca=None, seed=config.seed).steps
    scaling = keras.Sequential([keras.Input(sample.shape[1:]), FeatureMap.from_steps(steps)])
    head = HeadTraining(TransformedRows(steps, features), data, config).fit(data)
    return build_tagger(head, Extractor(scaling), data)


def _train_on_images(
    data: LabelledData,
    config: Config,
    network: keras.Model | None,
    previous_model: str | Path | None,
) -> Tagger:
    extractor, choice = choose_backbone(data, config, network, previous_model)
    logger.info("Running the backbone over %s images.", f"{len(data):,}")
    features, data = training_features(extractor, data)
    logger.info("Fitting the head on %s examples.", f"{len(data):,}")
    if config.method == "ranker":
        ranker = _fit_estimator(features.rows, data, config, extractor.backbone)
        ranker.precision = extractor.precision
        return ranker
    fitter = HeadFitter(extractor, features, data, config)
    head, was_trained = fitter.fit(data)
    tagger = build_tagger(head, extractor, data)
    tagger.record |= choice
    if config.end_to_end.epochs and was_trained:
        return train_end_to_end(tagger, head, data, fitter.training, config)
    return tagger


def _fit_estimator(
    features: Matrix, data: LabelledData, config: Config, backbone: keras.Model | None = None
) -> Tagger:
    ranks = config.method == "ranker"
    section, settings = ("ranker", config.ranker) if ranks else ("classifier", config.classifier)
    estimator = (MaxMarginRanker if ranks else MLMLClassifier)(
        random_state=config.seed, unknown_weight=config.unknown_weight
    )
    keys: dict[str, Any] = dict.fromkeys(estimator.get_params(), (Any, None))
    validate(settings, pydantic.create_model(section, **keys), source=f"In `{section}`")
    estimator.set_params(**settings).fit(features, np.asarray(data.labels), data.groups)
    tagger, held_out = estimator.to_tagger(data.tags, backbone), estimator.held_out_
    logits = None if held_out is None else held_out.look_up(held_out.digests)[1]
    record_validation(tagger, data, estimator.head_.diagnostics, logits)
    return tagger


def _finished(tagger: Tagger, data: LabelledData, config: Config) -> Tagger:
    cells = {name: int(count.sum()) for name, count in count_labels(data.labels)._asdict().items()}
    run = {"seed": config.seed, "config": config.model_dump(mode="json")}
    tagger.record = {**run, "trained_on": {"examples": len(data), **cells}, **tagger.record}
    if data.numbering:  # Later LIBSVM files may not show where their indices start.
        tagger.record["first_index"] = data.numbering.first_index
    if config.streamed != StreamedConfig() and not tagger.record.get("streamed"):
        logger.warning("The data is too small to stream, so `streamed` had no effect.")
    learnt = (tagger.head.label_counts.yes > 0) | tagger.head.stacked_weights[1:].any(axis=0)
    never = "These tags have no known positive, and are never predicted: %s."
    warn_of_tags(never, tagger.tags, ~learnt)
    for line in summary_lines(tagger.record):
        logger.info(line)
    return tagger
