"""How much work berth gets out of a machine, beside models of its peers. Every run is at 90% offered load."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from pathlib import Path

from bench.common import BERTH, EXAMPLES, SHARED, Scoreboard, output_of

# The habits were tuned on seeds 1 to 5.
SEEDS = range(101, 106)
COLUMNS = ["placed", "fragmented", "remote_memory", "remote_devices"]
SMP = EXAMPLES / "machines/smp.yaml"
MIXES = {
    "telecom": (EXAMPLES / "mixes/telecom.yaml", EXAMPLES / "machines/ran.yaml"),
    "GPU": (EXAMPLES / "mixes/gpu.yaml", SHARED / "machines/real/epyc-turin-nps4-4gpu.xml"),
}
TRACES = {"NASA iPSC": "NASA-iPSC-1993-3.1-cln.swf.gz", "HPC2N": "hpc2n-excerpt.swf"}
Totals = dict[str, Counter[str]]


def totals_of(title: str, runs: list[list[object]]) -> Totals:
    totals: Totals = defaultdict(Counter)
    for options in runs:
        compared = ["--compare", "own", "--compare", "models", "--load", "90%", "--queue", "none", "--json"]
        for each in json.loads(output_of(BERTH, "simulate", *compared, *options))["runs"]:
            totals[each["by"]].update({key: each[key] for key in [*COLUMNS, "with_devices"]})
            totals[each["by"]]["busy"] += 100 * each["utilisation"] / len(runs)
    print(f"{title}\n  {'':32}{''.join(f'{column:>16}' for column in COLUMNS)}{'busy':>8}")
    for name, counts in totals.items():
        figures = "".join(f"{counts[column]:16}" for column in COLUMNS)
        print(f"  {name.replace('own', 'berth'):32}{figures}{counts['busy']:7.1f}%")
    return totals


def judge_fragmentation(name: str, totals: Totals, score: Scoreboard) -> None:
    own, first_fit = totals["own"]["fragmented"], totals["model:first-fit"]["fragmented"]
    score.judge(
        own <= 0.75 * first_fit,
        f"{name}: a quarter fewer refusals for fragmentation than first fit: {own}, {first_fit}",
    )


def judge_moves(name: str, runs: list[list[object]], totals: Totals, score: Scoreboard) -> None:
    moved: Counter[str] = Counter()
    for options in runs:
        text = output_of(BERTH, "simulate", "--movable", "--load", "90%", "--queue", "none", "--json", *options)
        moved.update({key: json.loads(text)["runs"][0][key] for key in ("fragmented", "moves", "moved_bytes")})
    first_fit = totals["model:first-fit"]["fragmented"]
    score.judge(
        moved["fragmented"] <= 0.25 * first_fit,
        f"{name}, all movable: a quarter of first fit's refusals for fragmentation: {moved['fragmented']}, {first_fit}"
        f" ({moved['moves']} moves, {moved['moved_bytes'] / 2**30:.0f} GiB)",
    )


def judge_telecom(totals: Totals, score: Scoreboard) -> None:
    own = totals["own"]
    rival = max(each["placed"] for name, each in totals.items() if name != "own" and not each["remote_memory"])
    local = {name: each["with_devices"] - each["remote_devices"] for name, each in totals.items()}
    ignoring = local["model:kubelet-exclude-topology"]
    score.judge(not own["remote_memory"], "telecom: no job has remote memory")
    score.judge(
        own["placed"] >= rival,
        f"telecom: as many run as under any model that has none either: {own['placed']}, {rival}",
    )
    score.judge(
        local["own"] > ignoring,
        f"telecom: more have a local NIC than where that is ignored: {local['own']}, {ignoring}",
    )


def run(_: Path, score: Scoreboard) -> None:
    for name, (mix, machine) in MIXES.items():
        runs: list[list[object]] = [["--mix", mix, "--machine", machine, "--seed", seed] for seed in SEEDS]
        totals = totals_of(f"The {name} mix", runs)
        if name == "telecom":
            judge_telecom(totals, score)
        judge_fragmentation(name, totals, score)
        judge_moves(name, runs, totals, score)
    for name, trace in TRACES.items():
        runs = [["--trace", SHARED / "samples/swf" / trace, "--machine", SMP, "--policy", "restricted"]]
        totals = totals_of(f"The {name} trace, under restricted", runs)
        judge_fragmentation(name, totals, score)
        judge_moves(name, runs, totals, score)
