"""What holds for every pod, tried on seeded random ones."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from support.pods import NIC, container, pod, seats
from support.program import ids

NODES, CORES, PAGES = 4, 6, 12
MIB = 1 << 20
SITE = {"kubernetes": {"resources": {NIC: "vf"}}}
MACHINE = {
    "name": "four",
    "numa": [
        {"socket": node // 2, "cores": CORES, "threads": 2, "memory": "2Gi", "hugepages": {"1Gi": PAGES}}
        for node in range(NODES)
    ],
    "devices": [{"name": f"eth{node}", "kind": "nic", "numa": node, "vfs": 6} for node in (0, 3)],
}
HARD = ["single-numa-node", "single-socket", "restricted"]

seeds = pytest.mark.parametrize("seed", range(4))


@dataclass
class Member:
    name: str
    role: str
    cpus: int
    mebibytes: int
    pages: int
    vfs: int

    def manifest(self):
        size = f"{self.mebibytes}Mi"
        cpu = self.cpus or "250m"
        return container(self.name, cpu, size, pages=self.pages, more={NIC: self.vfs}, sidecar=self.role == "sidecar")


def random_members(rng):
    roles = rng.choices(["init", "sidecar"], k=rng.randrange(4)) + ["app"] * rng.randint(1, 3)
    members = [
        Member(f"c{number}", role, *map(rng.choice, ([0, 1, 2, 3, 5, 9], [16, 100, 700], [0, 0, 1, 3, 7], [0, 0, 1])))
        for number, role in enumerate(roles)
    ]
    members[-1].cpus = members[-1].cpus or 1
    return members


def manifest_of(members, **annotations):
    apps = [member.manifest() for member in members if member.role == "app"]
    return pod(*apps, inits=[member.manifest() for member in members if member.role != "app"], **annotations)


def moments(members):
    """The sets of containers that run at one time."""
    for number, member in enumerate(members):
        if member.role == "init":
            yield [member, *(earlier for earlier in members[:number] if earlier.role == "sidecar")]
    yield [member for member in members if member.role != "init"]


def churn(berth, requests, alive):
    """The answers, while the last `alive` requests keep their grants."""
    events = [
        event
        for number, request in enumerate(requests)
        for event in ({"release": str(number - alive)}, {"alloc": str(number), "request": request})
    ]
    return berth.replay(MACHINE, events, "--config", SITE)[1::2]


def grants(berth, cases, alive):
    """Of cases that end in a manifest, those that were placed, each with its answer in the manifest's place."""
    answers = churn(berth, [case[-1] for case in cases], alive)
    placed = [(*case[:-1], answer) for case, answer in zip(cases, answers, strict=True) if answer["status"] == "placed"]
    assert len(placed) > len(cases) / 5
    return placed


def check_seats(members, answer):
    cpus = {name: ids(seat["cpus"]) for name, seat in seats(answer).items()}
    assert {name: len(own) for name, own in cpus.items()} == {member.name: member.cpus for member in members}
    for moment in moments(members):
        used = [cpu for member in moment for cpu in cpus[member.name]]
        assert len(used) == len(set(used))
        assert set(used) <= ids(answer["cpus"])


@seeds
@pytest.mark.parametrize("scope", ["pod", "container"])
def test_a_grant_is_the_peak_need_and_each_container_has_its_own_count(berth, seed, scope):
    rng = random.Random(seed)
    pods = [random_members(rng) for _ in range(60)]
    cases = [(members, manifest_of(members, scope=scope, smt=rng.choice(["on", "share"]))) for members in pods]
    for members, answer in grants(berth, cases, alive=2):
        granted = {
            "cpus": len(ids(answer["cpus"])),
            "mebibytes": sum(answer["memory"].values()) / MIB,
            "pages": sum(answer["hugepages"].get("1Gi", {}).values()),
            "vfs": len(answer["devices"]),
        }
        assert granted == {
            key: max(sum(getattr(member, key) for member in moment) for moment in moments(members)) for key in granted
        }
        check_seats(members, answer)


@seeds
@pytest.mark.parametrize("scope", ["pod", "container"])
def test_a_hard_policy_holds_for_its_container(berth, seed, scope):
    rng = random.Random(seed)
    cases = []
    for _ in range(60):
        members = random_members(rng)
        policy = rng.choice(HARD[:2])
        rules = {member.name: rng.choice(["memory", NIC, "cpu" if member.cpus else "memory"]) for member in members}
        rules = dict(rng.sample(sorted(rules.items()), rng.randint(1, len(rules))))
        notes = {f"policy.{name}": f"{key}={policy}" for name, key in rules.items()}
        cases.append((members, policy, rules, manifest_of(members, scope=scope, notes=notes)))
    for members, policy, rules, answer in grants(berth, cases, alive=2):
        check_seats(members, answer)
        for member in members:
            seat, key = seats(answer)[member.name], rules.get(member.name)
            if not key or (key == NIC and not member.vfs):
                continue
            nodes = {cpu // (2 * CORES) for cpu in ids(seat["cpus"])}
            if key == "memory":
                assert seat["mems"]
                nodes |= ids(seat["mems"])
            if key == NIC:
                nodes |= {device["numa"][0] for device in answer.get("tasks", [answer])[seat["task"]]["devices"]}
            assert len({node // 2 if policy == "single-socket" else node for node in nodes}) == 1


@seeds
def test_no_pod_can_reach_anothers_huge_pages(berth, seed):
    rng = random.Random(seed)
    pods = [random_members(rng) for _ in range(200)]
    manifests = [manifest_of(members, scope=rng.choice(["pod", "container"])) for members in pods]
    reaches, shared_nodes = [], 0
    for members, answer in zip(pods, churn(berth, manifests, alive=4), strict=True):
        reach = Counter()
        for moment in moments(members) if answer["status"] == "placed" else []:
            now = Counter()
            for member in moment:
                assert seats(answer)[member.name]["mems"] or not member.pages
                now.update(dict.fromkeys(ids(seats(answer)[member.name]["mems"]), member.pages))
            reach |= now
        reaches.append((reach, answer.get("hugepages", {}).get("1Gi", {})))
        for node in range(NODES):
            rivals = [(reach[node], str(node) in booked) for reach, booked in reaches[-4:] if reach[node]]
            if len(rivals) > 1 and any(has_pages for _, has_pages in rivals):
                shared_nodes += 1
                assert sum(pages for pages, _ in rivals) <= PAGES
    assert shared_nodes > 10


@seeds
def test_a_pod_of_one_container_is_placed_as_the_plain_request(berth, seed):
    rng = random.Random(seed)
    pods, plain = [], []
    for _ in range(100):
        member = Member("a", "app", rng.randint(1, 16), rng.choice([16, 900, 2500]), 0, rng.randrange(3))
        policies = {key: rng.choice([*HARD, "none", *["best-effort"] * 4]) for key in ("cpu", "memory", "vf")}
        policy = ",".join(f"{key}={value}" for key, value in policies.items())
        smt = rng.choice(["on", "off", "share"])
        # Pages that span nodes are the one difference: a pod holds more of them.
        member.pages = rng.randrange(8) if policies["memory"] == "single-numa-node" else 0
        pods.append(manifest_of([member], policy=policy.replace("vf", NIC), smt=smt))
        sizes = {"mem": member.mebibytes * MIB, "hugepages": {"1Gi": member.pages}, "devices": {"vf": member.vfs}}
        plain.append({"cpus": member.cpus, "policy": policy, "smt": smt} | sizes)
    answers = churn(berth, pods, alive=4)
    assert {answer["status"] for answer in answers} == {"placed", "busy", "never"}
    for answer in answers:
        for key in "containers", "caveats":
            answer.pop(key, None)
    assert answers == churn(berth, plain, alive=4)
