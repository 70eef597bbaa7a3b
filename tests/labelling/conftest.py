import pytest

from tests.support.trained import photo_tagger


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return photo_tagger(tmp_path_factory.mktemp("photos"))
