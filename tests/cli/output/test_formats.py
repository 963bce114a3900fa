"""What people and other tools read."""

import os
import pty
import re
import subprocess

import pytest

from support.jobs import needs_memory_policies
from support.program import EXAMPLES, ids

COMMANDS = [
    "topo",
    "plan",
    "run",
    "alloc",
    "exec",
    "release",
    "cancel",
    "list",
    "history",
    "audit",
    "doctor",
    "metrics",
    "drain",
    "resume",
    "replay",
]
RAN = ["--machine", EXAMPLES / "ran.yaml"]
SERVER = {
    "name": "server",
    "numa": [
        {"cores": ["0,200", "1,201"], "memory": "8G"},
        {"socket": 1, "cores": ["2,202", "3,203"], "memory": "8G", "hugepages": {"1Gi": 4}},
    ],
    "devices": [
        {"name": "ens1", "kind": "nic", "numa": 1, "pci": "0000:81:00.0"},
        {"name": "gpu0", "kind": "gpu", "numa": 1, "uuid": "GPU-aa"},
        {"name": "gpu1", "kind": "gpu", "numa": 1, "uuid": "GPU-bb"},
    ],
}
FUNCTION = "--cores 2 --smt off --mem 1G --hugepages 1Gi=2 --device nic=1,gpu=2"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(berth, command):
    assert re.search(rf"^  {command} ", berth.run("--help").stdout, re.M)
    text = berth.run(command, "--help").stdout
    assert "--json" in text
    assert f"berth {command}" in text.partition("Examples:")[2]


def test_an_unknown_command(berth):
    assert 'did you mean "release"?' in berth.error("relase")


@pytest.mark.parametrize(
    ("flags", "name", "line"),
    [
        (FUNCTION, "numactl", "--physcpubind=2-3 --membind=1"),
        (FUNCTION, "docker", "--cpuset-cpus=2-3 --cpuset-mems=1 --memory=1073741824 --gpus='\"device=GPU-aa,GPU-bb\"'"),
        (FUNCTION, "dpdk", "-l 2-3 --socket-mem 0,2048 -a 0000:81:00.0"),
        ("--cores 1 --mem 64M", "dpdk", "--lcores 0@0,1@200 --no-huge -m 64 --no-pci"),
        ("--cores 4 --mem 1G --mem-mode interleave", "numactl", "--physcpubind=0-3,200-203 --interleave=0-1"),
        ("--cores 2 --tasks 2", "rankfile", "rank 0=server slot=0-1\nrank 1=server slot=2-3"),
    ],
)
def test_formats_for_other_tools(berth, flags, name, line):
    assert berth.run("plan", "--machine", SERVER, *flags.split(), "--format", name).stdout == line + "\n"


@pytest.mark.parametrize(
    ("flags", "name", "omitted"),
    [
        (FUNCTION, "numactl", "the amount of memory, the number of huge pages, ens1, gpu0, gpu1"),
        (FUNCTION, "docker", "the number of huge pages, ens1"),
        (FUNCTION, "dpdk", "the amount of memory, the memory's nodes, gpu0, gpu1"),
        (FUNCTION, "env", None),
        ("--cores 1 --mem 1G --mem-mode interleave", "docker", "the memory's mode"),
        ("--cores 1 --mem 1G", "rankfile", "the amount of memory, the memory's nodes"),
        ("--cores 1 --tasks 2", "env", "each task's own share"),
        ("--cores 1", "numactl", None),
    ],
)
def test_a_format_says_what_it_leaves_out(berth, flags, name, omitted):
    due = [f"berth: warning: this format leaves out {omitted}"] if omitted else []
    request = ["--machine", SERVER, "--format", name]
    for done in (berth.run("alloc", "--name", "a", *flags.split(), *request), berth.run("list", "a", *request)):
        assert [line for line in done.stderr.splitlines() if "warning" in line] == due


@needs_memory_policies
def test_numactl_takes_its_format(berth):
    request = ["--cpus", 1, "--mem", "64M"]
    flags = berth.run("plan", *request, "--format", "numactl").stdout.split()
    done = subprocess.run(["numactl", *flags, "cat", "/proc/self/status"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert re.search(r"Cpus_allowed_list:\s*(\S+)", done.stdout)[1] == berth.json("plan", *request)["cpus"]


def test_a_shell_reads_the_env_format_as_text(berth):
    name = 'it\'s $(touch pwned) `x` "y"'
    script = berth.run("alloc", "--machine", SERVER, "--name", name, *FUNCTION.split(), "--format", "env").stdout
    shown = subprocess.run(["sh", "-c", script + "env"], capture_output=True, text=True, cwd=berth.folder, check=True)
    variables = dict(line.split("=", 1) for line in shown.stdout.splitlines() if "=" in line)
    due = {
        "BERTH_NAME": name,
        "BERTH_CPUS": "2-3",
        "BERTH_HELD": "2-3,202-203",
        "BERTH_HUGEPAGES": "1Gi=2",
        "BERTH_DEVICES": "ens1,gpu0,gpu1",
        "OMP_NUM_THREADS": "2",
        "CUDA_VISIBLE_DEVICES": "GPU-aa,GPU-bb",
        "ROCR_VISIBLE_DEVICES": "",
    }
    assert {key: variables[key] for key in due} == due


def test_an_existing_grant_can_be_printed_again(berth):
    first = berth.run("alloc", *RAN, "--name", "db", "--cores", 2, "--mem", "1G", "--format", "docker").stdout
    assert berth.run("list", "db", *RAN, "--format", "docker").stdout == first
    assert "expected its NAME" in berth.error("list", *RAN, "--format", "docker")


def test_this_hosts_berth_state_does_not_stop_questions_about_a_file(berth):
    berth.run("alloc", "--name", "live")
    done = berth.run("plan", *RAN, "--cores", 38)
    assert "passing over BERTH_STATE" in done.stderr
    assert "live host" in berth.error("alloc", *RAN, "--name", "described")


def test_a_refusal_leaves_a_tool_nothing_to_misread(berth):
    done = berth.run("plan", *RAN, "--cores", 99, "--format", "env", status=69)
    assert done.stdout == ""
    assert done.stderr.startswith("berth: never: ")


def test_the_map_shows_who_holds_what(berth):
    berth.run("alloc", *RAN, "--name", "du1", "--cores", 3, "--hugepages", "1Gi=16", "--device", "vf:fronthaul=1")
    berth.run("alloc", *RAN, "--name", "probe", "--cpu-list", 2)
    berth.run("drain", *RAN, "cpu:78-79")
    text = berth.run("topo", *RAN).stdout
    assert re.search(r"^0 +0 +0-39 +#\+\.{18} +18/20 ", text, re.M)
    assert re.search(r"^1 +1 +40-79 +#aaa\.{15}! +15/20 .* 48/64 x 1Gi$", text, re.M)
    assert "7/8 free of fronthaul" in text
    assert "a du1" in text
    machine = berth.json("topo", *RAN)
    assert ids(machine["free_cpus"]) == ids("3-39,48-77")
    assert [device["name"] for device in machine["devices"] if device["holder"] == "du1"] == ["fronthaulv0"]


@pytest.mark.parametrize(("settings", "colored"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_color_is_for_terminals_that_want_it(berth, settings, colored):
    berth.run("alloc", *RAN, "--name", "a")
    assert "\033" not in berth.run("topo", *RAN).stdout
    reader, terminal = pty.openpty()
    env = berth.env | {"TERM": "xterm", "NO_COLOR": ""} | settings
    berth.run("topo", *RAN, env=env, capture_output=False, stdout=terminal)
    os.close(terminal)
    with open(reader, "rb", buffering=0) as screen:
        shown = b""
        while b" a\r\n" not in shown:
            shown += screen.read(4096)
    assert (b"\033[" in shown) == colored


def test_an_answer_that_cannot_be_written_is_a_failure(berth):
    with open("/dev/full", "w") as full:
        done = berth.run("plan", *RAN, capture_output=False, stdout=full, stderr=subprocess.PIPE, status=1)
    assert "No space left" in done.stderr
