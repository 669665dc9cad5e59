import pytest

from learnstream.simulation import simulate_class, write_class


@pytest.fixture(scope="session")
def simulated_files(tmp_path_factory):
    return write_class(simulate_class(24, seed=3, steps=120), tmp_path_factory.mktemp("class"))
