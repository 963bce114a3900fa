"""Plain sbatch and srun, with the SPANK and job_submit plugins. The hosts are made up, so nothing is bound here."""

import random
import re
import sqlite3

import pytest

from support.batch import words
from support.jobs import rewrite_grants
from support.program import PROGRAM, ids, wait_until

GI = 1 << 30
STRICT = "--berth-policy=cpu=single-numa-node,memory=single-numa-node"


def devices(grant):
    return [(device["name"], device["local"]) for device in grant["devices"]]


def test_slurms_cores_become_the_kernels_cpus(slurm, sbatch):
    job = sbatch("-p radio -c 4 --mem 1G -m block:block")
    grant = slurm.grant(job)
    assert slurm.cpus_by_host(job) == {"radio": ids("0-3")}
    assert (grant["cpus"], grant["memory"], grant["kind"]) == ("0-1,8-9", {"0": GI}, "slurm")


def test_huge_pages_are_booked_by_node_and_a_job_waits_for_them(slurm, sbatch):
    line = f"-p radio --berth-hugepages=1Gi=6 {STRICT}"
    jobs = [sbatch(line) for _ in range(3)]
    assert [slurm.grant(job)["hugepages"] for job in jobs[:2]] == [{"1Gi": {"0": 6}}, {"1Gi": {"1": 6}}]
    assert slurm.waits(jobs[2])
    slurm.run("scancel", jobs[0])
    assert slurm.grant(jobs[2])["hugepages"] == {"1Gi": {"0": 6}}


def test_plain_sbatch_is_shaped_for_memory(slurm, sbatch):
    grants = [slurm.grant(sbatch(f"-w medium01 --mem 40G {STRICT}")) for _ in range(2)]
    assert [grant["memory"] for grant in grants] == [{"0": 40 * GI}, {"1": 40 * GI}]


def test_plain_sbatch_waits_for_an_unbroken_node(slurm, sbatch):
    homes = [slurm.grant(sbatch(f"-w medium01 -n 5 {STRICT}"))["home"] for _ in range(2)]
    assert (homes, slurm.waits(sbatch(f"-w medium01 -n 4 {STRICT}"))) == ([[0], [1]], True)


@pytest.mark.parametrize("through", ["sbatch", "submit"])
def test_a_hard_policy_brings_the_job_to_its_device_and_a_soft_one_does_not_wait_for_that(
    slurm, sbatch, submit, through
):
    def start(policy):
        if through == "sbatch":
            return sbatch(
                f"-p radio -c 6 --berth-device=vf:fronthaul=1 --berth-policy=cpu=single-numa-node,vf={policy}"
            )
        return submit(f"--partition radio --cores 3 --device vf:fronthaul=1 --policy cpu=single-numa-node,vf={policy}")

    grant = slurm.grant(start("single-numa-node"))
    assert (grant["home"], devices(grant)) == ([1], [("fronthaulv0", True)])
    grant = slurm.grant(soft := start("best-effort"))
    assert (grant["home"], devices(grant)) == ([0], [("fronthaulv1", False)])
    slurm.run("scancel", soft)
    slurm.await_state(soft, "CANCELLED")
    assert slurm.waits(start("single-numa-node"))


@pytest.mark.parametrize("through", ["sbatch", "submit"])
def test_strict_cpus_stay_together_beside_a_soft_device_and_wait_when_none_is_left(slurm, sbatch, submit, through):
    def start():
        if through == "sbatch":
            return sbatch("-p radio -n 2 -c 2 --berth-device=vf=2 --berth-policy=cpu=single-numa-node")
        return submit("--partition radio --cores 2 --device vf=2 --policy cpu=single-numa-node")

    assert [len(slurm.grant(start())["home"]) for _ in range(2)] == [1, 1]
    assert slurm.waits(start())


def test_the_gpu_is_the_one_that_slurm_gave(slurm, sbatch):
    for line in "--gres=gpu:1", "--berth-device=gpu=1":
        job = sbatch(f"-p radio {line}")
        grant = slurm.grant(job)
        assert [name for name, _ in devices(grant)] == ["gpu" + re.search(r"gpu:1\(IDX:(\d)", slurm.show(job))[1]]


def test_srun_alone_takes_the_options(slurm):
    line = f"srun -p radio -n 2 -c 2 --berth-hugepages=1Gi=2 {STRICT} printenv BERTH_HUGEPAGES BERTH_HOME"
    assert sorted(slurm.run(*words(line)).split()) == ["0", "0", "1Gi=2", "1Gi=2"]


def test_a_step_may_bring_options_but_not_change_them(slurm, sbatch, tmp_path):
    steps = "; ".join(f"srun --berth-hugepages=1Gi={count} printenv BERTH_HUGEPAGES" for count in (1, 1, 2))
    slurm.await_state(sbatch("-p radio -o out -e errors", steps), "FAILED")
    assert (tmp_path / "out").read_text() == "1Gi=1\n" * 2
    assert "placed already" in (tmp_path / "errors").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--berth-policy=cpu=single-numa-nod", 'did you mean "single-numa-node"'),
        ("--berth-hugepages=lots", "hugepages"),
        ("--berth-device=toaster=1", "toaster"),
        (f"-c 9 {STRICT}", "can never fit"),
        ("-p commodity --berth-hugepages=1Gi=1", "can never fit"),
        (f"-w small01 -c 5 {STRICT}", "can never fit: on small01, "),
        ("-p radio --berth-device=vf=5", "can never fit"),
        ("-p radio --gres=gpu:2 --berth-policy=single-numa-node", "can never fit"),
        ("-p radio --berth-device=gpu:gpu1=1", "Slurm chooses a job's GPUs"),
        ("-p radio --gres=gpu:1 --berth-device=gpu=2", "asked for twice"),
        (f"--exclusive {STRICT}", "--exclusive is all"),
        (f"--mem=0 {STRICT}", "--mem=0 is all"),
    ],
)
def test_bad_options_and_what_can_never_fit_are_refused_at_once(slurm, line, message):
    done = slurm.attempt("sbatch", *words(line), "--wrap", "true")
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


def assert_all_ran_at_once(slurm, lines):
    """`lines` maps jobs to what was submitted."""
    wait_until(lambda: not slurm.run("squeue", "-h"), f"the jobs to end: {lines}", 300)
    listed = slurm.run("squeue", "-h", "--states=all", f"--jobs={','.join(lines)}", "-O", "JobID,State,RestartCnt")
    rows = [row.split() for row in listed.splitlines()]
    assert {lines[job]: slurm.show(job) for job, *outcome in rows if outcome != ["COMPLETED", "0"]} == {}
    assert len(rows) == len(lines)


def test_plain_jobs_that_fit_are_not_refused_late(slurm, sbatch):
    lines = [
        "-w small01 -c2 --mem=20G --berth-policy=restricted",
        *["-w medium01 -c2 --mem=40G --berth-policy=single-numa-node"] * 3,
        "-p commodity -N1-4 -n20 --berth-policy=restricted",
        "-p commodity -n40 --berth-policy=memory=restricted",
        "-p radio -c2 --berth-policy=cpu=single-numa-node --berth-device=vf=1",
        "-p radio -N1 -n2 -c3 --berth-policy=cpu=single-numa-node --berth-device=vf=1",
        "-p radio -N1 -n2 -c3 --berth-device=vf=1",
        "-p radio -N1 -n2 -c2 --gpus-per-task=1 --berth-policy=restricted",
    ]
    assert_all_ran_at_once(slurm, {sbatch(line, "srun sleep 0.3"): line for line in lines})


def test_a_job_with_hard_rules_that_fits_the_idle_host_is_never_refused_late(slurm, submit):
    """Each has a hard memory policy, and so takes no more than its cores' share."""
    rng = random.Random(3)
    choices = [
        ["--cores 1", "--cores 2", "--cpus 3", "--cores 3 --smt off", "--cores 6", "--tasks 2 --cpus 3", "--sockets 2"],
        ["", "--mem 1G", "--mem 5G"],
        ["", "", "--hugepages 1Gi=3"],
        ["", "--device vf=1", "--device vf=3", "--device gpu=1", "--device gpu=2", "--device nic=1"],
        ["--policy memory=restricted", "--policy cpu=single-numa-node,memory=single-numa-node", "--policy restricted"],
        ["", "", "", "", "--exclusive socket", "--exclusive host"],
    ]
    lines = {}
    while len(lines) < 60:
        line = " ".join(["--partition radio", *map(rng.choice, choices)])
        if slurm.attempt(PROGRAM, "plan", "--machine", slurm.cluster, *words(line)).returncode == 0:
            lines[submit(line, "true")] = line
    assert_all_ran_at_once(slurm, lines)


def test_a_mixed_load_meets_no_late_refusal_in_the_configuration_that_export_gives(slurm, sbatch, submit):
    """Jobs with no rule ask for far more memory than their CPUs stand for, between strict ones."""
    rng = random.Random(4)
    lines = {}
    for _ in range(120):
        partition, node = rng.choice([("exported", 64), ("exported-radio", 8)])
        mebibytes = rng.choice([100, 300, 500, 700, 950]) * node
        body = f"sleep {rng.uniform(0.3, 1.5):.1f}"
        if rng.random() < 0.5:
            line = f"-p {partition} -N 1 -n {rng.choice([1, 2, 3])} --mem {mebibytes * rng.choice([1, 1, 2])}M"
            lines[sbatch(line, body)] = line
        elif rng.random() < 0.5:
            line = f"-p {partition} -c {rng.choice([1, 2, 4])} --mem {mebibytes}M {STRICT}"
            lines[sbatch(line, body)] = line
        else:
            line = f"--partition {partition} --cores {rng.choice([1, 3])} --mem {mebibytes}M --policy single-numa-node"
            lines[submit(line, body)] = line
    assert_all_ran_at_once(slurm, lines)


@pytest.fixture
def greedy(slurm, sbatch):
    """In a partition with no MaxMemPerCPU, it takes more than its core's share of memory, which Slurm cannot see."""
    job = sbatch("-w medium01 -c 1 --mem 60G -m block:block")
    assert list(slurm.grant(job)["memory"]) == ["0"]
    return job


@pytest.mark.parametrize("option", ["--requeue", "--no-requeue"])
def test_a_job_that_is_refused_late_waits_and_keeps_its_comment(slurm, sbatch, greedy, tmp_path, option):
    job = sbatch(f"-w medium01 -c 4 --mem 30G --comment=mine {option} {STRICT}", "echo ran")
    for restarts in range(1, 6):
        shown = wait_until(
            lambda count=restarts: re.search(f"JobState=PENDING.*Restarts={count}.*", slurm.show(job), re.DOTALL),
            "the requeue",
        )[0]
        assert re.search("AdminComment=berth: .*memory", shown)
        assert (" Comment=mine" in shown, "Requeue=0" in shown) == (True, option == "--no-requeue")
        if restarts == 5:
            slurm.run("scancel", greedy)
            slurm.await_state(greedy, "CANCELLED")
        # Slurm fails a job that starts again within the second in which it was requeued.
        slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now+2")
    assert "berth: " not in slurm.await_state(job, "COMPLETED")
    assert (tmp_path / f"slurm-{job}.out").read_text().endswith("ran\n")


def test_a_step_that_cannot_be_requeued_waits_on_its_host(slurm, sbatch, greedy, tmp_path):
    job = sbatch(
        "-w small01 -o out",
        f"unset $(env | grep -o '^SLURM_[A-Z_]*' | grep -v CONF)\n"
        f"srun -w medium01 -c 4 --mem 30G {STRICT} printenv BERTH_MEM",
    )
    wait_until(
        lambda: (tmp_path / "out").exists() and "waits for room" in (tmp_path / "out").read_text(), "the message"
    )
    slurm.run("scancel", greedy)
    slurm.await_state(job, "COMPLETED")
    assert (tmp_path / "out").read_text().endswith(f"{30 * GI}\n")


@pytest.mark.parametrize("how", ["suspended", "oversubscribed"])
def test_a_job_that_gets_anothers_cores_leaves_its_grant_alone(slurm, sbatch, tmp_path, how):
    line = f"-w small02 -c 8 -p {'shared' if how == 'oversubscribed' else 'commodity'}"
    grant = slurm.grant(first := sbatch(line))
    if how == "suspended":
        slurm.run("scontrol", "suspend", first)
    slurm.await_state(sbatch(f"{line} -o out", "echo ran"), "COMPLETED")
    assert (tmp_path / "out").read_text() == "ran\n"
    assert [(name, each["since"]) for name, each in slurm.grants("small02").items()] == [
        (grant["name"], grant["since"])
    ]


def test_a_drain_holds_before_slurm_knows_of_it(slurm):
    slurm.on_host("small01", "drain", "socket:0")
    try:
        done = slurm.attempt("srun", "-w", "small01", "-c", "8", "echo", "ran")
    finally:
        slurm.on_host("small01", "resume", "host")
    assert (done.returncode, done.stdout) == (1, "")
    assert "berth has drained CPUs 0-3" in done.stderr


def test_a_broken_ledger_stops_only_the_jobs_that_need_it_and_drains_no_host(slurm, sbatch, tmp_path):
    slurm.run("srun", "-w", "small02", "true")
    wait_until(lambda: not slurm.run("squeue", "-h"), "the epilog")
    ledger = slurm.folder / "small02/ledger"
    ledger.rename(tmp_path / "ledger")
    ledger.mkdir()
    (ledger / "ledger.db").write_text("not a ledger" * 100)
    try:
        plain = slurm.attempt("srun", "-w", "small02", "echo", "ran")
        slurm.await_state(sbatch(f"-w small02 --no-requeue -o out {STRICT}", "echo ran"), "FAILED")
        slurm.cancel_all()
    finally:
        ledger.rename(tmp_path / "broken")
        (tmp_path / "ledger").rename(ledger)
    assert (plain.stdout, "runs as Slurm placed it" in plain.stderr) == ("ran\n", True)
    told = (tmp_path / "out").read_text()
    assert ("cannot place the job here" in told, "ran\n" in told) == (True, False)


def test_a_misspelt_count_of_requeues_is_an_error(slurm, tmp_path):
    for name in "slurm.conf", "gres.conf":
        (tmp_path / name).symlink_to(slurm.folder / name)
    (tmp_path / "plugstack.conf").write_text((slurm.folder / "plugstack.conf").read_text().strip() + " requeues=two\n")
    env = slurm.env | {"SLURM_CONF": str(tmp_path / "slurm.conf")}
    done = slurm.attempt("sbatch", "--berth-policy=restricted", "--wrap=true", env=env)
    assert (done.returncode, 'requeues: expected a count, found "two"' in done.stderr) == (1, True)


def test_a_grant_that_missed_its_epilog_gives_way(slurm, sbatch):
    first = sbatch("-w small01 -c 8")
    slurm.grant(first)
    with sqlite3.connect(slurm.folder / "small01/ledger/ledger.db", isolation_level=None) as database:
        rewrite_grants(database, "name = 'slurm-0', answer = json_set(answer, '$.name', 'slurm-0')")
    database.close()
    slurm.cancel_all()
    assert list(slurm.grants("small01")) == ["slurm-0"]
    slurm.grant(second := sbatch("-w small01"))
    assert list(slurm.grants("small01")) == [f"slurm-{second}"]


def test_berth_alone_gets_none_of_slurms_cores(slurm):
    own = ["--machine", slurm.machine("medium02"), "--state", slurm.folder / "medium02/ledger"]
    done = slurm.attempt(PROGRAM, "alloc", "--name", "mine", "--cores", "1", *own)
    assert (done.returncode, "Slurm hands out this host's cores" in done.stdout) == (69, True)
