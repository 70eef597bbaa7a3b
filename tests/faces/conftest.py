import importlib.util
import os
import tarfile

import numpy as np
import pytest
from PIL import Image

from data_pipelines.faces import landmark_model


@pytest.fixture(scope="session")
def dlib_model():
    """The installed 68-point model. Tests never download it."""
    path = os.environ.get("MLML_LANDMARK_MODEL") or landmark_model.DEBIAN_COPY
    if not (importlib.util.find_spec("dlib") and os.access(path, os.R_OK)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs dlib and libdlib-data")
    return path


@pytest.fixture(scope="session")
def rendered(shared, tmp_path_factory):
    """The rendered faces, in CK+'s layout."""
    folder = tmp_path_factory.mktemp("rendered")
    with tarfile.open(shared / "data/faces/ckplus_rendered.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "ckplus_rendered"


@pytest.fixture(scope="session")
def london(shared, dlib_model):
    """The folder of real faces."""
    return shared / "data/faces/london"


@pytest.fixture
def faceless(tmp_path):
    path = tmp_path / "wall.png"
    Image.fromarray(np.full((90, 120, 3), 128, np.uint8)).save(path)
    return path
