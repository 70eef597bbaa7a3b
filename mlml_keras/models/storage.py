"""The model folder.

`model.keras` holds the whole model, so one rename replaces it. `model.json` repeats its tags and
record for people to read.
"""

import json
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import keras

from data_pipelines.errors import InputError
from data_pipelines.writers.outputs import Outputs, record_of

FORMAT_VERSION = 3

_MODEL, _SUMMARY = "model.keras", "model.json"
_LIBRARIES = ("mlml-keras", "keras", "keras-hub", "tensorflow", "jax", "numpy", "scikit-learn")


def write_model(model: keras.Model, path: Path, about: dict[str, Any], *, overwrite: bool) -> None:
    """Write a `.keras` file, or a folder's model and its summary. Other files are left alone."""
    versions = library_versions()
    summary = {"format": "mlml-keras", "format_version": FORMAT_VERSION, "versions": versions}
    with check_model_folder(path, overwrite=overwrite).drafts() as (draft, *summary_files):
        keras.saving.save_model(model, draft)
        for file in summary_files:
            file.write_text(json.dumps(summary | about, indent=2, ensure_ascii=False), "utf-8")


def read_model(folder: Path) -> keras.Model:
    """The model in a folder, or in a `.keras` file, which holds its optimizer too."""
    path = model_file(folder)
    if not path.is_file():
        raise InputError(f"{folder} is not a model folder: it has no {_MODEL}.")
    try:
        return keras.saving.load_model(path, compile=folder.is_file(), safe_mode=True)
    except Exception as error:  # A damaged archive fails in many ways, and Keras wraps most.
        cause = str(error).rpartition("Exception encountered: ")[2].partition("Full object")[0]
        raise InputError(f"Cannot open the model in {folder}: {cause}") from error


def check_model_folder(
    folder: str | Path, *, overwrite: bool = False, inputs: Iterable[object] = ()
) -> Outputs:
    """Refuse a place to save where that would destroy something. Returns the files to write."""
    folder = Path(folder)
    if folder.suffix == ".keras":
        return Outputs(folder, inputs=inputs, overwrite=overwrite)
    holds_model = (folder / _SUMMARY).exists() or record_of(folder / _MODEL).exists()
    if folder.is_file() or (any(folder.glob("[!.]*")) and not (holds_model or overwrite)):
        raise InputError(f"{folder} exists and is not a model folder. Choose a new or empty one.")
    return Outputs(folder / _MODEL, folder / _SUMMARY, inputs=inputs, overwrite=overwrite)


def model_file(folder: Path) -> Path:
    return folder if folder.is_file() else folder / _MODEL


def library_versions() -> dict[str, str]:
    return {
        name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)
    }


def check_version(format_version: int) -> None:
    if format_version > FORMAT_VERSION:
        raise InputError(
            f"it has format version {format_version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade mlml-keras."
        )
