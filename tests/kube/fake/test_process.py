"""berth-kube as a process: its signals, its metrics, and the host's clock."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from support.extender import KUBE, send
from support.kube_host import AgentApi, Host, pod
from support.program import ROOT, ids, wait_until

BACKWARDS = r"""
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    static _Atomic long calls;
    long result = syscall(SYS_clock_gettime, clock, now);

    if (clock == CLOCK_REALTIME)
        now->tv_sec -= 3600 * calls++;
    return result;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_agent_reconnects_and_publishes_while_the_clock_is_set_back(berth):
    library = berth.folder / "backwards.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library], input=BACKWARDS, text=True, check=True)
    sanitizer = berth.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    berth.env |= {"LD_PRELOAD": str(library), "ASAN_OPTIONS": sanitizer}
    with AgentApi() as api, Host(berth, api) as host:
        api.fail("publish", 500)
        host.start().runtime.connect()
        assert api.published("grants")["grants"] == []
        assert len(ids(host.run(pod("radio", cpus=2)).cpus)) == 2


def test_describe_can_be_ended_while_it_waits_for_input(berth):
    os.mkfifo(berth.folder / "config")

    def open_for_writing():
        try:
            return os.open(berth.folder / "config", os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return None

    with subprocess.Popen(
        [KUBE, "describe", "--config", berth.folder / "config", "--kubelet-dir", berth.folder], env=berth.env
    ) as process:
        with open(wait_until(open_for_writing, "it to read its config"), "wb"):
            process.terminate()
        assert process.wait(30) == -signal.SIGTERM


def test_the_manual_lists_each_metric_of_berth_kube(extender, berth):
    with Host(berth) as host:
        served = send(extender.status, "GET", "/metrics")[1] + host.start().get("/metrics")[1]
    names = re.compile(r"berth_(?:agent|scheduler)_\w+")
    assert set(names.findall(served)) == set(names.findall((ROOT / "docs/reference/kubernetes.md").read_text()))
