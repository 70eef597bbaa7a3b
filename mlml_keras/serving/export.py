"""Writing a model as a SavedModel that TF Serving loads."""

from pathlib import Path

import keras
import tensorflow as tf

from data_pipelines.errors import InputError
from mlml_keras.devices import exact_float32
from mlml_keras.serving.checks import check_agreement, check_backend, check_finite
from mlml_keras.serving.request_formats import RequestFormat, Tensors
from mlml_keras.serving.servable import Servable
from mlml_keras.serving.signatures import TOP_K, signatures
from mlml_keras.serving.tag_list import TAG_LIST_NAME, tag_list
from mlml_keras.serving.versions import next_version
from mlml_keras.serving.warmup import write_warmup


@exact_float32()
def export(model: Servable, folder: str | Path, *, top_k: int | None = None) -> Path:
    """Write `model` as the next numbered version in `folder`, and return the version's path.

    The version appears all at once, and only after it has been reloaded and has given the
    model's own scores. `top_k` is how many tags the signature of that name gives.

    Raises:
        InputError: if `folder` holds anything but an export, or the scores are wrong.
        OSError: if it cannot be written, as when the disk is full.
    """
    check_backend()
    if top_k is not None and top_k < 1:
        raise InputError(f"`top_k` must be at least 1; got {top_k}.")
    requests = RequestFormat(model)

    def infer(request: Tensors) -> Tensors:
        size = tf.shape(tf.nest.flatten(request)[0])[0]
        # A layer that reshapes to -1 fails on an empty batch, so the example stands in for one.
        filled = tf.nest.map_structure(_never_empty, request, requests.example)
        outputs = model.infer(*requests.prepare(filled))
        return {name: rows[:size] for name, rows in outputs.items()}

    with next_version(Path(folder)) as draft:
        check_finite(expected := infer(requests.example))

        # One traced function serves all the signatures, so the graph is stored once. The archive
        # saves the variables that it reads; tracking the model would add the optimizer's.
        endpoints = signatures(tf.function(infer, autograph=False), model.tags, top_k or TOP_K)
        archive = keras.export.ExportArchive()
        for name, endpoint in endpoints.items():
            archive.add_endpoint(name, endpoint, [requests.specs])
        try:
            archive.write_out(str(draft), verbose=False)
            write_warmup(draft, endpoints, requests.example)
        except tf.errors.OpError as error:
            # TensorFlow wraps the system's words as "node path; No space left [Op:SaveV2]".
            cause = error.message.rpartition("; ")[2].partition(" [Op:")[0]
            raise OSError(f"Could not write the export in {folder}: {cause}") from error
        (draft / "assets.extra" / TAG_LIST_NAME).write_bytes(tag_list(model))
        _check(draft, requests.example, expected)
    return Path(folder, draft.name)


def _never_empty(rows: tf.Tensor, example: tf.Tensor) -> tf.Tensor:
    return tf.cond(tf.shape(rows)[0] > 0, lambda: rows, lambda: example)


def _check(version: Path, request: Tensors, expected: Tensors) -> None:
    reloaded = tf.saved_model.load(str(version))
    scores, embedding = (reloaded.signatures[name] for name in ("serving_default", "embedding"))
    check_agreement(scores(**request) | embedding(**request), expected)
