"""What training chose and what that earned on held-out labels, from a tagger's record."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from mlml_keras.training.tag_table import format_tag_table


class Gain(NamedTuple):
    """What training chose for a term or a stage, and what that gained over going without."""

    term: str
    chosen: str
    gain: str


def gains(record: Mapping[str, Any]) -> list[Gain]:
    """In the order of training. A model whose training compared nothing has none."""
    return [*_of_kernel(record), *_of_search(record), *_of_end_to_end(record)]


def summary_lines(record: Mapping[str, Any]) -> Iterator[str]:
    """For the end of a training run."""
    if backbone := record.get("backbone"):
        yield f"Backbone: {backbone}."
    yield from _of_names(record)
    if objective := record.get("objective"):
        terms = [f"{name} {_shown(value)}" for name, value in objective.items() if value]
        yield f"Objective: {', '.join(terms)}."
    found = gains(record)
    yield from (
        f"  {term} ({chosen}): {gain}." for term, chosen, gain in found if gain != "nothing"
    )
    if idle := [gain.term for gain in found if gain.gain == "nothing"]:
        yield f"  Tried for no gain: {', '.join(idle)}."
    if biased := record.get("biased_tags"):
        yield f"Tags whose labels favour positives, so that blanks are weak negatives: {biased}."
    yield from _of_score(record)
    if by_tag := record.get("by_tag"):
        yield from format_tag_table(by_tag)


def _of_score(record: Mapping[str, Any]) -> Iterator[str]:
    if record.get("end_to_end", {}).get("kept_epoch") or "held_out_map" not in record:
        return  # The score is of a head that was replaced, or there is none.
    if record["held_out_map"] is None:
        yield "The labels are too few or too selective to tell the mAP. Evaluate on random ones."
    else:
        score, (low, high) = record["held_out_map"], record["test_map_interval"]
        yield f"Held-out mAP {score:.3f}. Expect {low:.3f} to {high:.3f} on similar examples."


def _of_names(record: Mapping[str, Any]) -> Iterator[str]:
    if not (names := record.get("names")):
        return
    if "objective" in record:
        yield f"The labels support the names of {names['believed']} of {names['new']} new tags."
    if names["unchecked"]:
        yield (
            f"Tags that rest on their names alone: {names['unchecked']}. No known positive has "
            "checked their probabilities or thresholds."
        )


def _of_kernel(record: Mapping[str, Any]) -> Iterator[Gain]:
    worst_first = sorted(record.get("candidates", ()), key=lambda c: -c["held_out_loss"])
    losses = {(c["kernel"], c["gamma"]): c["held_out_loss"] for c in worst_first}
    if len(losses) > 1 and (linear := losses.get(("linear", None))):
        kernel, gamma = record["kernel"], record["gamma"]
        chosen = kernel if gamma is None else f"{kernel}, gamma {gamma:g}"
        yield Gain("kernel", chosen, _less_loss(1 - losses[kernel, gamma] / linear))


def _of_search(record: Mapping[str, Any]) -> Iterator[Gain]:
    # Format 1 has `weights` for `objective`, and for photos the loss after each stage in `head`.
    head = record.get("head", {})
    chosen = head | record.get("weights", {}) | record.get("objective", {})
    losses = pairwise(head.get("held_out_loss_after", {}).items())
    stages = {stage: 1 - after / before for (_, before), (stage, after) in losses if before}
    tolerated = {term for term, saved in record.get("earned", {}).items() if saved < 0}
    for term, saved in (stages | record.get("earned", {})).items():
        term = "both ridges" if term == "ridges" else term
        value = chosen.get(term, "kept" if saved > 0 or term in tolerated else "not kept")
        gain = "no significant change" if term in tolerated else _less_loss(saved)
        yield Gain(term.replace("_", " "), _shown(value), gain)


def _of_end_to_end(record: Mapping[str, Any]) -> Iterator[Gain]:
    if stage := record.get("end_to_end"):
        scores, kept = stage["held_out_map_by_epoch"], stage["kept_epoch"]
        reached = stage.get("held_out_map", scores[kept])
        gain = f"{100 * (reached - scores[0]):+.1f} mAP" if kept and scores[0] else "nothing"
        yield Gain("end to end", f"epoch {kept} of {len(scores) - 1}", gain)


def _shown(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.2g}"


def _less_loss(share: float) -> str:
    return f"{share:.1%} less held-out loss" if share > 0 else "nothing"
