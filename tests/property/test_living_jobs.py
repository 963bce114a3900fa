"""Holds placing by relation, and resizing, against brute force on tiny machines. See test_search.py for the seeds."""

import json
import random
from collections import Counter

from property.oracle import cpus, grant, memory, relations, search, tiny_scenarios
from property.oracle.model import Machine, Task, Usage, Vacancy
from property.test_search import ROUNDS, SEED
from support.program import ids


def plain_request(rng, machine):
    """One task with a stated count and no devices."""
    while True:
        request = tiny_scenarios.random_request(rng, machine)
        if {"cores", "cpus"} & set(request) and not {"tasks", "devices", "near", "cores-per-socket"} & set(request):
            return request


def related_request(rng, machine, names):
    request = plain_request(rng, machine)
    if rng.random() < 0.3:
        request["on"] = "numa:" + ",".join(map(str, rng.sample(machine.homes, rng.randint(1, len(machine.homes)))))
    if names and rng.random() < 0.8:
        request[rng.choice(["with", "apart"])] = f"{rng.choice(names)}:{rng.choice(['l3', 'numa', 'socket'])}"
    return request


def confined(usage, allowed):
    vacancy = Vacancy(usage)
    vacancy.cpus &= allowed
    return vacancy


class Host:
    """Follows a replay, and judges each answer."""

    def __init__(self, description):
        self.machine = Machine(description, {})
        self.usage = Usage(self.machine)
        self.requests, self.cpus = {}, {}

    def book(self, name, request, answer):
        self.usage.jobs[name] = grant.holding(self.machine, [Task(self.machine, request)], answer)
        self.requests[name], self.cpus[name] = request, ids(answer["cpus"])

    def judge_alloc(self, name, request, answer):
        machine, tasks = self.machine, [Task(self.machine, request)]
        anchors = [anchor for key in ("with", "apart") for anchor, _ in relations.relations_of(request, key)]
        if not set(anchors) <= set(self.cpus):
            assert answer["status"] == "error"
            return
        vacancy = confined(self.usage, relations.allowed_cpus(machine, request, self.cpus))
        best = search.best(machine, vacancy, tasks)
        if answer["status"] == "placed":
            score = grant.score(machine, vacancy, tasks, answer, search.width_limits)
            assert score == best or memory.has_play(tasks), f"berth has {score}, and the best is {best}"
            self.book(name, request, answer)
            return
        assert best is None, f"refused, but {best} is possible"
        allowed = relations.allowed_cpus(machine, request, self.cpus, keys=["with"])
        for anchor, _ in relations.relations_of(request, "with"):
            allowed -= self.usage.jobs[anchor].cpus
        fits_alone = search.best(machine, confined(Usage(machine), allowed), tasks)
        assert answer["status"] == ("busy" if fits_alone else "never") or memory.has_play(tasks)

    def allowed_for_resize(self, name, request):
        allowed = relations.allowed_cpus(self.machine, request, self.cpus)
        for other, theirs in self.requests.items():
            for anchor, level in relations.relations_of(theirs, "apart"):
                if anchor == name:
                    allowed -= relations.around(self.machine, level, self.cpus[other])
        return allowed

    def followers(self, name):
        pairs = ((other, relations.relations_of(theirs, "with")) for other, theirs in self.requests.items())
        return [(other, level) for other, entries in pairs for anchor, level in entries if anchor == name]

    def overlaps(self, vacancy, task, old):
        """For each set of CPUs that has a placement: whether it holds all the old ones, or lies within them."""
        for chosen in cpus.choices(self.machine, vacancy, task):
            held = cpus.held(self.machine, task, chosen)
            # With a thread to spare in what is held, the search below could do without one of the cores.
            if task.smt == "on" and held != chosen:
                continue
            if (old <= held or held <= old) and search.best(self.machine, confined(self.usage, held), [task]):
                yield "all" if old <= held else "within"

    def judge_resize(self, name, change, answer):
        """Returns how the old CPUs were kept."""
        if name not in self.cpus:
            assert answer["status"] == "error"
            return None
        machine, before = self.machine, self.requests[name]
        request = {key: value for key, value in before.items() if key not in ("cores", "cpus")} | change
        if answer["status"] == "error":
            assert "evenly" in answer["reason"] or "goes with" in answer["reason"]
            return None
        task, booked = Task(machine, request), self.usage.jobs.pop(name)
        vacancy = confined(self.usage, self.allowed_for_resize(name, request))
        if answer["status"] != "placed":
            assert self.followers(name) or search.best(machine, vacancy, [task]) is None, "refused, but it fits"
            self.usage.jobs[name] = booked
            return "refused"
        grant.score(machine, vacancy, [task], answer, search.width_limits)
        new = ids(answer["cpus"])
        for other, level in self.followers(name):
            assert self.cpus[other] <= relations.around(machine, level, new), f"{other} is no longer with it"
        old, held = cpus.held(machine, task, self.cpus[name]), cpus.held(machine, task, new)
        kept = "all" if old <= held else "within" if held <= old else "some"
        if kept == "some" and not self.followers(name) and not task.exclusive:
            assert not list(self.overlaps(vacancy, task, old)), "it could have kept more"
        self.book(name, request, answer)
        return kept


def events_on(rng, machine):
    events, requests = [], {}
    for number in range(3):
        requests[f"job{number}"] = related_request(rng, machine, list(requests))
        events.append({"alloc": f"job{number}", "request": requests[f"job{number}"]})
    for name in rng.choices(list(requests), k=5):
        change = {"cpus" if "cpus" in requests[name] else "cores": rng.randint(1, 4)}
        if rng.random() < 0.3:
            change["on"] = f"numa:{rng.choice(machine.homes)}"
        events.append({"resize": name, "request": change})
    return events


def test_relations_and_resizes_match_brute_force(berth):
    seen = Counter()
    for number in range(150 * ROUNDS):
        rng = random.Random(f"{SEED}/living/{number}")
        description = tiny_scenarios.random_machine(rng)
        host = Host(description)
        events = events_on(rng, host.machine)
        for index, (event, answer) in enumerate(zip(events, berth.replay(description, events, status=None))):
            try:
                if "alloc" in event:
                    host.judge_alloc(event["alloc"], event["request"], answer)
                    seen.update((key, answer["status"]) for key in ("on", "with", "apart") if key in event["request"])
                else:
                    seen[host.judge_resize(event["resize"], event["request"], answer)] += 1
            except AssertionError as error:
                story = json.dumps({"machine": description, "events": events[: index + 1]})
                raise AssertionError(f"{error}\nanswer: {json.dumps(answer)}\nafter: {story}") from error
    assert all(seen[key, status] for key in ("on", "with", "apart") for status in ("placed", "busy", "never")), seen
    assert all(seen[kept] for kept in ("all", "within", "some", "refused")), seen
