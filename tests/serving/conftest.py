import pytest

from mlml_keras.serving.export import export
from tests.serving import tiny_models


@pytest.fixture(scope="session")
def image_model():
    return tiny_models.image_model()


@pytest.fixture(scope="session")
def image_export(image_model, tmp_path_factory):
    return export(image_model, tmp_path_factory.mktemp("exports") / "photos")
