"""Tags as directions in the space of a backbone that reads text."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize

from data_pipelines.errors import InputError
from data_pipelines.labels.tag_names import some, tag_columns
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.backbones.hub import Origin
from mlml_keras.backbones.pretrained import TEXT_BACKBONE, origins
from mlml_keras.backbones.text import embed_texts, reads_text
from mlml_keras.features.neighbours import neighbour_graph
from mlml_keras.layers.regions import Regions

type Descriptions = Mapping[str, str | Sequence[str]]

_PROMPTS = ("a photo of a {}.", "{}")
# All texts share a large component, which the mean of these estimates.
_COMMON_WORDS = (
    *("person", "animal", "plant", "food", "vehicle", "building", "furniture", "clothing"),
    *("tool", "device", "landscape", "water", "sky", "road", "room", "object"),
)
_CENTRING = 0.85  # The fraction of that mean to subtract.
_WORD_SHARPNESS = 50.0  # Of the softmax by which a photo votes for the words that it matches.
_LINKS = 5


class TextSpace(NamedTuple):
    """The columns of a backbone's features that can be compared with texts, and by which model."""

    origin: Origin
    columns: slice

    @classmethod
    def of(cls, extractor: Extractor) -> Self | None:
        start = 0
        for part in extractor.parts:
            columns = slice(start, start := start + part.feature_shape[-1])
            ends_in_regions = isinstance(getattr(part.backbone, "layers", [None])[-1], Regions)
            match origins(part.backbone):
                case [origin] if ends_in_regions and reads_text(origin.name):
                    return cls(origin, columns)
        return None


def tag_vectors(
    tags: Sequence[str],
    descriptions: Descriptions,
    origin: Origin | None = None,
    photos: np.ndarray | None = None,
) -> np.ndarray:
    """A unit vector for each tag, `(tags, d)`, which depends on no other tag.

    Args:
        tags: each is put into a few English prompts, with `_` and `-` as spaces.
        descriptions: texts to take as they are, in place of those prompts.
        origin: the model that reads them; by default, SigLIP 2.
        photos: `(photos, d)` embeddings. The common words are weighted by how they match these,
            which removes what the tags of one field share.
    """
    texts = [_prompts(name) for name in (*tags, *_COMMON_WORDS)]
    for column, text in zip(described_tags(descriptions, tags), descriptions.values(), strict=True):
        texts[column] = [text] if isinstance(text, str) else list(text)
    name, revision = origin or (TEXT_BACKBONE, None)
    each = embed_texts(name, [text for group in texts for text in group], revision)
    sums = np.add.reduceat(each, np.cumsum([0, *map(len, texts[:-1])]))
    own, common = np.split(normalize(sums), [len(tags)])
    votes = None if photos is None else softmax(_WORD_SHARPNESS * photos @ common.T, axis=1).sum(0)
    return normalize(own - _CENTRING * np.average(common, axis=0, weights=votes))


def described_tags(descriptions: Descriptions, tags: Sequence[str]) -> np.ndarray:
    """The position among `tags` of each that is described."""
    columns = tag_columns(descriptions, tags)
    if strangers := [tag for tag, column in zip(descriptions, columns, strict=True) if column < 0]:
        raise InputError(
            f"`descriptions` has {some(strangers)}, but the tags are {some(tags, 20)}."
        )
    return columns


def name_similarity(
    tags: Sequence[str], descriptions: Descriptions | None = None
) -> sparse.csr_array:
    """A `class_similarity` that links each tag to those with the nearest names, by eq. 1."""
    return neighbour_graph(tag_vectors(tags, descriptions or {}), neighbours=_LINKS)


def get_words(tag: str) -> str:
    """Return a tag's name with `_` and `-` as spaces."""
    return re.sub(r"[_-]", " ", tag)


def _prompts(tag: str) -> list[str]:
    """
    >>> _prompts("dining_table")[0]
    'a photo of a dining table.'
    """
    return [prompt.format(get_words(tag)) for prompt in _PROMPTS]
