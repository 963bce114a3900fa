import os
from pathlib import Path

import pytest

from guest.machine import Guest
from support.program import BUILD


@pytest.fixture(scope="session")
def booted(tmp_path_factory):
    if "BERTH_GUEST" not in os.environ:
        pytest.skip("./dev test guest builds the image that this needs")
    guest = Guest(Path(os.environ["BERTH_GUEST"]), BUILD, tmp_path_factory.mktemp("guest"))
    try:
        guest.await_boot()
        yield guest
    finally:
        guest.stop()


@pytest.fixture
def guest(booted):
    """All tests share one boot, so each leaves no job, ledger or config behind."""
    yield booted
    booted.sh(
        """
        pkill -9 -x toucher || true
        while pgrep -x 'toucher|berth|\\(keeper\\)' >/dev/null; do sleep 0.1; done
        while [ -n "$(find /sys/fs/cgroup -name 'berth-*')" ]; do sleep 0.1; done
        rm -rf /var/lib/berth /etc/berth /var/tmp/berth-* /home/*/.local/state/berth /tmp/job-*
        """
    )
