"""One batch's estimate of a problem's objective."""

from keras import ops

from mlml_keras.engines.minibatch.whitened_head import WhitenedHead
from mlml_keras.layers.positions import split_positions
from mlml_keras.objective import graphs, penalties, smoothness
from mlml_keras.objective.chosen_cells import chosen_logits
from mlml_keras.objective.definition import Loss, Objective
from mlml_keras.objective.logistic import logistic_loss, softened_loss
from mlml_keras.objective.masking import mask_labels
from mlml_keras.objective.pooling import tag_logits
from mlml_keras.objective.ranking import weighted_hinges
from mlml_keras.objective.tensors import Tensor


def batch_objective(
    head: WhitenedHead, form: Objective, sharpness: float, batch: dict[str, Tensor]
) -> Tensor:
    """The terms' weights come with the batch, so that a new weight needs no new compilation.

    `form` gives only the loss, the number of neighbours, and whether the ridge is of low rank.
    """
    bias, *kernels = head.weights()

    def all_logits(whole: Tensor, patches: Tensor | None) -> Tensor:
        upright = [ops.transpose(kernel) for kernel in kernels]
        return tag_logits(whole, patches, bias, upright, sharpness=sharpness)

    inputs, tags = split_positions(batch["features"]), batch["tags"]
    owners = batch.get("owners")
    if tags.shape[1] == bias.shape[0]:
        logits = all_logits(*inputs)
    else:
        by_view = tags if owners is None else ops.take(tags, owners, axis=0)
        logits = chosen_logits(*inputs, bias, kernels, by_view, sharpness=sharpness)
    if owners is not None:
        logits = ops.segment_max(logits, owners, batch["labels"].shape[0])
    weights = batch["unknown_weight"], ops.take(batch["positive_weight"], tags)
    total = summed_loss(form.loss, batch["labels"], logits, *weights, batch.get("guesses"))
    value = batch["loss"] * total

    if "smoothed" in batch:
        whole, patches = split_positions(batch["smoothed"])
        logits = all_logits(whole, patches)
    if "example_smoothness" in batch:
        graph = graphs.example_similarity(whole, neighbours=form.neighbours)
        value += batch["example_smoothness"] * smoothness.example_smoothness(logits, graph)
    if "class_smoothness" in batch:
        links = batch["linked_tags"], batch["link_weights"]
        value += batch["class_smoothness"] * smoothness.class_smoothness(logits, *links)

    pairs = list(zip(head.kernels, kernels, strict=True))
    if "group_lasso" in batch:
        change = ops.concatenate([ops.transpose(kernel - own.prior_mean) for own, kernel in pairs])
        value += batch["group_lasso"] * penalties.group_lasso(change)
    for number, (own, kernel) in enumerate(pairs):
        value += batch["ridges"][number] * own.ridge(kernel, low_rank=bool(form.low_rank))
    return value


def summed_loss(
    loss: Loss,
    labels: Tensor,
    logits: Tensor,
    unknown_weight: Tensor,
    positive_weight: Tensor,
    guesses: Tensor | None = None,
) -> Tensor:
    """`sum(w * loss)` over some cells. `guesses` are the unknown ones' targets, in place of 0."""
    targets, weights = mask_labels(
        labels, unknown_weight=unknown_weight, positive_weight=positive_weight
    )
    if guesses is not None:
        targets = ops.where(ops.isnan(labels), guesses, targets)
    if loss == "ranking":
        return ops.sum(weighted_hinges(targets, weights, logits))
    cell_loss = softened_loss if loss == "softened" else logistic_loss
    return ops.sum(weights * cell_loss(targets, logits))
