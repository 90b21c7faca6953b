import pytest

from mfif_experiments.render import builtin


@pytest.fixture(scope="session")
def photos():
    """The built-in training photographs, each with its mask."""
    return builtin.load_training_photos()
