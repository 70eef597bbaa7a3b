"""What fine-tuning keeps of a trained head: its weights as a prior, and how often its tags fire."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from data_pipelines.labels.convention import LabelCounts
from data_pipelines.matrices import SAMPLE_SIZE, evenly_spaced
from mlml_keras.models.fitted_head import FittedHead
from mlml_keras.models.tagger import Tagger
from mlml_keras.objective.label_sampling import LabelSampling
from mlml_keras.selection.calibration import Calibration
from mlml_keras.training.head import HeadTraining

# The old model's evidence for a tag is its count of the scarcer label, within these limits. Its
# examples may be of another kind, so new ones must be able to outweigh any number of them.
_OLD_EVIDENCE = 20, 50


def build_base_head(
    tagger: Tagger, blank: FittedHead, reset: np.ndarray | bool = False
) -> tuple[FittedHead, np.ndarray]:
    """The tagger's head, with `blank`'s part for tags that are new or `reset`; and their mask."""
    old, weights = tagger.head.label_counts, tagger.head.stacked_weights
    kept = weights[1:].any(axis=0) | np.any(old, axis=0)  # A tag with no positive has only a bias.
    kept &= np.logical_not(reset)
    head = replace(
        blank,
        weights=np.where(kept, weights, blank.weights),
        calibration=Calibration(
            *np.where(kept, tagger.calibration.table.numpy(), blank.calibration)
        ),
        counts=LabelCounts(*np.add(old, blank.counts)),
        class_graph=tagger.head.get_class_graph(),
        objective=tagger.head.objective,
    )
    return head, ~kept


def find_name_only_tags(tagger: Tagger) -> np.ndarray:
    """Return a mask of the tags whose weights no positive label has checked."""
    head = tagger.head
    has_weights = head.stacked_weights[1:].any(axis=0)
    return has_weights & (head.label_counts.yes == 0) & head.objective.has_prior_mean


def earlier_precision(tagger: Tagger, new: LabelCounts) -> np.ndarray:
    """The ridge grows as the root of the number of labels, and a trained tag's old ones count."""
    old, trained = tagger.head.label_counts, tagger.head.stacked_weights[1:].any(axis=0)
    return np.sqrt(1 + trained * (old.yes + old.no) / np.maximum(new.yes + new.no, 1))


def averaged_with_earlier(
    head: FittedHead,
    earlier: FittedHead,
    old: LabelCounts,
    trained: np.ndarray,
    training: HeadTraining,
) -> FittedHead:
    """Average each trained tag's old and new log-odds, by the evidence that each rests on.

    New examples are often picked: because they have the tag, or because the model got them wrong.
    Their held-out labels cannot show what a change does to all the other examples.
    """
    known = trained[training.tags]
    if not (tags := training.tags[known]).size:
        return head
    sampling = training.selection.sampling
    positives, negatives, unknown = np.array(sampling.counts)[:, known]
    negatives = negatives + sampling.unknown_weight[known] * unknown
    evidence = np.minimum(positives, negatives)
    old_evidence = np.minimum(old.yes, old.no + old.unknown).clip(*_OLD_EVIDENCE)
    trust = evidence / (evidence + old_evidence[tags])

    prevalences = sampling.prevalence[known], LabelSampling.from_counts(old).prevalence[tags]
    pooled = np.average(prevalences, axis=0, weights=[trust**2, (1 - trust) ** 2])
    before, after = (np.array(part.calibration)[:, tags] for part in (earlier, head))
    after[1] += logit(pooled.clip(1e-4, 1 - 1e-4)) - logit(prevalences[0].clip(1e-4, 1 - 1e-4))
    calibration = before + trust * (after - before)

    both = np.stack([earlier.weights[:, tags], head.weights[:, tags]])
    shares = np.array([(1 - trust) * before[0], trust * after[0]]) / calibration[0]
    weights = head.weights.copy()
    weights[:, tags] = np.einsum("mt,mft->ft", shares, both)
    # Pooling is not linear, so the average of weights scores a little below the average of scores.
    rows = evenly_spaced(len(training.features), SAMPLE_SIZE)
    means = [training.compute_logits(rows, part).mean(axis=0) for part in (*both, weights[:, tags])]
    weights[0, tags] += np.sum(shares * means[:2], axis=0) - means[2]
    if (held_out_logits := head.held_out_logits) is not None:
        held_out_logits = held_out_logits.copy()
        old_logits = training.compute_logits(np.arange(len(held_out_logits)), both[0])
        held_out_logits[:, tags] = shares[0] * old_logits + shares[1] * held_out_logits[:, tags]

    # The examples may have trained the old model too, so their held-out score promises nothing.
    record = {key: value for key, value in head.record.items() if "_map" not in key}
    diagnostics = head.diagnostics._replace(is_unusable=head.diagnostics.is_unusable & ~trained)
    return replace(
        head.recalibrated(tags, calibration),
        weights=weights,
        diagnostics=diagnostics,
        held_out_logits=held_out_logits,
        record=record,
    )
