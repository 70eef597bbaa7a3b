"""The table of tags that ends a training run: what each rests on, and how far it can be trusted."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from data_pipelines.datasets.labelled_data import LabelledData
from data_pipelines.labels.convention import YES_FROM, count_labels
from data_pipelines.labels.tag_names import some
from mlml_keras.metrics.by_cell import f1_by_tag
from mlml_keras.models.tagger import Tagger
from mlml_keras.selection.diagnostics import Diagnostics
from mlml_keras.selection.expected_map import MIN_LABELS_OF_A_KIND

_MAX_LINE_COUNT = 200


def describe_tags(
    tagger: Tagger, data: LabelledData, diagnostics: Diagnostics, held_out_logits: np.ndarray | None
) -> dict[str, dict[str, Any]]:
    """Return the table as JSON, for a tagger that was trained on `data`, which has its tags.

    Args:
        held_out_logits: `(examples, tags)`, with NaN for a cell that has none.
    """
    counts, f1 = count_labels(data.labels), np.full(len(data.tags), np.nan)
    if held_out_logits is not None:
        labels = np.asarray(data.labels)
        rows, tags = np.nonzero(~np.isnan(labels + held_out_logits))
        decisions = np.asarray(tagger.calibration(held_out_logits)[1])[rows, tags]
        positive_counts = np.bincount(tags, labels[rows, tags] >= YES_FROM, len(f1))
        # Labels that favour positives cannot show a precision.
        is_checked = (positive_counts >= MIN_LABELS_OF_A_KIND) & ~diagnostics.is_biased
        if is_checked.any():
            f1[is_checked] = f1_by_tag(tags, labels[rows, tags], decisions, len(f1))[is_checked]
    predicted_counts = diagnostics.predicted_fraction * len(data)
    return {
        name: {
            "yes": int(counts.yes[tag]),
            "no": int(counts.no[tag]),
            "predicted": None if np.isnan(predicted_counts[tag]) else round(predicted_counts[tag]),
            "name_kept": bool(diagnostics.uses_name[tag]),
            "held_out_f1": None if np.isnan(f1[tag]) else float(f1[tag]),
            "unusable": bool(diagnostics.is_unusable[tag]),
        }
        for tag, name in enumerate(data.tags)
    }


def format_tag_table(by_tag: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """Yield the lines of `describe_tags`'s result."""
    if unusable := [name for name, row in by_tag.items() if row["unusable"]]:
        yield (
            f"These tags are unusable so far, as their held-out scores are no better than chance: "
            f"{some(unusable, 20)}. Label more examples of them."
        )
    shown = list(by_tag.items())[:_MAX_LINE_COUNT]
    width = max(len(name) for name in ("tag", *dict(shown)))
    line = f"{{:<{width}}}  {{:>7}}  {{:>7}}  {{:>9}}  {{:<9}}  {{}}".format
    yield line("tag", "yes", "no", "predicted", "name kept", "held-out F1")
    for name, row in shown:
        f1 = "unchecked" if row["held_out_f1"] is None else f"{row['held_out_f1']:.2f}"
        yield line(
            name,
            f"{row['yes']:,}",
            f"{row['no']:,}",
            "-" if row["predicted"] is None else f"{row['predicted']:,}",
            "yes" if row["name_kept"] else "no",
            "unusable" if row["unusable"] else f1,
        )
    if len(by_tag) > len(shown):
        yield f"The other {len(by_tag) - len(shown):,} tags are under `by_tag` in model.json."
