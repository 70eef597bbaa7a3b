"""The class graph, laid out on a circle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

_MOST_TAGS = 30  # More names than this would overlap.


class Node(NamedTuple):
    tag: str
    degrees: float
    x: float
    y: float


class Link(NamedTuple):
    """`strength` is `similarity` as a share of the largest."""

    start: Node
    end: Node
    similarity: float
    strength: float


class TagCircle(NamedTuple):
    nodes: list[Node]
    links: list[Link]


def tag_circle(similarity: sparse.csr_array, tags: Sequence[str]) -> TagCircle:
    """The most strongly linked tags on the unit circle, with linked ones near each other."""
    similarity = similarity.maximum(similarity.T)
    shown = np.argsort(-similarity.max(axis=1).toarray(), kind="stable")[:_MOST_TAGS]
    shown = shown[reverse_cuthill_mckee(similarity[shown][:, shown], symmetric_mode=True)[::-1]]
    angles = np.linspace(0, 2 * np.pi, len(shown), endpoint=False)
    nodes = [
        Node(tags[tag], np.degrees(angle), np.cos(angle), np.sin(angle))
        for tag, angle in zip(shown, angles, strict=True)
    ]
    pairs = sparse.triu(similarity[shown][:, shown], k=1)
    largest = pairs.data.max(initial=0)
    links = [
        Link(nodes[start], nodes[end], weight, weight / largest)
        for start, end, weight in zip(pairs.row, pairs.col, pairs.data, strict=True)
    ]
    return TagCircle(nodes, links)
