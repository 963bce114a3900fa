import os
from pathlib import Path

import pytest

from guest.kernel import NO_CGROUPS
from guest.machine import Guest, until
from support.program import BUILD


@pytest.fixture(scope="session")
def booted(tmp_path_factory):
    if "BERTH_GUEST" not in os.environ:
        pytest.skip("./dev test guest builds the image that this needs")
    with Guest(Path(os.environ["BERTH_GUEST"]), BUILD, tmp_path_factory.mktemp("guest")) as guest:
        guest.await_boot()
        yield guest


@pytest.fixture
def guest(booted):
    """All tests share one boot, so each leaves no job, service, ledger or config behind."""
    yield booted
    booted.sh(
        f"""
        pkill -CONT -x '.keeper.' || true
        {until("! pkill -9 -x 'toucher|berth' && ! pgrep -x '.keeper.'")}
        if [ -e /run/berth/berthd.sock ]; then
            {until(NO_CGROUPS)}
            systemctl stop berthd.socket berthd.service
            systemctl reset-failed
        fi
        {until(NO_CGROUPS)}
        rm -rf /var/lib/berth /etc/berth /var/tmp/berth-* /root/.local/state/berth /home/*/.local/state/berth /tmp/job-*
        """
    )
