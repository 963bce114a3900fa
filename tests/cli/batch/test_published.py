"""The kinds of script that sites publish. tests/slurm/test_published.py holds more against a real Slurm."""

import shlex
from collections import Counter

import pytest

from support.batch import CAMPUS, cpus_by_host, words
from support.program import ids

SITE = """SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
NodeName=c[1-4] Sockets=2 CoresPerSocket=16 ThreadsPerCore=2 RealMemory=65536 Features=old
NodeName=g[1-2] Sockets=2 CoresPerSocket=16 ThreadsPerCore=2 RealMemory=250001 Gres=gpu:big:4 Features=bro
NodeName=mixed Sockets=2 CoresPerSocket=4 RealMemory=64000 Gres=gpu:slow:1,gpu:fast:1
NodeName=broken Sockets=1 CoresPerSocket=4 RealMemory=8000 State=DOWN
NodeName=w[001-800] Sockets=2 CoresPerSocket=64 RealMemory=256000
PartitionName=cpu Nodes=c[1-4] Default=YES
PartitionName=gpu Nodes=g[1-2]
PartitionName=viz Nodes=mixed
PartitionName=wide Nodes=w[001-800]
PartitionName=retired Nodes=broken State=INACTIVE
"""


@pytest.fixture
def site(berth):
    berth.env["PATH"] = str(berth.folder)
    return berth.file(berth.run("import", berth.file(SITE, "slurm.conf")).stdout, "site.yaml")


def script(berth, *lines, prefix="#SBATCH"):
    return berth.file("#!/bin/bash\n" + "".join(f"{prefix} {line}\n" for line in lines) + "srun ./app\n", "job")


def command(done):
    return shlex.split(done.stdout.split(" <<")[0])


@pytest.mark.parametrize(
    "line",
    [
        "-p gpu -N 1 --cpus-per-task=8 --gpus=1",
        "-N 2 --ntasks-per-node=2 --cpus-per-task=16 --exclusive",
        "-p viz --gres=gpu:fast:1",
        "-N 4 --ntasks-per-node=28 --mem=60G",
        "-n 1 --reservation=class --tmp=10G",
        "-n 1 --a-plugins-own yes --mem=1.5G",
        "-N 1\n#SBATCH hetjob\n#SBATCH -p gpu --gpus=1",
    ],
)
def test_a_script_goes_to_sbatch_as_it_is(berth, site, line):
    job = script(berth, line)
    done = berth.run("submit", "--dry-run", "--machine", site, "--qos", "high", job, "an argument")
    assert (command(done), done.stderr) == (["sbatch", "--parsable", "--qos", "high", job, "an argument"], "")


def test_a_script_that_sbatch_would_refuse_for_how_it_was_saved_goes_through_its_input(berth, site):
    job = berth.file(b"\xef\xbb\xbf  #!/bin/bash\r\n  #SBATCH -n 2\r\n  true\r\n", "job")
    shown = berth.run("submit", "--dry-run", "--machine", site, job).stdout
    assert shown.splitlines() == [
        "sbatch --parsable --job-name=job <<'END_OF_JOB'",
        "#!/bin/bash",
        "#SBATCH -n 2",
        "true",
        "END_OF_JOB",
    ]


def test_berths_own_flags_add_only_what_they_need(berth, site):
    job = script(berth, "-p viz -c 2 --gres=gpu:fast:1 --mem=1G -m cyclic")
    submit = ("submit", "--dry-run", "--machine", site)
    assert command(berth.run(*submit, "--time", "90m", job))[2:] == ["--time=1:30:00", job]
    *added, request, _ = command(berth.run(*submit, "--policy", "cpu=single-numa-node", job))[2:]
    assert added == [
        "--nodes=1",
        "--ntasks=1",
        "--ntasks-per-node=1",
        "--cores-per-socket=2",
        "--distribution=cyclic:block",
    ]
    assert '"cpu": "single-numa-node"' in request


def test_more_cores_for_a_rule_are_told_of(berth):
    job = script(berth, "-p commodity -c 1 --mem=40G")
    done = berth.run("submit", "--dry-run", "--machine", CAMPUS, "--policy", "single-numa-node", job)
    assert ("--cpus-per-task=5" in command(done), "--cpus-per-task becomes 5" in done.stderr) == (True, True)


def test_convert_leaves_a_script_for_slurm_in_its_own_words(berth, site):
    job = script(berth, "-p gpu --gpus=1 -J 'a b'", "hetjob", "-N2")
    text = berth.run("convert", "--to", "slurm", "--machine", site, "-c8", "--request", job).stdout
    assert text.splitlines()[1:5] == [
        '#SBATCH -p gpu --gpus=1 -J "a b"',
        "#SBATCH -c8",
        "#SBATCH hetjob",
        "#SBATCH -N2",
    ]


@pytest.mark.parametrize(
    ("line", "cpus"),
    [
        ("-N 1 --exclusive", {"c1": 64}),
        ("-N 2 --ntasks-per-node=28 --mem=64G", {"c1": 28, "c2": 28}),
        ("-N 1 --ntasks-per-node=64", {"c1": 64}),
        ("-p gpu -n 16 --gpus=8", {"g1": 14, "g2": 2}),
        ("-N 2 -n 3 --mem=1G -x c[1-2]", {"c3": 2, "c4": 1}),
        ("-N 2 -w c4", {"c4": 1, "c1": 1}),
        ("-p cpu,gpu -C 'fast|bro' --cpus-per-t=2", {"g1": 2}),
        ("-N 1\n#SBATCH hetjob\n#SBATCH -c 2", {"c1": 1, "c2": 2}),
        ("-n 2 #SBATCH -n 9\n #SBATCH -n 7\n#SBATCH -c2#twice", {"c1": 4}),
    ],
)
def test_plan_counts_as_slurm_does(berth, site, line, cpus):
    assert cpus_by_host(berth.json("plan", "--machine", site, "--request", script(berth, line))) == cpus


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("-p viz --gres=gpu:fast:2", "no host that it may use in viz has enough GPUs"),
        ("--mem=65G", "no host that it may use in cpu has enough memory"),
        ("-N 5", "it needs 5 hosts, and 4 of cpu can take its share"),
        ("-n 257", "have room for 256 of its 257 tasks"),
        ("-p retired", "the state of partition retired is inactive"),
        ("-C bro", "its options select no host of cpu"),
    ],
)
def test_what_slurm_would_never_run(berth, site, line, reason):
    assert reason in berth.json("plan", "--machine", site, "--request", script(berth, line), status=69)["reason"]
    assert reason in berth.run("submit", "--dry-run", "--machine", site, script(berth, line), status=69).stderr


def test_a_limit_for_each_socket_spreads_the_ranks(berth, site):
    line = "-p wide -N 2 --ntasks-per-node=8 --ntasks-per-socket=4"
    for task in berth.json("plan", "--machine", site, *words(line))["tasks"]:
        assert Counter(cpu // 64 for cpu in ids(task["cpus"])) == {0: 4, 1: 4}


def test_a_job_of_100000_ranks_has_a_task_for_each_host_and_a_line_for_each_rank(berth, site):
    plan = ("plan", "--machine", site, *words("-p wide -n 100000"))
    assert Counter(task["ranks"] for task in berth.json(*plan)["tasks"]) == {128: 781, 32: 1}
    lines = berth.run(*plan, "--format", "rankfile").stdout.splitlines()
    assert (len(lines), lines[129]) == (100000, "rank 129=w002 slot=1")


@pytest.mark.parametrize(
    "option", ["--reservation=class", "--core-spec=2", "--gres=scratch", "--constraint=[a*2&b*1]", "--own"]
)
def test_what_a_plan_cannot_follow_is_named(berth, site, option):
    done = berth.run("plan", "--machine", site, "--request", script(berth, option))
    assert f"the plan takes no account of {option}" in done.stderr


@pytest.mark.parametrize(
    ("line", "config", "host", "warning"),
    [
        ("-l select=1:ncpus=4:model=bro", {}, "g1", ""),
        ("-l ncpus=4,bro", {}, "g1", ""),
        ("-l select=1:ncpus=4:model=sky -l filesystems=home", {}, "mixed", "-l filesystems is passed over"),
        ("-l ncpus=4,jobfs=5gb", {"jobfs": "ignore"}, "mixed", ""),
        ("-l select=1:ncpus=4:gpu_cards=3", {"gpu_cards": "ngpus"}, "g1", ""),
        ("-q cpu -l nodes=1:ppn=4", {}, "c1", ""),
    ],
)
def test_a_pbs_sites_own_resources_and_its_queues(berth, site, line, config, host, warning):
    common = ("--machine", site, "--config", {"pbs-resources": config})
    job = script(berth, line, prefix="#PBS")
    planned, submitted = berth.run("plan", *common, "--request", job), berth.run("qsub", "--dry-run", *common, job)
    assert planned.stdout.startswith(f"placed on {host}\n")
    for done in planned, submitted:
        assert (warning in done.stderr, "passed over" in done.stderr) == (True, bool(warning))


def test_a_resource_that_the_site_makes_a_property_is_required(berth, site):
    config = {"pbs-resources": {"model": "property"}}
    refusal = berth.json("plan", "--machine", site, "--config", config, "-l", "select=1:model=sky", status=69)
    assert "property sky" in refusal["reason"]


def test_qsub_takes_a_project_and_several_attributes(berth, site):
    line = "qsub --dry-run -P lab -W depend=afterok:1,afterany:2,umask=027,block=true -W sandbox=HOME"
    given = command(berth.run(*words(line), "--machine", site, "--", "app"))
    assert given[:3] == ["env", "SLURM_UMASK=0027", "sbatch"]
    assert {"--account=lab", "--dependency=afterok:1,afterany:2", "--wait"} <= set(given)


@pytest.mark.parametrize("line", ["-C 'old|new'", "--exclude=a0001", "--exclusive", "-w a[0001-1100]"])
def test_a_choice_among_thousands_of_hosts(berth, line):
    conf = """NodeName=a[0001-3000] Sockets=1 CoresPerSocket=2 RealMemory=4000 Features=old
    NodeName=b[0001-3000] Sockets=1 CoresPerSocket=4 RealMemory=4000 Features=new
    PartitionName=all Nodes=ALL Default=YES
    """
    large = berth.file(berth.run("import", berth.file(conf, "slurm.conf")).stdout, "large.yaml")
    job = script(berth, line, "--mem=1G")
    answer = berth.json("plan", "--machine", large, "--request", job)
    hosts = {task["host"] for task in answer.get("tasks", [answer])}
    assert (len(hosts), "a0001" in hosts) == (1100 if "-w" in line else 1, "--exclude=" not in line)
    submitted = berth.run("submit", "--dry-run", "--machine", large, "--policy", "memory=restricted", job)
    assert max(map(len, command(submitted))) < 1000


def test_a_range_of_hosts_may_leave_out_its_least(berth, site):
    short, long = (
        berth.json("plan", "--machine", site, "--request", script(berth, f"--nodes={span} --ntasks=100"))
        for span in ("-3", "1-3")
    )
    assert short == long
