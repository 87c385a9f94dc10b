import pytest

from install_support import make


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has been moved from where it was made."""
    folder = tmp_path_factory.mktemp("installed")
    make("install", f"PREFIX={folder}/first")
    return (folder / "first").rename(folder / "moved")
