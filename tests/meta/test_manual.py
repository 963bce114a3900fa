"""The README and the docs, held against the program. support/manual.py says which suite runs which command."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from support.batch import meaning
from support.daemon import ALL_CPUS, waiters
from support.manual import PAGES, STAND_IN, SUITES, blocks, scripts_of, shown, yaml_in
from support.program import BUILD, EXAMPLES, ROOT, ids, is_sanitized, wait_until

REQUEST = "plan --machine examples/machines/edge.yaml --request"
CONFIG = "topo --machine host.json --config"
# The command that reads each block of YAML, by its page and section.
READERS = {
    block: reader
    for reader, page, section in [
        (REQUEST, "reference/requests", None),
        (REQUEST, "reference/files", "Schemas"),
        ("topo --machine", "concepts", None),
        ("topo --machine", "reference/files", "Machines"),
        ("topo --machine", "reference/files", "Clusters"),
        ("simulate --jobs 20 --machine host.json --mix", "guide/planning", None),
        (CONFIG, "reference/files", "Site config"),
        (CONFIG, "reference/daemon", None),
        (CONFIG, "guide/host", None),
        (CONFIG, "guide/batch", None),
    ]
    for block in yaml_in(page, section)
}
HOST = {
    "numa": [{"cores": 16, "memory": "4Gi"}] * 3,
    "devices": [{"name": "ens1f0", "kind": "nic"}, {"name": "gpu0", "kind": "gpu"}],
}
TRACE = "".join(
    f"{job} {30 * job} 0 60 {cpus} -1 -1 {cpus} 60 -1 1{' -1' * 7}\n" for job, cpus in enumerate((4, 16), 1)
)


@pytest.fixture
def shell(berth):
    """Runs a script in a folder that has the files which the docs speak of."""
    (berth.folder / "examples").symlink_to(ROOT / "examples")
    berth.file(HOST, "host.json")
    berth.file(shown("concepts", "# lab.yaml", "yaml").text, "lab.yaml")
    for name in "small.yaml", "smp.yaml":
        shutil.copy(EXAMPLES / name, berth.folder)
    berth.file(gzip.compress(TRACE.encode()), "jobs.swf.gz")
    env = berth.env | {"PATH": f"{BUILD}:{os.environ['PATH']}"}

    def run(script, check=True):
        options = {"env": env, "cwd": berth.folder, "stdin": subprocess.DEVNULL, "text": True, "timeout": 120}
        done = subprocess.run(["sh", "-ec", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert not check or done.returncode == 0, done.stdout
        return done.stdout

    return run


def test_some_suite_runs_each_block_of_shell():
    claimed = [str(block) for suite in SUITES for block in scripts_of(suite)]
    assert sorted(claimed) == sorted(map(str, blocks("sh")))


@pytest.mark.parametrize("block", blocks("console"), ids=str)
def test_a_session_shows_what_berth_prints(shell, block):
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text, re.M)
    assert steps
    assert [shell(command, check=False) for command, _ in steps] == [output for _, output in steps]


def test_each_block_of_yaml_is_read_here_or_by_the_kube_suite():
    pod = shown("guide/kubernetes", "# du.yaml", "yaml").text
    left = [block for block in blocks("yaml") if block not in READERS and not block.page.endswith("/kubernetes")]
    assert [str(block) for block in left if block.text not in pod] == []


@pytest.mark.parametrize("block", READERS, ids=str)
def test_berth_reads_each_file_that_is_shown(berth, shell, block):
    berth.file(block.text.replace("smp.xml", "smp.yaml").replace("operators", "0").replace("batch:", "root:"), "shown")
    assert "warning" not in shell(f"berth {READERS[block]} shown")


def test_the_first_command_of_the_readme_binds_its_program(berth, shell):
    berth.file(STAND_IN, "app")
    shell("chmod +x app\n" + shown("README", "--mem 1G -- ./app").text)
    (job,) = berth.json("history")
    assert (berth.folder / "ran").read_text().split() == ["app", job["cpus"], job["cpus"]]


def test_the_sweep_of_the_queue_guide_runs_before_its_report(berth, shell):
    berth.file('#!/bin/sh\necho "index $1"\n', "app")
    output = shell("chmod +x app\n" + shown("guide/queue", "--array").text)
    assert output.splitlines() == ["sweep", "report", "index 1", "index 2", "index 3"]
    assert [job["name"] for job in berth.json("history")] == ["sweep[1]", "sweep[2]", "sweep[3]", "report"]


def build_with_the_library(berth, shell, source):
    berth.file(source, "first.c")
    # A library that was built with the sanitizers loads only into a program that has them too.
    compiler = "clang -fsanitize=address,undefined" if is_sanitized() else "cc"
    shell(f"{compiler} -Wall -Wextra -Werror -I{ROOT}/include first.c -L{BUILD} -Wl,-rpath,{BUILD} -lberth")


def test_the_first_program_of_the_library_plans(berth, shell):
    build_with_the_library(berth, shell, shown("library", "int main", "c").text)
    cpu = min(ids(berth.json("plan", "--cores", "1", "--mem", "64M")["cpus"]))
    assert shell("./a.out") == f"the first CPU would be {cpu}\n"


# It lives on after take(), so that only freeing the wait can have taken it out of the queue.
CALLER_OF_TAKE = """
static void on_signal(int number) { (void)number; }
int main(void) {
    berth_request *request = berth_request_new();
    berth_config *config; berth_machine *machine; berth_ledger *ledger; berth_job *job; berth_answer *answer;
    berth_error error;
    signal(SIGINT, on_signal);
    if (berth_request_set(request, "wait", "forever", NULL) || berth_config_load(NULL, &config, NULL) ||
        berth_machine_load(NULL, NULL, config, &machine, NULL) || berth_job_compile(request, machine, &job, NULL) ||
        berth_ledger_open(NULL, machine, BERTH_OPEN_CREATE, &ledger, NULL))
        return 1;
    puts(take(ledger, job, &answer, &error) == BERTH_OK ? berth_answer_name(answer) : error.message);
    fflush(stdout);
    for (;;)
        pause();
}
"""


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_wait_of_the_library_ends_with_room_or_a_signal(berth, either_way, jobs, shell, interrupted):
    headers = "".join(f"#include <{name}.h>\n" for name in ("berth/berth", "poll", "signal", "stdio", "unistd"))
    build_with_the_library(berth, shell, headers + shown("library", "berth_wait_step", "c").text + CALLER_OF_TAKE)
    berth.run("alloc", "--name", "all", *ALL_CPUS)
    program = jobs.popen([berth.folder / "a.out"], stdout=subprocess.PIPE, text=True)
    wait_until(lambda: waiters(berth) == ["db"], "the program to queue")
    if interrupted:
        # A signal between two polls is lost, as in any such loop.
        wait_until(lambda: program.send_signal(signal.SIGINT) or not waiters(berth), "the program to give up")
    else:
        berth.run("release", "all")
    assert program.stdout.readline() == ("interrupted\n" if interrupted else "db\n")
    assert [entry["name"] for entry in berth.json("list")] == (["all"] if interrupted else ["db"])


def test_the_library_page_names_only_what_the_header_has():
    names = re.compile(r"\b(?:berth|BERTH)_\w+")
    header = (ROOT / "include/berth/berth.h").read_text()
    assert set(names.findall((ROOT / "docs/library.md").read_text())) - set(names.findall(header)) == set()


def test_the_simulations_run(berth, shell):
    assert "model:first-fit" in shell(shown("guide/planning", "berth simulate").text)
    assert "restricted" in (berth.folder / "report.html").read_text()


def test_the_directives_are_read(berth):
    request = meaning(berth, ["--request", berth.file(shown("reference/requests", "#BERTH").text, "job.pbs")])
    assert (request["cores"], request["policy"]["memory"]) == ("12", "restricted")


def test_the_events_are_replayed(berth):
    events = [json.loads(line) for line in shown("reference/cli", '"alloc"', "json").text.splitlines()]
    assert len(berth.replay(EXAMPLES / "edge.yaml", events)) == len(events)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_each_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", (ROOT / "README.md").read_text(), re.M)
    assert sorted(ROOT / path for path in [*listed, "README.md", "CHANGELOG.md"]) == sorted(PAGES)
