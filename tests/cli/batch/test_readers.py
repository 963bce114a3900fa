"""Options and scripts of qsub and sbatch, as requests."""

import csv
import shlex

import pytest

from support.batch import CAMPUS, meaning, request, words
from support.program import ROOT, SHARED, needs_shared

ONE = "cores: 1, smt: off, ranks: 1"
MEANINGS = {
    "-l nodes=1:ppn=12": "cores: 12, smt: off, ranks: 12",
    "-lnodes=1:ppn=4:ib:gpus=2": "cores: 4, smt: off, ranks: 4, devices: {gpu: 2}, host-has: {properties: [ib]}",
    "-l nodes=3:ppn=8,pmem=1gb": "tasks: [{cores: 8, smt: off, ranks: 8, mem: 8Gi, tasks: 3}], hosts: 1-3",
    "-l nodes=2:ppn=8+smp:ppn=4,mem=20gb": """hosts: 1-3, tasks: [{cores: 8, smt: off, ranks: 8, mem: 8Gi, tasks: 2},
        {cores: 4, smt: off, ranks: 4, mem: 4Gi, tasks: 1, host-has: {name: [smp]}}]""",
    "-l nodes=4:ppn=8,flags=sharedmem": "cores: 32, smt: off, ranks: 32",
    "-l procs=20": "cores: 20, smt: off, ranks: 20, hosts: any",
    "-l procs=5,tpn=2": """hosts: any, tasks-per-host: 1,
        tasks: [{cores: 2, smt: off, ranks: 2, tasks: 2}, {cores: 1, smt: off, ranks: 1, tasks: 1}]""",
    "-l mem=512KW": ONE + ", mem: 4Mi",
    "-l mem=010gb": ONE + ", mem: 10Gi",
    "-l mem=1gb,vmem=8gb": ONE + ", mem: 1Gi",
    "-l mem=1gb -l mem=2gb": ONE + ", mem: 2Gi",
    "-l walltime=10:30": ONE + ", time: '0:10:30'",
    "-l walltime=300:00:00": ONE + ", time: '300:00:00'",
    "-l partition=commodity:smp": ONE + ", partition: [commodity, smp]",
    "-l naccesspolicy=singlejob": ONE + ", exclusive: host",
    "-l procs_bitmap=1011": "cpu-list: '0-1,3', ranks: 3, exclusive: host, host-has: {cpus: 4-}",
    "-l nodes=1:ppn=4 --smt share": "cpus: 4, smt: share, ranks: 4",
    "-L tasks=1:lprocs=4:usethreads:memory=2048": "cpus: 4, smt: share, ranks: 4, mem: 2Mi",
    "-L tasks=1:lprocs=2:place=core=4": "cores: 4, smt: off, ranks: 2",
    "-L tasks=1:lprocs=all:place=node": "cores: 1-, smt: off, exclusive: host",
    "-L tasks=4:lprocs=2:maxtpn=3": """hosts: any, tasks-per-host: 1-3,
        tasks: [{cores: 2, smt: off, ranks: 2, tasks: 4}]""",
    "-L tasks=2:lprocs=4:place=numanode": """hosts: any, exclusive-tasks: true, tasks: [{cores: 4, smt: off, ranks: 4,
        numa-nodes: 1, exclusive: numa, policy: {memory: restricted}, tasks: 2}]""",
    "-l select=2:ncpus=8:mpiprocs=2:mem=4gb -l place=pack": """
        tasks: [{cores: 8, smt: off, ranks: 2, mem: 4Gi, tasks: 2}]""",
    "-l select=2:ncpus=4 -l place=exclhost:scatter": """hosts: any, tasks-per-host: 1,
        tasks: [{cores: 4, smt: off, ranks: 1, exclusive: host, tasks: 2}]""",
    "-c 4 --mem=2000 -t 1-2": "cpus: 4, ranks: 1, mem: 2000Mi, time: '26:00:00'",
    "-c4 --mem-per-cpu 1G --hint=nomultithread -t 90": "cores: 4, smt: off, ranks: 1, mem: 4Gi, time: '1:30:00'",
    "-N2 --ntasks-per-node=4 --mem=8G": "tasks: [{cpus: 1, ranks: 1, mem: 2Gi, tasks: 8}], hosts: 2, tasks-per-host: 4",
    "-n 6 -C 'ib&fast' -p smp": """tasks: [{cpus: 1, ranks: 1, tasks: 6}], hosts: any, partition: [smp],
        host-has: {properties: [ib, fast]}""",
    "-c1 --gres=gpu:1,gpu:2": "cpus: 1, ranks: 1, devices: {gpu: 2}",
    "-n1 -B 2:8": "cpus: 1, ranks: 1, host-has: {sockets: 2-, cores-per-socket: 8-}",
    "-N1 -n4 --gres=gpu:a100:1": "cpus: 4, ranks: 4, devices: {gpu: 1}, host-has: {properties: [a100]}",
    "-c2 --gres=gpu --gres-flags=enforce-binding --mem-bind=local": """cpus: 2, ranks: 1, devices: {gpu: 1},
        policy: {memory: restricted, gpu: restricted}""",
}


@pytest.mark.parametrize("line", MEANINGS)
def test_options_mean_what_their_system_means(berth, line):
    assert meaning(berth, line) == request(MEANINGS[line])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-l nodes=0", "-l nodes: expected a number from 1"),
        ("-l nodes=1:ppn=x", '-l nodes: ppn: expected a number from 1 to 1000000, found "x"'),
        ("-l nodes=1:ppm=4", "ppm: expected ppn=N"),
        ("-l nodes=1+", "expected a count or a host"),
        ("-l nodes=1000000:ppn=1000000", "more than 1000000 slots"),
        ("-l nodes=2,procs=4", "only one of nodes, procs and ncpus"),
        ("-l mem=1.5gb", '-l mem: expected a whole number with b, kb, mb, gb or tb, up to 1pb, found "1.5gb"'),
        ("-l waltime=10", 'did you mean "walltime"'),
        ("-l walltime=1:", "-l walltime: expected a time"),
        ("-l naccesspolicy=singleuser", '"singleuser" is not supported'),
        ("-l procs_bitmap=012", "expected digits 0 and 1"),
        ("-l nodes=2 -l select=1", "cannot be mixed with select"),
        ("-l nodes=2 -L tasks=1", "cannot be mixed with -L"),
        ("-L lprocs=2", "expected tasks=N first"),
        ("-L tasks=1:lprocs=all", "all goes with place=node"),
        ("-l select=1:ncpus=2:ncpus=3", "given twice in one chunk"),
        ("-l select=1 -l place=group=rack", "group: not supported"),
        ("-l", "-l: needs a value"),
        ("-l select=1:ncpu=2", 'did you mean "ncpus"'),
        ("-l memory=1gb", 'did you mean "mem"'),
        ("-l nodes=1 -W umask=9", "an octal mask"),
        ("-l nodes=1 -W depends=after:1", 'did you mean "depend"'),
        ("-n 2 --mem=1G --mem-per-cpu=1G", "--mem is given too"),
        ("-n1 -t 1:2:3:4", "--time: expected MINUTES"),
    ],
)
def test_what_would_change_the_result_is_an_error(berth, line, message):
    assert message in berth.error("plan", "--machine", CAMPUS, *words(line))


def test_all_that_is_harmless_shares_one_warning(berth):
    done = berth.run("plan", "--machine", CAMPUS, *words("-l nodes=1,cput=1:00,nice=3 -k oe"))
    assert done.stderr == "berth: warning: no effect on the placement: -k, -l cput, -l nice\n"


def test_the_site_says_whether_a_slot_is_a_thread(berth):
    plan = ("plan", "--machine", {"numa": [{"cores": 2, "threads": 2, "memory": "1Gi"}]}, "-l", "nodes=1:ppn=2")
    cores = berth.json(*plan)
    threads = berth.json(*plan, "--config", {"slots": "threads"})
    assert (cores["cpus"], cores["held"]) == ("0,2", "0-3")
    assert (threads["cpus"], threads["held"]) == ("0-1", "0-1")


PBS = """#!/bin/sh
# A comment
#PBS -N "wing tip" -l nodes=1:ppn=4   # why
##PBS -l mem=1tb
# PBS -l mem=1tb

  #PBS -l mem=2gb
#BERTH --policy memory=restricted --sockets=2
./solver
"""
PBS_MEANING = "cores: 4, smt: off, ranks: 4, sockets: 2, mem: 2Gi, policy: {memory: restricted}"


@pytest.mark.parametrize(
    "saved",
    [
        PBS.encode(),
        PBS.replace("\n", "\r\n").encode(),
        PBS.encode("utf-8-sig"),
        PBS.rstrip().encode(),
    ],
    ids=["clean", "crlf", "bom", "no-final-newline"],
)
def test_a_script_as_it_was_saved(berth, saved):
    assert meaning(berth, ["--request", berth.file(saved)]) == request(PBS_MEANING)


def test_the_command_line_overrides_a_script_one_resource_at_a_time(berth):
    line = ["--request", berth.file(PBS), "-l", "mem=3gb", "--policy", "memory=best-effort"]
    assert meaning(berth, line) == request("cores: 4, smt: off, ranks: 4, sockets: 2, mem: 3Gi")


def test_a_script_for_sbatch(berth):
    script = berth.file("#!/bin/bash\n#SBATCH -c 4 --job-name=x\n#SBATCH --mem 1G\n#BERTH --hugepages 2Mi=8\ntrue\n")
    assert meaning(berth, ["--request", script]) == request("cpus: 4, ranks: 1, mem: 1Gi, hugepages: {2Mi: 8}")


def test_a_directive_after_the_first_command_is_reported(berth):
    late = berth.run("plan", "--machine", CAMPUS, "--request", berth.file("#PBS -l procs=2\ntrue\n#PBS -l mem=9tb\n"))
    assert "#PBS after the first command" in late.stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("#!/bin/sh\n\n#PBS -l mem=lots\n", "job:3: -l mem: expected"),
        ("#PBS -N 'open\n", "job:1: #PBS: a quote is not closed"),
        ("#PBS -l\n#PBS nodes=2\n", "job:1: -l: needs a value"),
        ("#PBS --cores 2\n", "berth's own go on a #BERTH line"),
        ("#SBATCH --ntask=2\n", "did you mean --ntasks?"),
        ("#PBS -l procs=2\n#BERTH --polcy none\n", 'job:2: #BERTH --polcy: unknown request key "polcy"'),
        ("#PBS -l procs=2\n#BERTH --smt maybe\n", "job:2: smt: "),
        ("#BERTH --smt on\n#BERTH --smt maybe\n", "job:2: smt: "),
        ("#BERTH --policy strict\n#BERTH --cores 1\n", "job:1: policy"),
        ("#PBS -l gpus=1,ngpus=2\n", "job:1: -l ngpus: expected only one of gpus and ngpus"),
        ("#PBS -l walltime=1:9999999999\n", "job:1: -l walltime: expected a shorter time"),
        ("#SBATCH -n1 --gpus=4 --gpus-per-task=2\n", "job:1: --gpus: 4 is not --gpus-per-task for 1 task"),
        ("#!/bin/sh\ntrue\n#BERTH --policy restricted\n", "job:3: #BERTH: directives have to come before"),
    ],
)
def test_a_fault_in_a_script_names_its_line(berth, script, message):
    assert message in berth.error("plan", "--machine", CAMPUS, "--request", berth.file(script, "job"))


def test_run_takes_the_options_too(berth):
    done = berth.run("run", "-l", "nodes=1:ppn=1,walltime=5:00", "--", "nproc")
    assert done.stdout == "1\n"


def test_the_example_script(berth):
    answer = berth.json("plan", "--machine", CAMPUS, "--request", ROOT / "examples" / "batch" / "solver.pbs")
    assert (answer["host"], answer["cpus"]) == ("medium01", "0-11")


@needs_shared
def test_each_real_string_is_read_or_its_cause_is_named(berth):
    causes = {}
    with (SHARED / "samples" / "resource-strings.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for row in rows:
        prefix = "#SBATCH" if row["dialect"] == "slurm" else "#PBS"
        script = berth.file(f"#!/bin/sh\n{prefix} {row['string']}\n", "job")
        done = berth.run("convert", "--to", "berth", "--machine", CAMPUS, "--request", script, status=None)
        if done.returncode:
            causes[done.stderr.split(": ")[2]] = done.returncode
        else:
            assert meaning(berth, shlex.split(row["string"], comments=True)) == meaning(berth, ["--request", script])
    assert len(rows) > 30
    assert causes == {"-l naccesspolicy": 2, "-L lproces": 2}
