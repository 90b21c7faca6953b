import pytest


@pytest.fixture
def output_path(tmp_path):
    """A TIFF path that does not exist yet."""
    return tmp_path / "sharp.tif"
