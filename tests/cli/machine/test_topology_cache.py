"""The copy of the live host's topology that saves later runs its discovery. tests/guest changes the hardware."""

import json
import os
import subprocess
import uuid
from pathlib import Path

import pytest

from support.program import PROGRAM
from support.skips import machine_limit

# What tells berth whether a cache is current, and the memory that it reads anew each time.
KERNEL_FILES = [
    "/proc/sys/kernel/random/boot_id",
    "/sys/kernel/uevent_seqnum",
    "/sys/class/net",
    "/sys/devices/system/node/online",
]
pytestmark = pytest.mark.skipif(
    not all(os.access(path, os.R_OK) for path in KERNEL_FILES) or not os.access("/dev/shm", os.W_OK),
    reason=machine_limit("this kernel does not tell enough for a cache"),
)


class Cache:
    """Each program has a file of its own, so a new name keeps other tests out of it."""

    def __init__(self, berth):
        self.berth = berth
        self.program = berth.folder / uuid.uuid4().hex
        self.program.symlink_to(PROGRAM)
        self.path = Path(f"/dev/shm/berth-machine-{os.geteuid()}-{self.program.name}")

    def topology(self, *before, **variables):
        return json.loads(
            subprocess.check_output([*before, self.program, "topo", "--json"], env=self.berth.env | variables)
        )

    def forge_arch(self):
        content = json.loads(self.path.read_text())
        content["draft"][0] = "forged"
        self.path.write_text(json.dumps(content))


@pytest.fixture
def cache(berth):
    cache = Cache(berth)
    cache.topology()
    assert cache.path.exists(), "berth wrote no cache"
    yield cache
    cache.path.unlink()


@pytest.mark.parametrize("before", [[], ["taskset", "-c", str(min(os.sched_getaffinity(0)))]], ids=["free", "bound"])
def test_it_gives_what_discovery_gives(cache, before):
    assert cache.topology(*before) == cache.topology(*before, BERTH_NO_CACHE="1")


def test_it_is_used_only_while_nobody_else_could_have_written_it(cache):
    def is_used():
        cache.topology()
        cache.forge_arch()
        return cache.topology()["arch"] == "forged"

    # Any device that comes or goes on this host outdates it.
    assert any(is_used() for _ in range(20))
    assert cache.topology(BERTH_NO_CACHE="1")["arch"] != "forged"
    cache.path.chmod(0o666)
    assert cache.topology()["arch"] != "forged"


@pytest.mark.parametrize("damage", [lambda text: text[: len(text) // 2], lambda text: text.replace('[["', '[["x', 1)])
def test_a_damaged_one_is_replaced(cache, damage):
    cache.path.write_text(damaged := damage(cache.path.read_text()))
    assert cache.topology() == cache.topology(BERTH_NO_CACHE="1")
    assert cache.path.read_text() != damaged


def test_a_limit_on_file_size_only_does_without_it(cache):
    cache.path.unlink()
    limited = cache.topology("prlimit", "--fsize=0")
    assert list(cache.path.parent.glob(f"{cache.path.name}*")) == []
    assert limited == cache.topology()
