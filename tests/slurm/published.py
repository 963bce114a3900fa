"""A site that was set up without berth, and seeded scripts of the kinds that such sites publish."""

import json
import re
from dataclasses import dataclass

import yaml

from slurm.site import Site
from support.program import PROGRAM, ids, wait_until

NODES = {
    "n[1-2]": "Sockets=2 CoresPerSocket=4 RealMemory=16000 Weight=1 Features=old,rack1",
    "n[3-4]": "Sockets=2 CoresPerSocket=4 RealMemory=16000 Weight=1 Features=old,rack2,ib",
    "t[1-3]": "Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=32001 Weight=2 Features=new,ib",
    "g[1-2]": "Sockets=2 CoresPerSocket=4 RealMemory=64000 Weight=3 Gres=gpu:big:4",
    "v[1-1]": "Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=64000 Weight=3 Gres=gpu:slow:1,gpu:fast:1",
}
PARTITIONS = """
PartitionName=plain Nodes=n[1-4] Default=YES
PartitionName=smt Nodes=t[1-3]
PartitionName=capped Nodes=n[1-4] MaxMemPerCPU=2000
PartitionName=both Nodes=n[1-4],t[1-3]
PartitionName=gpu Nodes=g[1-2] DefMemPerNode=1000
PartitionName=viz Nodes=v1
PartitionName=retired Nodes=n1 State=INACTIVE
"""
# Slurm wants a GPU's file to be a device.
GRES = """
NodeName=g[1-2] Name=gpu Type=big File=/dev/full,/dev/null
NodeName=g[1-2] Name=gpu Type=big File=/dev/random,/dev/zero
NodeName=v1 Name=gpu Type=slow File=/dev/full
NodeName=v1 Name=gpu Type=fast File=/dev/null
"""
REPORT = "env | grep ^SLURM_\nscontrol --details show job $SLURM_JOB_ID\n"
OWN_VARIABLES = re.compile("SLURM_(JOB_?ID|TASK_PID|CONF|WORKING_CLUSTER|HET_JOB_ID)")


def expand(names):
    prefix, first, last = re.fullmatch(r"(\w+)\[(\d)-(\d)]", names).groups()
    return [f"{prefix}{number}" for number in range(int(first), int(last) + 1)]


@dataclass(frozen=True)
class Counts:
    hosts: int
    cpus: int
    mebibytes: int
    gpus: int


class PublishedSite(Site):
    hosts = tuple(host for names in NODES for host in expand(names))

    def __init__(self, folder, unit, plugins):
        super().__init__(folder)
        self.unit, self.plugins = unit, plugins

    def machine(self, host):
        return self.folder / f"{host}.json"

    def plugstack(self, host=None):
        return super().plugstack(host) if self.plugins else ""

    def describe(self):
        lines = f"SelectType=select/cons_tres\nSelectTypeParameters={self.unit}\nDefMemPerCPU=100\n"
        for port, host in enumerate(self.hosts, 17001):
            (line,) = [line for names, line in NODES.items() if host in expand(names)]
            lines += f"NodeName={host} NodeAddr=127.0.0.1 NodeHostname=localhost Port={port} {line}\n"
        self.conf.write_text(lines + PARTITIONS)
        (self.folder / "gres.conf").write_text(GRES)
        self.config.write_text(json.dumps({"submit": {"cluster": str(self.cluster)}}))
        self.cluster.write_text(self.run(PROGRAM, "import", self.conf))
        for entry in yaml.safe_load(self.cluster.read_text())["hosts"]:
            for host in expand(entry["name"]) if "[" in entry["name"] else [entry["name"]]:
                self.machine(host).write_text(json.dumps(entry["machine"]))
        return self.conf.read_text() + ("JobSubmitPlugins=berth\n" if self.plugins else "")

    def would_never_run(self, script):
        """Slurm accepts some jobs that no hosts suit, and leaves them waiting on the idle cluster."""
        done = self.attempt("sbatch", "--parsable", script, cwd=script.parent)
        never = done.returncode != 0 or self.waits(done.stdout.strip())
        self.cancel_all()
        return never

    def outcome(self, script, *command):
        """Runs the job alone. Returns each component's allocation, and the variables that the script saw."""
        job = self.run(*command, script.name, cwd=script.parent).strip()
        wait_until(lambda: not self.run("squeue", "-h"), f"the job to end: {script.read_text()}", 60)
        output = script.parent / f"slurm-{job}.out"
        seen, shown = output.read_text().split("JobId=", 1)
        output.unlink()
        allocation = re.findall(r"^ +((?:Nodes|NumNodes|TRES|Partition|Command|MinCPUsNode)=.*)", shown, re.MULTILINE)
        return (
            [re.sub(r" AllocNode:Sid=\S+", "", line) for line in allocation],
            sorted(line for line in seen.splitlines() if not OWN_VARIABLES.match(line)),
        )

    def counts(self, allocation):
        text = "\n".join(allocation)
        hosts = mebibytes = gpus = 0
        for names, memory, gres in re.findall(r"^Nodes=(\S+) CPU_IDs=\S+ Mem=(\d+) GRES=(\S*)", text, re.MULTILINE):
            copies = len(self.run("scontrol", "show", "hostnames", names).split()) if re.search(r"[\[,]", names) else 1
            hosts += copies
            mebibytes += copies * int(memory)
            gpus += copies * sum(map(int, re.findall(r":(\d+)\(IDX", gres)))
        return Counts(hosts, sum(map(int, re.findall(r"NumCPUs=(\d+)", text))), mebibytes, gpus)

    def plan(self, script):
        """None if it can never fit."""
        done = self.attempt(PROGRAM, "plan", "--json", "--machine", self.cluster, "--request", script)
        assert (done.returncode in (0, 69), "no account" in done.stderr) == (True, False), done
        if done.returncode:
            return None
        answer = json.loads(done.stdout)
        tasks = answer.get("tasks", [answer])
        # Where Slurm hands out single CPUs, it does not count a core's idle threads.
        counted = "cpus" if "CPU" in self.unit and "--exclusive" not in script.read_text() else "held"
        return Counts(
            len({task["host"] for task in tasks}),
            sum(len(ids(task[counted])) for task in tasks),
            sum(sum(task["memory"].values()) for task in tasks) >> 20,
            sum(len(task["devices"]) for task in tasks),
        )


def random_options(rng):
    def maybe(chance, *choices):
        return rng.choice(choices) if rng.random() < chance else ""

    partition = rng.choice(["", "", "-p smt", "-p smt", "--part=both", "-p gpu", "-p gpu", "-p viz", "-p capped"])
    hosts, each, tasks = rng.randint(1, 3), rng.choice([1, 2, 3, 4, 8, 16]), rng.choice([1, 2, 3, 4, 6, 8, 12, 20, 40])
    size = rng.choice(
        [
            "",
            f"-N {hosts}",
            f"-n {tasks}",
            f"--ntasks={tasks}",
            f"-N{hosts} -n{tasks}",
            f"--nodes={hosts} --ntasks-per-node={each}",
            f"--nodes {hosts} --ntasks-per-n {each}",
            f"-n {hosts * each} --ntasks-per-node={each}",
            f"-N {hosts} --ntasks-per-node={2 * each} --ntasks-per-socket={each}",
            f"-N 1-{hosts + 1} -n {tasks}",
            f"-n {tasks} --ntasks-per-node={each}",
            f"-N {hosts} --cores-per-socket={each}",
        ]
    )
    # Where tasks share cores or have GPUs, Slurm holds them to this limit only beside --ntasks-per-node.
    if not partition:
        size = maybe(0.1, f"-n {tasks} --ntasks-per-socket={each}") or size
    if partition == "-p capped":
        size = rng.choice([f"-N1 -n{each}", f"-N {hosts} --ntasks-per-node={each}"])
    # Where tasks do not fill a host evenly, Slurm 22.05 may give a job fewer CPUs than its tasks need.
    odd = "-c3" if "--ntasks-per-n" in size else "-c2"
    options = [partition, size, maybe(0.4, "-c 2", odd, "--cpus-per-task=4", "--cpus-per-t=8")]
    options.append(
        maybe(0.5, "--mem=4G", "--mem 16000", "--mem=32001", "--mem=0", "--mem-per-cpu=1500", "--mem-per-cpu=3G")
    )
    options.append(maybe(0.15, "--exclusive"))
    if partition == "-p smt" and "--cores-per-socket" not in size:
        options.append(maybe(0.4, "--hint=nomultithread", "--threads-per-core=1", "--ntasks-per-core=1"))
    if partition == "-p gpu":
        count = rng.choice([1, 2, 4, 6, 8])
        options.append(
            rng.choice([f"--gres=gpu:{count}", f"--gpus={count}", f"-G big:{count}", f"--gpus-per-node={count}"])
        )
        options[-1] = maybe(0.2 * ("-n" in size), "--gpus-per-task=1") or options[-1]
        if not any(option.startswith(("-c", "--cpus", "--mem")) for option in options):
            options.append(maybe(0.5, "--cpus-per-gpu=2", "--mem-per-gpu=2G", "" if size else "--ntasks-per-gpu=2"))
    elif partition == "-p viz":
        options.append(rng.choice(["--gres=gpu:fast:1", "--gres=gpu:fast:2", "--gres=gpu:2", "--gpus=slow:1"]))
    elif partition in ("", "--part=both"):
        options.append(
            maybe(0.4, "-x n[1-2]", "--exclude=n1", "-w n3", "-C ib", "-C 'rack2|new'", "-C '[rack1|rack2]'")
        )
    return [option for option in options if option]


def random_script(rng):
    lines = random_options(rng) or ["-t 5"]
    if rng.random() < 0.06:
        lines = ["-N 1 -n 2", "hetjob", f"-p gpu -N 1 --gpus={rng.randint(1, 5)} -c 2"]
    return "#!/bin/sh\n" + "".join(f"#SBATCH {line}\n" for line in lines) + REPORT
