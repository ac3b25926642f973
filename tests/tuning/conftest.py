import pytest

from tests.random_model import save_random_model


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("base"))
