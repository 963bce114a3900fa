import pytest

pytest.register_assert_rewrite("support")

from support.jobs import Jobs  # noqa: E402
from support.program import Berth  # noqa: E402
from support.shim import Shim  # noqa: E402


@pytest.fixture
def berth(tmp_path):
    return Berth(tmp_path)


@pytest.fixture
def jobs(berth):
    with Jobs(berth) as jobs:
        yield jobs


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    return Shim(tmp_path_factory.mktemp("shim"))
