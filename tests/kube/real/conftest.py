import os
from pathlib import Path

import pytest

from kube.real.control_plane import ControlPlane


@pytest.fixture(scope="session")
def programs():
    if "BERTH_KUBERNETES" not in os.environ:
        pytest.skip("./dev test kube installs the programs that this needs")
    return Path(os.environ["BERTH_KUBERNETES"])


@pytest.fixture(scope="module")
def plane(programs, tmp_path_factory):
    """An API server with berth's manifests applied. No scheduler runs yet."""
    with ControlPlane(programs, tmp_path_factory.mktemp("plane")) as plane:
        plane.install()
        yield plane
