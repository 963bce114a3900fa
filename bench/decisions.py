"""How long a decision takes, whether it is proven, and how both grow."""

from __future__ import annotations

import json
import statistics
import subprocess
from pathlib import Path

from bench.common import BERTH, BUILD, EXAMPLES, SHARED, Json, Scoreboard, best_costs, output_of, write_json
from bench.streams import FourResources, Requests, at_random, by_levels, described, made_up, write_stream

REAL = {
    "2 nodes": SHARED / "machines/real/xeon-2s-8gpu-aws-g4dn.xml",
    "8 nodes": SHARED / "machines/real/epyc-turin-nps4-4gpu.xml",
    "24 nodes": SHARED / "machines/real/xeon-24numa-blades.xml",
    "32 nodes": EXAMPLES / "machines/smp.yaml",
    "64 nodes": SHARED / "machines/real/itanium-64numa.xml",
}


def stream_on(folder: Path, name: str, machine: Json, requests: Requests, events: int) -> tuple[Path, Path]:
    path = write_json(folder / f"{name}.json", machine)
    return path, write_stream(path, requests, events, folder / f"{name}.events")


def time_decisions(machine: Path, events: Path, *options: str) -> list[list[str]]:
    with events.open() as source:
        lines = subprocess.check_output([BUILD / "bench/decide", machine, *options], stdin=source, text=True)
    return [line.split() for line in lines.splitlines()]


def microseconds(rows: list[list[str]], column: int) -> tuple[float, float, float]:
    """The median, the 99th percentile and the most."""
    times = sorted(int(row[column]) / 1000 for row in rows)
    return statistics.median(times), times[len(times) * 99 // 100], times[-1]


def show_decisions(folder: Path, name: str, machine: Json, events: int) -> bool:
    rows = time_decisions(*stream_on(folder, name, machine, Requests(machine, 0.5, seed=1), events))
    proven = sum(row[1] == "1" for row in rows)
    placed = sum(row[0] == "placed" for row in rows)
    median, slow, most = microseconds(rows, 2)
    shares = f"{placed / len(rows):8.0%}{proven / len(rows):9.2%}"
    print(f"  {name:22}{len(rows):8}{shares}{median:10.1f}{slow:10.0f}{most:10.0f}", flush=True)
    return proven == len(rows)


def latency(folder: Path, score: Scoreboard) -> None:
    print("Decisions in the library, in microseconds, with jobs of up to half the machine")
    print(f"  {'':22}{'requests':>8}{'placed':>8}{'proven':>9}{'median':>10}{'p99':>10}{'most':>10}")
    proven = [show_decisions(folder, name, described(path), 6000) for name, path in REAL.items()]
    show_decisions(folder, "made up: 1,000 VFs", made_up(8, 16, by_levels, vfs=125), 6000)
    show_decisions(folder, "made up: 32 irregular", made_up(32, 8, at_random), 1000)
    show_decisions(folder, "made up: 256 nodes", made_up(256, 4, by_levels), 300)
    score.judge(all(proven), "every answer on the first five machines is proven")


def beside_the_kubelet(folder: Path, score: Scoreboard) -> None:
    print("6 nodes and 4 resources, in microseconds")
    machine = made_up(6, 16, by_levels, vfs=16)
    rows = time_decisions(*stream_on(folder, "six", machine, FourResources(machine, 0, seed=1), 1000), "merge")
    own, merged = microseconds(rows, 2), microseconds(rows, 3)
    for name, times in ("berth", own), ("merging subsets (a model)", merged):
        print(f"  {name:28}median {times[0]:8.1f}   p99 {times[1]:8.1f}")
    ratios = [merged[i] / own[i] for i in (0, 1)]
    score.judge(min(ratios) >= 1000, f"1,000 times faster: {ratios[0]:.0f} at the median, {ratios[1]:.0f} at the p99")


def replay(machine: Path) -> list[object]:
    return [BERTH, "replay", "--machine", machine]


def streams(folder: Path, score: Scoreboard) -> None:
    events = 30000
    print(f"berth replay, {events} events")
    small, large = (described(REAL[name]) for name in ("2 nodes", "64 nodes"))
    two = stream_on(folder, "two", small, Requests(small, 0.5, seed=2), events)
    many = stream_on(folder, "many", large, Requests(large, 0.25, seed=2), events)
    costs = best_costs([(["jq", "-c", "."], two[1]), (replay(two[0]), two[1]), (replay(many[0]), many[1])])
    jq, on_two, on_many = (seconds for seconds, _ in costs)
    print(f"  jq -c . {jq:.3f} s, 2 nodes {on_two:.3f} s, 64 nodes {on_many:.3f} s")
    score.judge(on_two <= 2 * jq, f"2 nodes cost at most twice jq: {on_two / jq:.1f}")
    score.judge(on_many <= 20 * on_two, f"64 nodes cost at most 20 times 2 nodes: {on_many / on_two:.1f}")


def allocations(path: Path, count: int, request: Json) -> Path:
    path.write_text("".join(json.dumps({"alloc": str(number), "request": request}) + "\n" for number in range(count)))
    return path


def growth(folder: Path, score: Scoreboard) -> None:
    print("Ten times as much, through berth replay")
    host = described(REAL["8 nodes"])
    wide = write_json(folder / "wide.json", made_up(16, 512, by_levels))
    cases: dict[str, list[tuple[list[object], Path]]] = {"events": [], "grants": [], "hosts": []}
    for factor in 1, 10:
        machine, events = stream_on(folder, f"events{factor}", host, Requests(host, 0.5, seed=3), 5000 * factor)
        cases["events"].append((replay(machine), events))
        cases["grants"].append((replay(wide), allocations(folder / f"grants{factor}", 800 * factor, {"cores": 1})))
        hosts = {"hosts": [{"name": f"h[1-{200 * factor}]", "machine": str(machine)}]}
        cluster = write_json(folder / f"hosts{factor}.json", hosts)
        cases["hosts"].append((replay(cluster), allocations(folder / "jobs", 300, {"cores": 48, "mem": "64G"})))
    for name, runs in cases.items():
        (seconds, peak), (more_seconds, more_peak) = best_costs(runs)
        ratios = more_seconds / seconds, more_peak / peak
        score.judge(
            max(ratios) <= 12, f"{name}: at most 12 times the time ({ratios[0]:.1f}) and memory ({ratios[1]:.1f})"
        )


def filling(folder: Path, score: Scoreboard) -> None:
    print("Filling a cluster with 4 jobs a host, through berth replay")
    host = write_json(folder / "host.json", made_up(2, 16, by_levels))
    quarter = (
        sum(
            node["memory"]["free"] for node in json.loads(output_of(BERTH, "topo", "--json", "--machine", host))["numa"]
        )
        // 4
    )
    requests: dict[str, Json] = {"cores": {"cores": 8}, "memory": {"cores": 1, "mem": quarter}}
    for scarce, request in requests.items():
        runs = []
        for count in 100, 1000, 10000:
            cluster = write_json(
                folder / f"fill{count}.json", {"hosts": [{"name": f"h[1-{count}]", "machine": str(host)}]}
            )
            runs.append((replay(cluster), allocations(folder / f"fill{count}", 4 * count, request)))
        few, more, most = (seconds for seconds, _ in best_costs(runs))
        print(f"  by {scarce}: 100 hosts {few:.3f} s, 1,000 hosts {more:.3f} s, 10,000 hosts {most:.3f} s")
        score.judge(
            max(more / few, most / more) <= 12,
            f"each at most 12 times the last: {more / few:.1f} and {most / more:.1f}",
        )


def run(folder: Path, score: Scoreboard) -> None:
    for part in latency, beside_the_kubelet, streams, growth, filling:
        part(folder, score)
