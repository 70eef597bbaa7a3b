"""From a fitted head to a `Tagger` that knows its training labels' held-out logits."""

import numpy as np

from data_pipelines.datasets.digests import compute_digests
from data_pipelines.datasets.labelled_data import LabelledData
from mlml_keras.backbones.extractor import Extractor
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.models.held_out_logits import HeldOutLogits
from mlml_keras.models.tagger import Tagger
from mlml_keras.selection.diagnostics import Diagnostics
from mlml_keras.training.tag_table import describe_tags


def build_tagger(
    head: FittedHead, extractor: Extractor, data: LabelledData, earlier: Tagger | None = None
) -> Tagger:
    """Return the tagger of a head that was fitted on `data`, perhaps starting from `earlier`."""
    tagger = head.to_tagger(extractor, data.tags)
    record_validation(tagger, data, head.diagnostics, head.held_out_logits, earlier)
    return tagger


def record_validation(
    tagger: Tagger,
    data: LabelledData,
    diagnostics: Diagnostics,
    held_out_logits: np.ndarray | None,
    earlier: Tagger | None = None,
) -> None:
    """Give `tagger` its table of tags and its held-out logits, with those of `earlier`."""
    tagger.record["by_tag"] = describe_tags(tagger, data, diagnostics, held_out_logits)
    tagger.held_out = None
    # Of a model that kept none, the labels that it trained on would pass for new ones.
    lost_labels = earlier and not earlier.held_out and np.any(earlier.head.label_counts[:2])
    if held_out_logits is None or lost_labels:
        return
    bias = tagger.head.bias.numpy()
    held_out = HeldOutLogits.from_matrix(compute_digests(data), data.labels, held_out_logits, bias)
    if earlier and earlier.held_out:
        old_slope, old_offset, _ = earlier.calibration.table.numpy()
        slope, offset, _ = tagger.calibration.table.numpy()
        shift = (old_offset - offset) / slope
        held_out = held_out.merge_base_logits(earlier.held_out, old_slope / slope, shift)
    tagger.held_out = held_out
