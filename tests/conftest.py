import pytest

from tests.project import Project


@pytest.fixture
def project(tmp_path):
    """An empty folder of a user's, to write campaigns and sources in."""
    return Project(tmp_path)
