import pytest
import tiny_safety


@pytest.fixture(scope="session")
def tiny_safety_settings(tmp_path_factory):
    return tiny_safety.save_encoder(tmp_path_factory.mktemp("encoder"))
