"""Holds `berth replay` against brute force, on seeded random machines and jobs.

PROPERTY_SEED picks other input, and PROPERTY_ROUNDS=20 runs twenty times as much. A failure prints the machine, the
config and the events that led to it.
"""

import json
import os
import random
import shlex

from property.oracle import (
    features,
    history,
    mixed_scenarios,
    nested_scenarios,
    node_subsets,
    search,
    tiny_scenarios,
    twin_scenarios,
)

SEED = os.environ.get("PROPERTY_SEED", "1")
ROUNDS = int(os.environ.get("PROPERTY_ROUNDS", "1"))


def scenarios(family, count):
    return (family.scenario(random.Random(f"{SEED}/{number}")) for number in range(count * ROUNDS))


def check_all(berth, oracle, family, count):
    outcomes = [outcome for scenario in scenarios(family, count) for outcome in history.check(berth, oracle, scenario)]
    assert {outcome.status for outcome in outcomes} == {"placed", "busy", "never"}
    scores = [outcome.score for outcome in outcomes if outcome.score]
    assert any(score.unaligned and score.off_home for score in scores)
    assert any(score.unaligned and not score.off_home for score in scores)
    return outcomes


def test_tiny_machines_get_the_best_of_all_placements(berth):
    outcomes = check_all(berth, search, tiny_scenarios, 90)
    assert features.one_sided(outcomes) == []


def test_machines_of_twin_nodes_get_the_best_of_all_homes(berth):
    outcomes = check_all(berth, node_subsets, twin_scenarios, 50)
    hard = ["cpu=restricted", "memory=restricted", "device=restricted", "memory=single-socket"]
    soft = ["range", "numa-nodes", "gpu", "near", "cpu=spread", "own hugepages policy", "asymmetric distances"]
    assert features.one_sided(outcomes, hard + soft) == []
    assert {outcome.score.width for outcome in outcomes if outcome.score} >= {1, 2, 3, 4, 5, 6}


def test_hierarchical_machines_get_the_best_of_all_homes(berth):
    runs = (history.check(berth, node_subsets, scenario) for scenario in scenarios(nested_scenarios, 10))
    scores = [outcome.score for outcomes in runs for outcome in outcomes if outcome.score]
    assert {score.width for score in scores} >= {3, 4, 5, 6}
    assert any(score.off_home for score in scores)


def test_irregular_twin_nodes_get_the_best_of_all_placements(berth):
    outcomes = check_all(berth, search, mixed_scenarios, 12)
    assert (
        features.one_sided(outcomes, ["sockets across nodes", "overlapping selectors", "near", "memory=single-group"])
        == []
    )


def in_mebibytes(value, key=None):
    """The same input with a MiB for each page, since berth suggests less memory only in whole MiB."""
    if isinstance(value, dict):
        return {name: in_mebibytes(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [in_mebibytes(item) for item in value]
    return value * 256 if key in ("mem", "memory") and isinstance(value, int) else value


def repeat_in_ledger(berth, event, answer, where):
    """Keeps a ledger in step with a replay, since only `plan` reads flags."""
    if answer["status"] == "placed":
        again = berth.json("alloc", "--name", event["alloc"], "--request", event["request"], *where)
        assert all(again[key] == answer[key] for key in ("held", "memory", "hugepages", "devices"))
    elif answer["status"] == "ok":
        ((command, target),) = event.items()
        berth.run(command, target, *where)


def test_every_suggested_change_fits(berth):
    tried = set()
    for number, scenario in enumerate(scenarios(tiny_scenarios, 20)):
        scenario = history.Scenario(*map(in_mebibytes, scenario))
        machine, config = berth.file(scenario.machine), berth.file(scenario.config)
        where = ["--machine", machine, "--config", config, "--state", berth.folder / f"ledger{number}"]
        answers = berth.replay(machine, scenario.events, "--config", config, "--explain")
        for index, (event, answer) in enumerate(zip(scenario.events, answers)):
            repeat_in_ledger(berth, event, answer, where)
            for change in answer.get("would_fit", []):
                done = berth.run("plan", "--request", event["request"], *shlex.split(change), *where, status=None)
                story = json.dumps(scenario._replace(events=scenario.events[: index + 1])._asdict())
                assert done.returncode == 0, f"{change}: {done.stdout}{done.stderr}after: {story}"
                tried |= {answer["status"], *change.split()}
    assert {"busy", "never", "--policy", "--cores", "--cpus", "--mem", "--device", "--tasks"} - tried == set()
