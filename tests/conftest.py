import pytest

pytest.register_assert_rewrite("support")

from support.program import Berth  # noqa: E402


@pytest.fixture
def berth(tmp_path):
    return Berth(tmp_path)
