"""NumPy archives of `features`, `labels` and `tags`."""

from pathlib import Path

import numpy as np

from data_pipelines.errors import InputError
from data_pipelines.readers.faults import parsing
from data_pipelines.readers.features import FeatureFile


def read_npz(path: Path) -> FeatureFile:
    with (
        parsing("an .npz of numbers and strings (Python objects are never unpickled)"),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as archive,
    ):
        if "features" not in archive:
            raise InputError(
                f"Expected arrays `features`, `labels` and `tags`; got {archive.files}."
            )
        tags = archive["tags"].astype(str).ravel().tolist() if "tags" in archive else None
        return FeatureFile(archive["features"], archive.get("labels"), tags)
