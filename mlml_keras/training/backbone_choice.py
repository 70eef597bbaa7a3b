"""Which backbone a run uses: the one that it names, or the best on a sample of its labels."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.labels.convention import YES_FROM, count_labels, known_cells, label_columns
from data_pipelines.labels.tag_names import tag_columns
from data_pipelines.matrices import evenly_spaced
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.frozen import frozen_backbone, one_vector
from mlml_keras.backbones.parts import joined
from mlml_keras.backbones.precision_check import with_precision
from mlml_keras.backbones.pretrained import DEFAULT_BACKBONE, TEXT_BACKBONE
from mlml_keras.layers.positions import as_size
from mlml_keras.selection.cross_validation import Trial
from mlml_keras.selection.search import CLEAR_GAIN_ERRORS
from mlml_keras.selection.validation import MIN_POSITIVE_COUNT
from mlml_keras.training.config import BackboneConfig, Config, HeadConfig
from mlml_keras.training.head_fit import HeadFitter
from mlml_keras.training.readable_rows import training_features

logger = logging.getLogger(__name__)

_SAMPLED_ROW_COUNT, _SAMPLED_TAG_COUNT = 512, 32
_JOINER = " and "


def backbone_names(config: Config) -> list[str]:
    """Those that a run may use. SigLIP 2 loses much at other sizes, and the ranker has no prior."""
    if config.backbone.name != "auto":
        return config.backbone.names
    height, width = as_size(config.backbone.image_size)
    if height != width:  # keras-hub's DINOv2 takes squares only.
        return [TEXT_BACKBONE]
    if config.method == "ranker" or height != BackboneConfig().image_size:
        return [DEFAULT_BACKBONE]
    return [TEXT_BACKBONE, DEFAULT_BACKBONE]


def choose_backbone(
    data: LabelledData,
    config: Config,
    network: keras.Model | None,
    previous_model: str | Path | None = None,
) -> tuple[Extractor, dict[str, Any]]:
    """Return the frozen backbone in its precision, and a record of the choice if there was one."""

    def load(source: Any) -> Extractor:
        backbone = frozen_backbone(source, config.backbone.image_size, config.backbone.grid)
        extractor = Extractor(backbone, detail=config.detail)
        if config.method == "ranker":
            extractor = Extractor(one_vector(backbone))
        return with_precision(extractor, config.precision, data)

    names = backbone_names(config)
    if network is not None or config.backbone.name != "auto" or len(names) == 1:
        return load(network or names), {}
    if previous_model and (recorded := _read_choice(Path(previous_model), data, config)):
        logger.info("Keeping the backbone that was chosen for %s.", previous_model)
        return load(recorded.split(_JOINER)), {"backbone": recorded}
    counts, extractors = count_labels(data.labels), {TEXT_BACKBONE: load(TEXT_BACKBONE)}
    if counts.yes.sum() < MIN_POSITIVE_COUNT:
        return extractors[TEXT_BACKBONE], {}

    sample, sample_config = _sample_labels(data, config)
    fitter, sample = _create_fitter(extractors[TEXT_BACKBONE], sample, sample_config)
    sample_counts = count_labels(sample.labels)
    if not sample_counts.have_contrast.any():
        return extractors[TEXT_BACKBONE], {}
    # Only a name can give a model to a tag that has no label at all.
    needs_names = config.head.names and not (counts.yes + counts.no).all()
    is_supported = fitter.find_supported_names(sample)[sample_counts.yes > 0]
    if (keeps_names := needs_names or is_supported.mean() > 0.5) and config.preset != "best":
        return extractors[TEXT_BACKBONE], {"backbone": TEXT_BACKBONE}

    logger.info("Comparing backbones on %s labelled images.", f"{len(sample):,}")
    extractors[DEFAULT_BACKBONE] = load(DEFAULT_BACKBONE)
    if config.preset == "best":
        pair = joined([extractor.backbone for extractor in extractors.values()])
        extractors[_JOINER.join(names)] = load(pair)
    # From the quickest to run. A slower one must clearly win.
    candidates = [*([] if keeps_names else [DEFAULT_BACKBONE]), TEXT_BACKBONE, *[*extractors][2:]]
    trials, best = {}, candidates[0]
    for name in candidates:
        own = fitter, sample
        if name != TEXT_BACKBONE:
            own = _create_fitter(extractors[name], sample, sample_config)
        trials[name] = _cross_validate(*own)
        if trials[name].beats(trials[best], CLEAR_GAIN_ERRORS):
            best = name
    losses = {name: trial.loss for name, trial in trials.items()}
    return extractors[best], {"backbone": best, "held_out_loss_by_backbone": losses}


def _read_choice(directory: Path, data: LabelledData, config: Config) -> str | None:
    """The backbone that was chosen for a saved model, if that has the same tags and preset."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        summary = json.loads((directory / "model.json").read_bytes())
        is_alike = summary["config"]["preset"] == config.preset and {*summary["tags"]} == {
            *data.tags
        }
        if is_alike and {*summary["backbone"].split(_JOINER)} <= {*backbone_names(config)}:
            return summary["backbone"]
    return None


def _sample_labels(data: LabelledData, config: Config) -> tuple[LabelledData, Config]:
    """Some tags from the rarest to the commonest, a sample of the rows, and a config for those."""
    positives = count_labels(data.labels).yes
    by_frequency = np.argsort(positives, stable=True)[np.sum(positives == 0) :]
    tags = np.sort(by_frequency[evenly_spaced(len(by_frequency), _SAMPLED_TAG_COUNT)])
    labels, names = label_columns(data.labels, tags), tuple(data.tags[tag] for tag in tags)
    rows, _, values = known_cells(labels)
    # A fixed order, so that a few more labels leave most of the sample, and its cache, as it was.
    order = np.random.default_rng(config.seed).permutation(len(data))
    positive = order[np.isin(order, rows[values >= YES_FROM])][: _SAMPLED_ROW_COUNT // 2]
    remaining_rows = order[~np.isin(order, positive)]
    remaining_rows = remaining_rows[np.argsort(~np.isin(remaining_rows, rows), stable=True)]
    chosen = np.sort(np.append(positive, remaining_rows)[:_SAMPLED_ROW_COUNT])

    described = {
        tag: text for tag, text in config.descriptions.items() if tag_columns([tag], names) >= 0
    }
    changes = {"head": HeadConfig(names=config.head.names), "descriptions": described}
    sample = replace(data, tags=names, labels=labels).take(chosen)
    return sample, config.model_copy(update=changes | {"method": "mlml"})


def _create_fitter(
    extractor: Extractor, sample: LabelledData, config: Config
) -> tuple[HeadFitter, LabelledData]:
    features, readable = training_features(extractor, sample)
    return HeadFitter(extractor, features, readable, config), readable


def _cross_validate(fitter: HeadFitter, sample: LabelledData) -> Trial:
    fitter.fit(sample)
    return fitter.training.selection.search.best
