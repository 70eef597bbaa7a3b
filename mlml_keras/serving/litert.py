"""Writing a model as one LiteRT file, for phones and small machines."""

import logging
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from data_pipelines.errors import InputError
from data_pipelines.native_logs import native_errors_hidden
from data_pipelines.writers.outputs import Outputs
from mlml_keras.backbones.conversion import to_litert
from mlml_keras.devices import exact_float32
from mlml_keras.serving.checks import check_agreement, check_backend, check_finite
from mlml_keras.serving.request_formats import RequestFormat, Tensors
from mlml_keras.serving.servable import Servable
from mlml_keras.serving.tag_list import TAG_LIST_NAME, tag_list

logger = logging.getLogger(__name__)


@exact_float32()
def export(model: Servable, file: str | Path, *, overwrite: bool = False) -> Path:
    """Write `model` for one example at a time, in float32, with its tags packed in the file.

    The file appears only after LiteRT has run it and given the model's own scores.

    Raises:
        InputError: if that would replace a user's file, or LiteRT cannot run the model rightly.
    """
    check_backend()
    if Path(file).suffix != ".tflite":
        raise InputError(f"A LiteRT file's name must end in .tflite; got {file}.")
    outputs, requests = Outputs(file, overwrite=overwrite), RequestFormat(model)
    inputs = tf.nest.map_structure(lambda rows: rows[:1], requests.prepare(requests.example)[0])
    check_finite(expected := model.infer(inputs))

    if model.detail > 1:
        logger.warning("The file scores one view. Run it on each tile too, and take the highest.")
    # LiteRT has no image decoder, so it takes what the model itself takes.
    name = {"images": "pixels", "features": "features"}.get(model.input_kind)
    example: Tensors = {name: inputs} if name else inputs

    def infer(**parts: tf.Tensor) -> Tensors:
        return model.infer(parts[name] if name else parts)

    specs = {key: tf.TensorSpec(part.shape, name=key) for key, part in example.items()}
    with outputs.drafts() as (draft,):
        draft.write_bytes(to_litert(infer, **specs))
        with ZipFile(draft, "a") as packed:  # As LiteRT's own tools pack a file of labels.
            packed.writestr(TAG_LIST_NAME, tag_list(model))
        with native_errors_hidden():
            run = Interpreter(model_content=draft.read_bytes()).get_signature_runner()
            reloaded = run(**tf.nest.map_structure(np.asarray, example))
        check_agreement(reloaded, expected)
    return Path(file)
