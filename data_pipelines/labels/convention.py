"""The label convention for arrays: 1 is yes, 0 is no, NaN is unknown, and between is soft."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from data_pipelines.errors import InputError
from data_pipelines.labels.sparse import SparseLabels
from data_pipelines.matrices import dense

Labels = np.ndarray | SparseLabels

# Where a count or a metric needs a hard label, a soft one counts as yes from here up.
YES_FROM = 0.5

# Training holds a dozen or more dense copies of the labels; above this, it streams them.
MAX_DENSE_CELL_COUNT = 2**25

LABEL_RULE = "Labels must be 1 (yes), 0 (no), NaN (unknown) or between 0 and 1"


class LabelCounts(NamedTuple):
    """Cells of each kind, by tag."""

    yes: np.ndarray
    no: np.ndarray
    unknown: np.ndarray

    @property
    def have_contrast(self) -> np.ndarray:
        """Whether each tag has a positive, and some other example to tell it from."""
        return (self.yes > 0) & (self.no + self.unknown > 0)


def as_labels(values: ArrayLike | SparseLabels) -> np.ndarray:
    """Return `values` as a checked, dense float32 matrix of examples by tags."""
    labels = with_nan_for_missing(values)
    if labels.ndim != 2:
        raise InputError(f"Labels must be a matrix of examples by tags; got shape {labels.shape}.")
    outside = (labels < 0) | (labels > 1)
    if outside.any():
        row, column = np.argwhere(outside)[0]
        raise InputError(
            f"{LABEL_RULE}; got {labels[row, column]:g} at row {row}, column {column}."
        )
    return labels


def with_nan_for_missing(values: Any) -> np.ndarray:
    """`values` as float32, with NaN for masked cells, `None` and `pd.NA`."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.data)
    try:
        return dense(values)
    except TypeError:  # `pd.NA` has no float value.
        import pandas as pd  # Slow to import, and seldom needed.

        return dense(np.where(pd.isna(cells := np.asarray(values, object)), np.nan, cells))


def from_signed(signed: ArrayLike) -> np.ndarray:
    """Convert the papers' +1 (yes), -1 (no) and 0 (unknown).

    >>> from_signed([[1, -1, 0]])
    array([[ 1.,  0., nan]], dtype=float32)
    """
    signed = np.asarray(np.ma.filled(signed, 0), np.float32)
    others = signed[~np.isin(signed, (1, -1, 0))]
    if others.size:
        raise InputError(f"Signed labels must be +1, -1 or 0; got {others[0]:g}.")
    return np.where(signed == 0, np.nan, signed > 0).astype(np.float32)


def to_signed(labels: np.ndarray) -> np.ndarray:
    """The inverse of `from_signed`. A soft label lands between -1 and +1."""
    return np.nan_to_num(2 * labels - 1)


def known_cells(labels: Labels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and values of the known cells, in row order."""
    if isinstance(labels, SparseLabels):
        cells = labels.known.tocoo()
        return cells.row, cells.col, cells.data
    rows, columns = np.nonzero(~np.isnan(labels))
    return rows, columns, labels[rows, columns]


def count_labels(labels: Labels) -> LabelCounts:
    """Count each tag's yes, no and unknown cells."""
    examples, tags = labels.shape
    if isinstance(labels, SparseLabels):
        columns, values = labels.known.indices, labels.known.data
        yes = np.bincount(columns[values >= YES_FROM], minlength=tags)
        no = np.bincount(columns[values < YES_FROM], minlength=tags)
    else:
        yes, no = (labels >= YES_FROM).sum(axis=0), (labels < YES_FROM).sum(axis=0)
    return LabelCounts(yes, no, examples - yes - no)


def label_columns(labels: Labels, tags: np.ndarray) -> Labels:
    """The labels of the tags with these ascending numbers."""
    if len(tags) == labels.shape[1]:
        return labels
    return (
        SparseLabels(labels.known[:, tags]) if isinstance(labels, SparseLabels) else labels[:, tags]
    )


def prior_logits(counts: LabelCounts, unknown_weight: np.ndarray | float = 0.0) -> np.ndarray:
    """Each tag's log-odds, shrunk towards the share of positives over all tags."""
    known = counts.yes + counts.no + unknown_weight * counts.unknown
    overall = (counts.yes.sum() + 1) / (known.sum() + 2)
    share = (counts.yes + overall) / (known + 1)
    return np.log(share / (1 - share)).astype(np.float32)


def targets_and_weights(
    labels: np.ndarray, unknown_weight: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Split labels into finite targets and a weight a cell: 1, or a tag's `unknown_weight`."""
    unknown = np.isnan(labels)
    weights = np.where(unknown, unknown_weight, 1).astype(labels.dtype)
    return np.where(unknown, 0, labels), weights


def hide_labels(labels: np.ndarray, *, known_share: float, seed: int) -> np.ndarray:
    """Keep each label independently with probability `known_share`; the rest become unknown."""
    kept = np.random.default_rng(seed).random(labels.shape) < known_share
    return np.where(kept, with_nan_for_missing(labels), np.nan).astype(np.float32)
