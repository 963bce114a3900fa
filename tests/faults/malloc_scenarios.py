"""What test_malloc_failure.py walks through. malloc/steps.c has the steps."""

import json
import re
from types import SimpleNamespace

from support.jobs import CPUS
from support.program import EXAMPLES, ROOT
from support.sample_site import LAYOUT, NODES, SINFO, SLURM_CONF
from support.sample_xml import XML


def public_enum(prefix):
    """The constants of the public headers whose names start so, without the prefix."""
    headers = "".join(path.read_text() for path in (ROOT / "include" / "berth").glob("*.h"))
    return SimpleNamespace(**{name: int(value) for name, value in re.findall(rf"\b{prefix}(\w+) = (\d+),", headers)})


FORMAT, DIALECT, SUBMIT = map(public_enum, ["BERTH_FORMAT_", "BERTH_DIALECT_", "BERTH_SUBMIT_"])
ANSWER_FORMATS = [
    FORMAT.TEXT,
    FORMAT.COLOR,
    FORMAT.JSON,
    FORMAT.ENV,
    FORMAT.NUMACTL,
    FORMAT.DOCKER,
    FORMAT.DPDK,
    FORMAT.RANKFILE,
]

DATA = ROOT / "tests" / "data"
BATCH, PODS = EXAMPLES.parent / "batch", EXAMPLES.parent / "pods"

# The scenarios find these in their working folder.
FILES = {
    "captured.xml": XML,
    "sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages": "512\n",
    "slurm.conf": SLURM_CONF,
    "more.conf": "NodeName=smp Boards=4 SocketsPerBoard=2 CoresPerSocket=8 RealMemory=1048576",
    "sinfo": SINFO,
    "nodes": NODES,
    "layout": LAYOUT,
    "cluster.yaml": """
hosts:
  - {name: "a[1-2]", machine: {numa: [{id: 0, socket: 0, cores: 4, memory: 8Gi}]}, partitions: [small]}
  - name: big
    properties: [ib]
    partitions: [small]
    groups: {all: "0-1"}
    machine:
      numa: [{id: 0, socket: 0, cores: 8, memory: 32Gi}, {id: 1, socket: 1, cores: 8, memory: 32Gi}]
      devices: [{name: gpu0, kind: gpu, numa: 1}]
""",
    "tasks.yaml": "policy: &strict single-numa-node\ntasks:\n  - {cores: 2, mem: 2G, devices: gpu=1}\n"
    "  - {cores: 1, mem: 1G, tasks: 3, policy: *strict}\n",
    "wide.txt": "cores: 2\nmem: 1G\n".encode("utf-16"),
    "tab.json": '\t{"cpu-list": "0,1,2,3,4,5,10", "near": "eth\\u0030"}',
    "typo.yaml": "coers: 2\n",
    "job.sbatch": "#!/bin/sh\n#SBATCH -J 'a name' -N 1 --ntasks=2 -c 2 --mem=4G -t 10\n"
    "#SBATCH --gres=gpu:1 -o out.%j --mail-type=END\nsrun ./app\n",
    "job.pbs": "#!/bin/sh\n#PBS -N a -l select=2:ncpus=2:mem=1gb:mpiprocs=2+1:ncpus=4:ngpus=1 -l place=scatter\n"
    "#PBS -v A=1,B -o out -e err -m ae -M me -W depend=afterok:1\n./app\n",
    "trace.swf": "; MaxProcs: 20\n"
    + "".join(f"{n} {n * 9} 0 60 {n} -1 -1 {n} 90 1024 1 1 1 1 1 1 -1 -1\n" for n in (2, 5, 6)),
    "mix.yaml": "jobs:\n  - {weight: 3, length: 30m, request: {cores: 4, devices: gpu=1}}\n"
    "  - {request: {cores: 6, mem: 2G}}\n",
    "pbs-nodes": "fixture\nfixture\n",
}
ENVIRONMENT = {"PBS_NODEFILE": "pbs-nodes", "PBS_JOBID": "1"}


def on(machine, config=""):
    return [("config", config), ("machine", machine)]


def request(**keys):
    return ("request", *(word for key, value in keys.items() for word in (key.replace("_", "-"), value)))


def event(**keys):
    return ("replay", json.dumps(keys))


HOST, CLUSTER, LIVE = on(DATA / "ledger-v1.yaml"), on("cluster.yaml"), on("")
OPEN, PLAN = ("open", "state"), ("plan",)
RICH = request(cores=2, mem="1G", hugepages="1Gi=2", device="vf=1", time="1h")
ONE_CPU = request(cpus=1, smt="share")
ALL_CPUS = request(cpus=len(CPUS), smt="share")
HOLDING = [OPEN, RICH, ("alloc", "a-name-of-14-b"), request(cores=1, tasks=2), ("alloc", "b"), ("drain", "device:gpu1")]
RUNNING = [OPEN, ONE_CPU, ("start", "job", "./app", "an argument"), ("fork",), ("confine",)]
FINISHED = [*RUNNING, ("kill",), ("finish",)]


def planning(shared, *steps):
    return shared, [OPEN if shared != CLUSTER else ("open",), request()], [*steps, PLAN]


def loading(*steps, ledger=OPEN):
    return [], [], [*steps, ledger, ("topology", FORMAT.JSON)]


def submitting(reading, flags, *words, then=()):
    return CLUSTER, [request(), reading], [("submit", flags, *words), *then]


# Each is (what all runs share, what comes before each run, the steps that meet the faults).
LOADING = {
    "config": loading(*on(DATA / "ledger-v1.yaml", DATA / "config-0.1.yaml")),
    "xml": loading(("config", ""), ("machine", "captured.xml", "sys")),
    "cluster": loading(*CLUSTER, ledger=("open",)),
    "host": ([], [], [*LIVE, ("live",), OPEN, ONE_CPU, PLAN]),
}
READING = {
    "flags": planning(HOST, request(cores="1-", mem="1G", device="gpu=1", policy="cpu=restricted"), ("check",)),
    **{name: planning(HOST, ("read", name)) for name in ("tasks.yaml", "wide.txt", "tab.json", "job.sbatch")},
    "pod": planning(on(EXAMPLES / "edge.yaml", PODS / "site.yaml"), ("read", PODS / "edge.yaml")),
    "kubectl": planning(HOST, ("read", DATA / "kubectl-get-pod.yaml")),
    "openpbs": planning(CLUSTER, ("read", "job.pbs")),
    "torque": planning(
        CLUSTER, ("translate", DIALECT.PBS, BATCH / "solver.pbs", "-l", "nodes=1:ppn=2:ib:gpus=1+a1,mem=2gb")
    ),
    "sbatch": planning(CLUSTER, ("translate", DIALECT.SLURM, "", "-N2", "-n5", "-C", "ib")),
    "jsdl": planning(CLUSTER, ("translate", DIALECT.JSDL, BATCH / "mpi.jsdl")),
    "jsdl shape": planning(HOST, ("read", BATCH / "shape.jsdl")),
    "inside pbs": planning(HOST, ("size_from_pbs",)),
}
PLACING = {
    "wide": planning(HOST, request(cores=7, mem="10G", device="gpu=2", mem_mode="interleave")),
    "shape": planning(HOST, request(sockets=2, cores_per_socket=2, smt="off", exclusive="numa")),
    "scoped": planning(HOST, request(cpus=9, smt="share", policy="cpu=single-socket", near="gpu0")),
    "gpu share": planning(HOST, request(device="gpu=1")),
    "team": planning(HOST, request(cores=3, mem="5G", tasks=3, policy="memory=best-effort")),
    "never": planning(HOST, request(cores=4, hugepages="1Gi=2", device="gpu=1", policy="single-numa-node")),
    "never for tasks": planning(HOST, request(cores=3, tasks=3, policy="single-numa-node")),
    "not this host": planning(HOST, request(host_has="sockets=4")),
    "busy": (HOST, HOLDING, [request(cores=9, device="gpu=2"), PLAN, ("format", FORMAT.TEXT)]),
    "over hosts": planning(CLUSTER, request(cores=3, tasks=4, hosts="2-3")),
    "divided": planning(CLUSTER, request(cores=22, mem="22G", hosts="any")),
    "on no host": planning(CLUSTER, request(cores=17)),
    "answers": (
        HOST,
        [OPEN, request(cores=2, mem="1G", hugepages="1Gi=1", device="gpu=1"), PLAN],
        [*(("format", form) for form in ANSWER_FORMATS), ("environment",)],
    ),
    "answers for tasks": (
        HOST,
        [OPEN, request(), ("read", "tasks.yaml"), PLAN],
        [("format", FORMAT.TEXT), ("format", FORMAT.RANKFILE), ("environment",)],
    ),
    "in memory": (HOST, [RICH], [("compile",), ("place", "device:gpu1")]),
    "replay": (
        HOST,
        [],
        [
            event(alloc="a", request={"cores": 6, "mem": 1 << 50 >> 20}),
            event(alloc="a", request={"cores": 6, "mem": "1G"}),
            event(drain="device:gpu0"),
            event(alloc="b", request={"cores": 5}),
            event(release="a"),
            event(resume="host"),
            event(alloc="b", request={"cores": 5}),
        ],
    ),
    "replay in a cluster": (
        CLUSTER,
        [],
        [event(drain="big/socket:1"), event(alloc="a", request={"cores": 4, "tasks": 3, "hosts": "any"})],
    ),
}
LEDGER = {
    "create": (HOST, [RICH], [OPEN, ("alloc", "a")]),
    "alloc": (HOST, [OPEN, RICH, ("alloc", "a")], [("reopen", "state"), ("alloc", "a"), ("alloc", "b")]),
    "release": (HOST, HOLDING, [("find", "b"), ("release", "b")]),
    "snapshot": (HOST, HOLDING, [("snapshot",), ("release_grant",)]),
    "choose": (HOST, [*HOLDING, ("compile",)], [("plan_job",), ("choose", "slurm-1")]),
    "enqueue": (HOST, [OPEN, RICH, ("compile",)], [("enqueue", "a")]),
    "adopt a job": (LIVE, [OPEN, ONE_CPU, ("compile",), ("fork",)], [("adopt_job", "job")]),
    "resize": (HOST, HOLDING, [request(cores=2, apart="a-name-of-14-b:l3"), ("resize", "b"), ("rebind",)]),
    "rebalance": (
        HOST,
        [
            OPEN,
            ("drain", "cpu:1-3"),
            request(cores=2, movable="true", on="numa:0-1"),
            ("alloc", "a"),
            ("resume", "host"),
        ],
        [("rebalance", "dry-run"), ("rebalance", "move")],
    ),
    "drain": (HOST, HOLDING, [("drain", "numa:2"), ("resume", "device:gpu1")]),
    "wait": (HOST, [OPEN, RICH, ("alloc", "a"), request(cores=10, wait="1m"), ("on_wait",)], [("alloc", "late")]),
    "run": (LIVE, [OPEN, ONE_CPU], [("start", "", "./app", "x y"), ("fork",), ("confine",), ("kill",), ("finish",)]),
    "reclaim": (LIVE, [*RUNNING, ("kill",)], [("alloc", "next")]),
    "join": (LIVE, [OPEN, ONE_CPU, ("alloc", "a")], [("join", "a"), ("environment",), ("finish",)]),
    "bind": (LIVE, [OPEN, request(cpus=len(CPUS), smt="share", mem="1M")], [PLAN, ("bind",)]),
    "cancel": (LIVE, RUNNING, [("cancel", "job")]),
    "adopt": (LIVE, [OPEN, ONE_CPU, ("fork",)], [("adopt", "job")]),
}
REPORTS = {
    "list": (HOST, HOLDING, [("list", FORMAT.TEXT), ("list", FORMAT.JSON)]),
    "topology": (HOST, HOLDING, [("topology", FORMAT.COLOR), ("topology", FORMAT.JSON)]),
    "metrics": (HOST, HOLDING, [("metrics", FORMAT.TEXT)]),
    "export": (
        on(EXAMPLES / "medium.yaml"),
        [OPEN],
        [("topology", form) for form in (FORMAT.SLURM_CONF, FORMAT.GRES_CONF, FORMAT.MACHINE)],
    ),
    "export a cluster": (
        CLUSTER,
        [("open",)],
        [("topology", form) for form in (FORMAT.TEXT, FORMAT.SLURM_CONF, FORMAT.GRES_CONF)],
    ),
    "history": (LIVE, FINISHED, [("history", FORMAT.TEXT), ("history", FORMAT.JSON)]),
    "audit": (
        LIVE,
        [OPEN, ALL_CPUS, *RUNNING[2:]],
        [("audit", FORMAT.TEXT), ("audit", FORMAT.JSON), ("audit", FORMAT.HTML)],
    ),
    "draw": (HOST, [*HOLDING, request(cores=1, device="vf=1"), PLAN], [("draw", FORMAT.SVG), ("draw", FORMAT.HTML)]),
    "doctor": (LIVE, [OPEN], [("doctor", FORMAT.TEXT), ("doctor", FORMAT.JSON)]),
}
BATCH_JOBS = {
    "to yaml": (CLUSTER, [request(), ("read", "job.pbs")], [("convert", DIALECT.NONE)]),
    "to sbatch": (CLUSTER, [request(), ("read", "job.pbs")], [("convert", DIALECT.SLURM)]),
    "tasks to sbatch": (HOST, [request(), ("read", "tasks.yaml")], [("convert", DIALECT.SLURM)]),
    "jsdl to sbatch": (CLUSTER, [request(), ("read", BATCH / "mpi.jsdl")], [("convert", DIALECT.SLURM)]),
    "slurm.conf": ([], [], [("import", "slurm.conf")]),
    "sinfo": ([], [], [("import", "sinfo")]),
    "nodes": ([], [], [("import", "nodes", "smp=layout"), ("import", "layout")]),
    "submit": submitting(("read", "job.pbs"), 0, "argument", then=[("show",)]),
    "submit plainly": submitting(request(cores=12, mem="8G"), SUBMIT.COMMAND | SUBMIT.NO_PLUGIN, "./app"),
    "submit to a sketch": submitting(("read", BATCH / "solver.pbs"), SUBMIT.SKETCH),
    "submit too much": submitting(request(cores=99), SUBMIT.COMMAND, "./app"),
    "submit locally": (
        HOST,
        [request(), ("read", "job.sbatch")],
        [("submit", SUBMIT.LOCAL), ("file", 1), ("file", 2)],
    ),
    "trace": (HOST, [request()], [("simulate", FORMAT.TEXT, "trace", "trace.swf", "compare", "restricted")]),
    "trace in a cluster": (CLUSTER, [request()], [("simulate", FORMAT.JSON, "trace", "trace.swf", "label", "x")]),
    "mix": (
        HOST,
        [request()],
        [("simulate", FORMAT.HTML, "mix", "mix.yaml", "jobs", 4, "compare", "own", "compare", "models")],
    ),
}
SCENARIOS = LOADING | READING | PLACING | LEDGER | REPORTS | BATCH_JOBS

# These fail with no fault too, and have to keep their message.
BAD_INPUT = {
    "a typo": planning(HOST, ("read", "typo.yaml")),
    "a bad event": (HOST, [], [event(alloc="a", request={"cores": "many"})]),
    "no such grant": (HOST, HOLDING, [("find", "c")]),
    "a name in use": (HOST, HOLDING, [request(cores=1), ("alloc", "b")]),
}

# The caller's side. berthd keeps its ledger from run to run, so each starts by putting it back.
THROUGH_BERTHD = (
    LIVE,
    [("open",), ONE_CPU, ("release", "a")],
    [
        *(("reopen",), PLAN, ("alloc", "a"), ("find", "a"), ("snapshot",)),
        *(("history", FORMAT.JSON), ("resume", "host"), ("release", "a")),
    ],
)
