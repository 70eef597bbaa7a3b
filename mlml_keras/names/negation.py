"""Tag names that a text tower would read as their opposite."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from data_pipelines.errors import InputError
from data_pipelines.labels.tag_names import some, tag_columns
from mlml_keras.names.vectors import Descriptions, get_words

_NEGATION = re.compile(r"\b(no|not|non|without)\b\s*(?=\S)", re.IGNORECASE)


def find_negated_names(tags: Sequence[str], descriptions: Descriptions) -> np.ndarray:
    """Return a mask of the tags that have no description, and a name such as "no umbrella".

    >>> find_negated_names(["no_people", "snow", "man without a hat", "piano"], {})
    array([ True, False,  True, False])
    """
    is_negated = np.array([_NEGATION.search(get_words(tag)) is not None for tag in tags], bool)
    return is_negated & (tag_columns(tags, list(descriptions)) < 0)


def refuse_negated_names(tags: Sequence[str], descriptions: Descriptions) -> None:
    """Raise if any of these tags, which have only their names to learn from, is negated."""
    if negated := list(compress(tags, find_negated_names(tags, descriptions))):
        complement = _NEGATION.split(get_words(negated[0]))[-1]
        raise InputError(
            f"The backbone ignores negation, so with no positive label {some(negated)} would mark "
            f"the photos that show what the name denies. Train {complement!r} and take its "
            "complement, or label some positives. If the name is meant literally, give it a text "
            f"in the config: `descriptions: {{{negated[0]!r}: a photo of ...}}`."
        )
