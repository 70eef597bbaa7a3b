"""Refusing, before any long work, settings that a run would ignore and data that cannot teach."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.errors import InputError
from data_pipelines.labels.convention import count_labels
from data_pipelines.labels.tag_names import some, tag_columns
from mlml_keras.backbones.text import reads_text
from mlml_keras.names.negation import refuse_negated_names
from mlml_keras.names.vectors import described_tags
from mlml_keras.training.config import Config

logger = logging.getLogger(__name__)

_FEWEST_OTHER_EXAMPLES = 5


def refuse_settings(
    config: Config, keys: Iterable[str], where: str, allowed: Mapping[str, Any] | None = None
) -> None:
    """Refuse any of `keys` whose value is neither the preset's nor the one in `allowed`."""
    given, preset = (c.model_dump(mode="json") for c in (config, Config(preset=config.preset)))
    for key in keys:
        if given[key] not in (preset[key], (allowed or preset).get(key)):
            raise InputError(f"`{key}` has no effect {where}. Take it out of the config.")


def goes_by_name(config: Config, tags: Sequence[str], backbones: Iterable[str]) -> bool:
    """Whether a run on any of these backbones has a prior from names. Checks `descriptions` too."""
    by_name = config.head.names and config.method != "ranker" and any(map(reads_text, backbones))
    if not (by_name or config.head.class_similarity.startswith("names")):
        refuse_settings(config, ["descriptions"], "where the tags' names are not used")
    described_tags(config.descriptions, tags)
    return by_name


def check_labels(
    data: LabelledData, config: Config, known_tags: tuple[str, ...] = (), *, by_name: bool
) -> None:
    """Each tag that is new needs positives or a name to go by, and examples to tell them from."""
    counts, tags = count_labels(data.labels), np.array(data.tags, object)
    is_new = tag_columns(data.tags, known_tags) < 0
    if not ((counts.yes + counts.no * ~is_new).any() or (by_name and is_new.any())):
        raise InputError(
            "No label is positive, so there is nothing to learn. See `mlml inspect`. To go by new "
            "tags' names alone, use photos and a backbone that reads text, as the default does."
        )

    if by_name:
        refuse_negated_names(tags[is_new & (counts.yes == 0)].tolist(), config.descriptions)

    others = counts.no + counts.unknown / 2  # A blank beside so many positives may well be one.
    lacks_contrast = is_new & (others < np.minimum(counts.yes / 3, _FEWEST_OTHER_EXAMPLES))
    # Beside other tags' labels for the same examples, a tag may truly apply to them all.
    if lacks_contrast.any() and (known_tags or lacks_contrast[counts.yes > 0].all()):
        raise InputError(
            f"All or nearly all examples have {some(tags[lacks_contrast].tolist())}, so the model "
            "would predict that for everything. Add other examples: labelled no, left blank, or "
            "as a folder of unlabelled photos."
        )


def warn_of_tags(message: str, tags: Sequence[str], mask: np.ndarray) -> None:
    """Log `message` with the tags in `mask`, if there are any."""
    if mask.any():
        logger.warning(message, some(list(compress(tags, mask)), 20))
