"""Measures the extender: its throughput beside kube-scheduler alone, and its memory. Run by ./dev bench kube."""

from __future__ import annotations

import argparse
import http.client
import itertools
import json
import os
import re
import signal
import ssl
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from kube.real.control_plane import PATIENCE_SECONDS, ControlPlane, Json
from kube.real.fleet import (
    GI,
    PREFER_NIC,
    SOFT,
    STRICT,
    Machine,
    Numa,
    Shape,
    add_hosts,
    add_pods,
    call_all,
    delete_pods,
    describe,
)
from kube.real.objects import NODES, PODS

PROGRAM = Path(os.environ["BERTH_BUILD"], "berth-kube").resolve()

LEAST_RATIO = 0.9
MOST_MIB = 256

SHAPES = [
    Shape(4, PREFER_NIC, 2 * GI, pages=4, vfs=1),
    Shape(8, PREFER_NIC, 4 * GI, pages=8, vfs=1),
    Shape(16, PREFER_NIC, 8 * GI, pages=16, vfs=2),
    Shape(6, STRICT, 2 * GI, pages=2, vfs=1),
    Shape(2, SOFT, 4 * GI),
]
# kube-scheduler's limits on its calls to the API server. A negative rate is none.
CLIENTS: dict[str, Json] = {"50 (default)": {}, "unlimited": {"qps": -1}}
# "stock" scores only a sample of a large cluster's hosts, as kube-scheduler does by default.
SETUPS = ("stock", "stock, all hosts", "berth")


def server(variant: int = 0) -> Machine:
    """Two sockets, 128 CPUs and 32 VFs. Variants differ in memory, as real hosts of one make do."""
    return Machine((Numa(31, 128 * GI - (variant << 12), 64), Numa(32, 128 * GI, 64, vfs=32)), threads=2)


def workload(count: int) -> dict[str, Shape]:
    return {f"pod{number}": SHAPES[number % len(SHAPES)] for number in range(count)}


@contextmanager
def cluster(hosts: int) -> Iterator[ControlPlane]:
    programs = Path(os.environ["BERTH_KUBERNETES"])
    with tempfile.TemporaryDirectory() as folder, ControlPlane(programs, Path(folder)) as plane:
        plane.install()
        add_hosts(plane, PROGRAM, {f"host{number}": server() for number in range(hosts)})
        yield plane


# ---- Throughput ----


def moments_of_binds(plane: ControlPlane, version: str) -> Iterator[float]:
    """From that resource version on. The server ends a watch that falls behind, so this starts another."""
    context = ssl.create_default_context(cafile=plane.ca)
    headers = {"Authorization": f"Bearer {plane.admin_token}"}
    while True:
        with closing(
            http.client.HTTPSConnection("127.0.0.1", plane.port, context=context, timeout=PATIENCE_SECONDS)
        ) as api:
            api.request("GET", f"{PODS}?watch=1&fieldSelector=spec.nodeName!=&resourceVersion={version}", None, headers)
            for event in map(json.loads, api.getresponse()):
                if event.get("type") not in ("ADDED", "MODIFIED"):
                    raise SystemExit(f"the watch of pods gave {event}")
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] == "ADDED":
                    yield time.monotonic()


def pods_per_second(plane: ControlPlane, pods: int, setup: str, client: Json) -> float:
    """All pods wait before the scheduler starts. The first tenth warm it up, and are not timed."""

    def adjust(config: Json) -> None:
        config["clientConnection"] |= client
        if setup != "berth":
            del config["extenders"]
        if setup == "stock":
            del config["percentageOfNodesToScore"]

    add_pods(plane, workload(pods))
    if setup == "berth":
        plane.start_extender(PROGRAM)
    version = plane.call("GET", f"{PODS}?limit=1")["metadata"]["resourceVersion"]
    plane.start_scheduler(adjust)
    times = list(itertools.islice(moments_of_binds(plane, version), pods))
    plane.kill("kube-scheduler")
    if setup == "berth":
        plane.kill("extender")
    delete_pods(plane)
    timed = times[pods // 10 :]
    return (len(timed) - 1) / (timed[-1] - timed[0])


def throughput(hosts: int, pods: int, rounds: int) -> bool:
    print(f"Pods bound a second: {pods} pods on {hosts} hosts, median (range) of {rounds} rounds")
    met = True
    with cluster(hosts) as plane:
        for limit, client in CLIENTS.items():
            rates = defaultdict(list)
            # In turns, so that a change in the machine's load meets all alike.
            for _, setup in itertools.product(range(rounds), SETUPS):
                rates[setup].append(pods_per_second(plane, pods, setup, client))
            for setup, each in rates.items():
                ratio = statistics.median(rates["berth"]) / statistics.median(each)
                met &= ratio >= LEAST_RATIO
                figures = f"{statistics.median(each):5.0f} ({min(each):.0f}-{max(each):.0f})"
                comparison = "" if setup == "berth" else f"berth has {ratio:.2f} of it"
                print(f"  QPS {limit:14}{setup:18}{figures:18}{comparison}", flush=True)
    return met


# ---- Memory ----


def ask(plane: ControlPlane, verb: str, call: Json) -> Json:
    """Calls the extender as kube-scheduler would."""
    with closing(http.client.HTTPConnection("127.0.0.1", plane.extender_port, timeout=PATIENCE_SECONDS)) as extender:
        extender.request("POST", f"/{verb}", json.dumps(call).encode(), {"Content-Type": "application/json"})
        return json.load(extender.getresponse())


def fill(plane: ControlPlane, hosts: list[str], pods: int) -> None:
    """Binds pods evenly, and publishes their grants as the agents would."""

    def bind(pod: Json, host: str) -> None:
        name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
        reply = ask(plane, "bind", {"PodNamespace": "default", "PodName": name, "PodUID": uid, "Node": host})
        if reply["Error"]:
            raise SystemExit(reply["Error"])

    add_pods(plane, workload(pods))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bind, plane.call("GET", PODS)["items"], itertools.cycle(hosts)))
    grants = defaultdict(list)
    for pod in plane.call("GET", PODS)["items"]:
        grants[pod["spec"]["nodeName"]].append(json.loads(pod["metadata"]["annotations"]["berth/plan"]))
    idle = json.loads(describe(PROGRAM, server())["berth/grants"])
    states = {host: json.dumps(idle | {"grants": each}, separators=(",", ":")) for host, each in grants.items()}
    annotate(plane, "berth/grants", states)


def annotate(plane: ControlPlane, key: str, values: dict[str, str]) -> None:
    patches = {host: {"metadata": {"annotations": {key: value}}} for host, value in values.items()}
    call_all(plane, (("PATCH", f"{NODES}/{host}", patch) for host, patch in patches.items()))


def peak_mib(plane: ControlPlane, hosts: list[str], pods: int) -> float:
    """Of a new extender, once it has read the cluster and tried pods of 20 sizes on every host."""
    plane.kill("extender")
    plane.start_extender(PROGRAM)
    held = plane.extender_metrics()
    if (held["hosts"], held["plans"]) != (len(hosts), pods):
        raise SystemExit(f"the extender holds {held['hosts']:.0f} hosts and {held['plans']:.0f} plans")
    for cpus in range(1, 21):
        pod = Shape(cpus, PREFER_NIC, pages=4, vfs=1).pod(f"probe{cpus}")
        pod["metadata"] |= {"namespace": "default", "uid": f"probe{cpus}"}
        passed = ask(plane, "filter", {"Pod": pod, "NodeNames": hosts})["NodeNames"]
        if len(passed) < len(hosts):
            raise SystemExit(f"a pod of {cpus} CPUs passed only {len(passed)} hosts")
        ask(plane, "prioritize", {"Pod": pod, "NodeNames": passed})
    status = Path(f"/proc/{plane.processes['extender'].pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) / 1024


def memory(count: int, pods: int) -> bool:
    print(f"The extender's peak RSS: {count} hosts, with the plans and grants of {pods} pods")
    hosts = [f"host{number}" for number in range(count)]
    with cluster(count) as plane:
        plane.start_extender(PROGRAM)
        fill(plane, hosts, pods)
        alike = peak_mib(plane, hosts, pods)
        print(f"  identical machines  {alike:4.0f} MiB", flush=True)
        machines = {host: describe(PROGRAM, server(number))["berth/machine"] for number, host in enumerate(hosts)}
        annotate(plane, "berth/machine", machines)
        unlike = peak_mib(plane, hosts, pods)
        print(f"  {len(set(machines.values()))} different ones {unlike:4.0f} MiB", flush=True)
    return max(alike, unlike) < MOST_MIB


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench kube", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["throughput", "memory"], help="only this one")
    parser.add_argument("--hosts", type=int, help="500 for throughput, 5000 for memory")
    parser.add_argument("--pods", type=int, help="1000 for throughput, 10000 for memory")
    parser.add_argument("--rounds", type=int, default=3, help="of throughput (3)")
    options = parser.parse_args()
    # So that the servers are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    print(f"{len(os.sched_getaffinity(0))} CPUs, with a load of {os.getloadavg()[0]:.1f} before the start")
    missed = []
    if options.part != "memory" and not throughput(options.hosts or 500, options.pods or 1000, options.rounds):
        missed.append(f"at least {LEAST_RATIO} of the stock throughput")
    if options.part != "throughput" and not memory(options.hosts or 5000, options.pods or 10000):
        missed.append(f"under {MOST_MIB} MiB")
    if missed:
        raise SystemExit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
