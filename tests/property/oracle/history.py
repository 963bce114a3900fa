"""Follows a replay event by event, and holds each answer against an oracle."""

import json
from collections import namedtuple
from functools import partial

from property.oracle import grant, memory
from property.oracle.model import Machine, Task, Usage, Vacancy, task_requests

Scenario = namedtuple("Scenario", "machine config events")
# `drained` names the levels at which something was drained when the request came.
Outcome = namedtuple("Outcome", "machine drained request status score")


def check_answer(oracle, usage, tasks, answer, place_alone):
    """Returns the score of a grant, and None for a refusal."""
    machine, vacancy = usage.machine, Vacancy(usage)
    best = oracle.best(machine, vacancy, tasks)
    if answer["status"] == "placed":
        score = grant.score(machine, vacancy, tasks, answer, oracle.width_limits)
        assert answer["optimal"], "the search was cut short"
        rounded_well = memory.has_play(tasks) and (best is None or score < best)
        assert score == best or rounded_well, f"berth has {score}, and the best is {best}"
        return score
    assert best is None, f"refused, but {best} is possible"
    if oracle.best(machine, Vacancy(Usage(machine)), tasks):
        assert answer["status"] == "busy", "the job fits on the empty machine"
    elif answer["status"] != "never":
        assert answer["status"] == "busy" and place_alone, "the job does not fit on the empty machine"
        # Only the play in rounding can make berth right, and then it has a grant to show.
        empty = Usage(machine)
        assert check_answer(oracle, empty, tasks, place_alone()[0], None), "the job does not fit on the empty machine"
    return None


def check(berth, oracle, scenario):
    """Returns the outcome of each request. `oracle` is a module with `best` and `width_limits`."""
    answers = berth.replay(scenario.machine, scenario.events, "--config", scenario.config, status=None)
    assert len(answers) == len(scenario.events), json.dumps(scenario._asdict())
    machine = Machine(scenario.machine, scenario.config)
    usage, outcomes = Usage(machine), []
    for index, (event, answer) in enumerate(zip(scenario.events, answers)):
        if "release" in event:
            usage.jobs.pop(event["release"], None)
        elif "drain" in event:
            usage.drain(event["drain"])
        elif "resume" in event:
            usage.resume()
        else:
            tasks = [Task(machine, request) for request in task_requests(event["request"])]
            alone = partial(berth.place, scenario.machine, event["request"], config=scenario.config)
            try:
                score = check_answer(oracle, usage, tasks, answer, alone)
            except AssertionError as error:
                story = {"machine": scenario.machine, "config": scenario.config, "events": scenario.events[: index + 1]}
                raise AssertionError(f"{error}\nanswer: {json.dumps(answer)}\nafter: {json.dumps(story)}") from error
            if score:
                usage.jobs[event["alloc"]] = grant.holding(machine, tasks, answer)
            drained = [level for level, targets in usage.drained.items() if targets]
            outcomes.append(Outcome(machine, drained, event["request"], answer["status"], score))
    return outcomes
