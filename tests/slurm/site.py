"""A real Slurm with berth's plugins, in a network namespace of its own.

The hosts are made up: the example campus, and one with devices. Their lines in slurm.conf are berth's own.
"""

import json
import os
import re
import subprocess

from support.program import BUILD, EXAMPLES, PROGRAM, ids, wait_until

SETTINGS = """
ClusterName=campus
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
MpiDefault=none
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=1,bf_interval=1
SlurmdParameters=config_overrides
MinJobAge=3600
ReturnToService=2
GresTypes=gpu,nic,local_nic,vf,local_vf
PluginDir={folder}/plugins:{plugins}
"""
CAMPUS = """
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
JobSubmitPlugins=berth
Include {folder}/hosts.conf
PartitionName=all Nodes=small[01-02],medium[01-02],smp Default=YES
PartitionName=commodity Nodes=small[01-02],medium[01-02]
PartitionName=smp Nodes=smp
PartitionName=radio Nodes=radio
PartitionName=exported Nodes=medium[01-02] {medium}
PartitionName=exported-radio Nodes=radio {radio}
PartitionName=shared Nodes=small02 OverSubscribe=FORCE:2
"""
HOSTS = ["small01", "small02", "medium01", "medium02", "smp", "radio"]

# As on many real hosts, a core's second CPU comes after all the first ones. Slurm numbers them side by side.
RADIO = {
    "name": "radio",
    "numa": [
        {
            "id": node,
            "socket": node,
            "cores": [f"{core},{core + 8}" for core in range(4 * node, 4 * node + 4)],
            "memory": "8Gi",
            "hugepages": {"1Gi": 8},
        }
        for node in (0, 1)
    ],
    "devices": [
        {"name": "fronthaul", "kind": "nic", "numa": 1, "vfs": 4},
        {"name": "gpu0", "kind": "gpu", "numa": 0},
        {"name": "gpu1", "kind": "gpu", "numa": 1},
    ],
}


class Site:
    hosts = HOSTS

    def __init__(self, folder):
        self.folder = folder
        self.conf = folder / "slurm.conf"
        self.cluster = folder / "cluster.json"
        self.config = folder / "config.json"
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(("SLURM", "SBATCH", "BERTH"))}
        self.env |= {"SLURM_CONF": str(self.conf), "BERTH_CONFIG": str(self.config)}
        self.processes = {}
        self.enter = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in reversed(list(self.processes)):
            self.stop_daemon(name, "kill")

    # ---- The site's files ----

    def machine(self, host):
        return self.folder / "radio.json" if host == "radio" else EXAMPLES / f"{host.rstrip('012')}.yaml"

    def on_host(self, host, *arguments, **options):
        """Runs berth with that host's machine and ledger."""
        own = ["--machine", self.machine(host), "--state", self.folder / host / "ledger"]
        return self.run(PROGRAM, *arguments, *own, **options)

    def export_hosts(self):
        """Each host says what it has, and is then given its name and address here."""
        lines = {"slurm.conf": "", "gres.conf": ""}
        for port, host in enumerate(HOSTS, 17001):
            for name in lines:
                lines[name] += re.sub(r"NodeName=\S+", f"NodeName={host}", self.on_host(host, "export", name))
            address = f"NodeAddr=127.0.0.1 NodeHostname=localhost Port={port}"
            features = " Features=ib" if host.startswith("medium") else ""
            lines["slurm.conf"] = lines["slurm.conf"].replace(f"={host} ", f"={host} {address}{features} ")
        (self.folder / "hosts.conf").write_text(lines["slurm.conf"])
        # Slurm wants each File to exist, and a GPU's to be a device.
        gres = lines["gres.conf"].replace("/dev/nvidia0", "/dev/zero").replace("/dev/nvidia1", "/dev/full")
        for name in re.findall(r"/sys/class/net/(\S+)", gres):
            (self.folder / name).touch()
        (self.folder / "gres.conf").write_text(gres.replace("/sys/class/net", str(self.folder)))

    def memory_limit(self, host):
        """What berth export asks the host's partitions to have."""
        return re.search(r"MaxMemPerCPU=\d+", self.on_host(host, "export", "slurm.conf"))[0]

    def describe(self):
        """Writes the files that tell of the hosts, and returns the site's own lines of slurm.conf."""
        (self.folder / "radio.json").write_text(json.dumps(RADIO))
        kinds = {"small[01-02]": "commodity", "medium[01-02]": "commodity", "smp": "smp", "radio": "radio"}
        hosts = [
            {"name": names, "machine": str(self.machine(names.split("[")[0])), "partitions": [partition]}
            for names, partition in kinds.items()
        ]
        hosts[1] |= {"properties": ["ib"], "partitions": ["commodity", "exported"]}
        hosts[3]["partitions"].append("exported-radio")
        self.cluster.write_text(json.dumps({"hosts": hosts}))
        submit = {"cluster": str(self.cluster), "partitions": ["commodity", "smp"]}
        self.config.write_text(json.dumps({"submit": submit}))
        self.export_hosts()
        return CAMPUS.format(folder=self.folder, medium=self.memory_limit("medium01"), radio=self.memory_limit("radio"))

    def plugstack(self, host=None):
        own = f" machine={self.machine(host)} ledger={self.folder}/{host}/ledger" if host else ""
        return f"required {BUILD}/src/programs/slurm/spank_berth.so config={self.config}{own}\n"

    def write_files(self):
        folder = self.folder
        for name in "state", "spool", "cgroup", "plugins", *self.hosts:
            (folder / name).mkdir()
        (folder / "plugins/job_submit_berth.so").symlink_to(BUILD / "src/programs/slurm/job_submit_berth.so")
        (plugins,) = {os.path.dirname(path) for path in self.run("sh", "-c", "ls /usr/lib/*/slurm-wlm/*.so").split()}
        self.conf.write_text(SETTINGS.format(folder=folder, plugins=plugins) + self.describe())
        # slurmd always loads a cgroup plugin. On an empty folder it does nothing.
        (folder / "cgroup.conf").write_text(f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={folder}/cgroup\n")
        (folder / "plugstack.conf").write_text(self.plugstack())
        for host in self.hosts:
            (folder / host / "plugstack.conf").write_text(self.plugstack(host))
            for name in "slurm.conf", "gres.conf", "cgroup.conf":
                (folder / host / name).symlink_to(folder / name)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)

    # ---- Its daemons ----

    def start_daemon(self, name, *command, **variables):
        with (self.folder / f"{name}.log").open("a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "env": self.env | variables}
            self.processes[name] = subprocess.Popen([*self.enter, *command], **options)
        return self.processes[name]

    def stop_daemon(self, name, how="terminate"):
        process = self.processes.pop(name)
        getattr(process, how)()
        process.wait()

    def make_network(self):
        """Slurm's daemons listen on every address, and do not start unless there is one beside 127.0.0.1."""
        namespace = f"/proc/{self.start_daemon('network', 'unshare', '--net', 'sleep', 'infinity').pid}/ns/net"
        wait_until(lambda: os.readlink(namespace) != os.readlink("/proc/self/ns/net"), "the network namespace")
        self.enter = ["nsenter", f"--net={namespace}"]
        self.run("ip", "link", "set", "lo", "up")
        self.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")

    def start_slurm(self, hosts):
        self.start_daemon("slurmctld", "slurmctld", "-D", "-i")
        for host in hosts:
            self.start_daemon(host, "slurmd", "-D", "-N", host, SLURM_CONF=str(self.folder / host / "slurm.conf"))

        def states():
            return self.run("sinfo", "-hN", "-o%t").split()

        wait_until(lambda: set(states()) <= {"idle", "plnd", "mix", "alloc"}, "the hosts", 120)

    def restart(self, host):
        self.stop_daemon(host)
        self.stop_daemon("slurmctld")
        self.start_slurm([host])

    def start(self):
        folder = self.folder
        self.write_files()
        self.make_network()
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.start_daemon("munged", "munged", "--foreground", "--force", f"--socket={folder}/munge.sock", *files)
        wait_until((folder / "munge.sock").exists, "munged")
        self.start_slurm(self.hosts)
        return self

    # ---- Jobs ----

    def attempt(self, *command, **options):
        options = {"env": self.env, "capture_output": True, "text": True, "timeout": 120} | options
        if "input" not in options:
            options["stdin"] = subprocess.DEVNULL
        return subprocess.run([*self.enter, *map(str, command)], check=False, **options)

    def run(self, *command, **options):
        done = self.attempt(*command, **options)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        return done.stdout

    def show(self, job):
        return self.run("scontrol", "--details", "show", "job", job)

    def await_state(self, job, state):
        return wait_until(
            lambda: f"JobState={state}" in (shown := self.show(job)) and shown, f"job {job} to be {state}", 60
        )

    def cpus_by_host(self, job):
        """As Slurm numbers them. Waits for the job to run."""
        found = re.findall(r"^ +Nodes=(\S+) CPU_IDs=(\S+)", self.await_state(job, "RUNNING"), re.MULTILINE)
        return {
            host: ids(cpus)
            for hosts, cpus in found
            for host in self.run("scontrol", "show", "hostnames", hosts).split()
        }

    def grants(self, host):
        return {grant["name"]: grant for grant in json.loads(self.on_host(host, "list", "--json"))}

    def grant(self, job):
        """Of a job on one host. Waits for it to be placed."""
        (host,) = self.cpus_by_host(job)
        return wait_until(lambda: self.grants(host).get(f"slurm-{job}"), f"job {job} to be placed") | {"host": host}

    def waits(self, job):
        """Whether Slurm has looked at it, and left it in the queue."""
        return "JobState=PENDING" in wait_until(
            lambda: "JobState=PENDING Reason=None" not in (shown := self.show(job)) and shown, "the scheduler"
        )

    def cancel_all(self):
        self.run("scancel", "--me", "--quiet")
        wait_until(lambda: not self.run("squeue", "-h"), "the jobs to end", 60)
