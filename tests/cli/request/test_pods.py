"""Pod manifests as requests."""

import json
import shlex
import subprocess

import pytest

from support.pods import NIC, container, pod, seats
from support.program import BUILD, EXAMPLES, ROOT, ids, shared_files

EDGE = EXAMPLES / "edge.yaml"
PODS = ROOT / "examples" / "pods"
SITE = {"kubernetes": {"resources": {NIC: "vf:ens1f0"}}}
STRICT = "single-numa-node"
# Eight CPUs do not fit on the NIC's node. Node 1 is the smallest that has them.
AWAY_FROM_THE_VF = ("4-11", [1], [("ens1f0v0", False)])
MIB, GIB = 1 << 20, 1 << 30
TWINS = {
    "name": "twins",
    "numa": [{"socket": node, "cores": 4, "memory": "4Gi", "hugepages": {"1Gi": 8}} for node in range(2)],
}


def plan(berth, manifest, *flags, machine=EDGE, site=SITE, status=0):
    site = site if machine == EDGE else {}
    return berth.json("plan", "--machine", machine, "--config", site, "--request", manifest, *flags, status=status)


def error(berth, manifest, *flags):
    return berth.error("plan", "--machine", EDGE, "--config", SITE, "--request", manifest, *flags)


def counts(answer):
    return {name: len(ids(seat["cpus"])) for name, seat in seats(answer).items()}


def memory(answer):
    return sum(answer["memory"].values())


def location(answer):
    """The CPUs, the memory's nodes, and each device with whether it is local."""
    return answer["cpus"], answer["mem_nodes"], [(device["name"], device["local"]) for device in answer["devices"]]


def test_the_edge_servers_pod_keeps_cpus_with_pages_and_lets_its_vf_be_remote(berth):
    answer = plan(berth, PODS / "edge.yaml", site=PODS / "site.yaml")
    assert answer["containers"] == [{"name": "du", "task": 0, "cpus": "4-11", "mems": "1"}]
    assert answer["hugepages"] == {"1Gi": {"1": 32}}
    assert [(device["kind"], device["local"]) for device in answer["devices"]] == [("vf", False)]


# ---- Quantities and QoS ----


def test_quantities_follow_kubernetes(berth):
    sizes = {
        "1G": 10**9, "1Gi": GIB, "1.5Gi": 3 * GIB // 2, ".5Gi": GIB // 2, "1.G": 10**9, "129M": 129 * 10**6,
        "129e6": 129 * 10**6, "129E+6": 129 * 10**6, "12345e-1": 1235, "128974848000m": 128974848, "+5k": 5000,
        "007Ki": 7168, " 1Mi ": MIB, "1.0000000000000000000001Ki": 1025, "1n": 1, "0.001Ti": 1099511628, 8192: 8192,
    }  # fmt: skip
    answers = [pod(container("a", 1, size)) for size in sizes]
    events = [event for request in answers for event in ({"alloc": "a", "request": request}, {"release": "a"})]
    assert [memory(answer) for answer in berth.replay(EDGE, events)[::2]] == list(sizes.values())


@pytest.mark.parametrize("size", ["1GB", "1g", "1K", "1gi", "1 Gi", "1,5Gi", "-1Gi", "1e", "1e1.5", "1.2.3", "8Ei", []])
def test_what_is_no_quantity_is_an_error(berth, size):
    manifest = pod(container("a", 1))
    manifest["spec"]["containers"][0]["resources"]["limits"]["memory"] = size
    assert "limits.memory: expected" in error(berth, manifest)


@pytest.mark.parametrize(
    ("app", "other", "cpus"),
    [
        (container("a", 2), container("b", "100m"), 2),
        (container("a", "2000m", requests={"cpu": 2.0, "memory": "65536Ki"}), container("b", 1), 2),
        (container("a", "1.9999"), container("b", 1), 2),  # the API server rounds up to a thousandth
        (container("a", 2), container("b", 0.1, requests={"cpu": "100m"}), 2),
        (container("a", "1500m"), container("b", 1), 0),
        (container("a", 2, requests={"cpu": 1}), container("b", 1), 0),
        (container("a", 2, requests={"cpu": 0}), container("b", 1), 0),
        (container("a", 2, requests={"memory": "1Mi"}), container("b", 1), 0),
        (container("a", 2, None, requests={"memory": "1Mi"}), container("b", 1), 0),
        (container("a", 2), container("b", None, None), 0),
    ],
)
def test_only_whole_cpus_in_a_guaranteed_pod_are_a_containers_own(berth, app, other, cpus):
    for answer in berth.place(EDGE, pod(app, other), pod(app, inits=[other])):
        assert counts(answer)["a"] == cpus


@pytest.mark.parametrize(
    ("app", "message"),
    [
        (container("a", 1, more={"hugepages-1Gi": 4}), "hugepages-1Gi: expected a multiple of 1Gi"),
        (container("a", 1, more={"hugepages-1G": "4Gi"}), "expected a huge page size"),
        (container("a", 1, requests={"cpu": 2}), "requests.cpu: expected at most its limit"),
        (container("a", 1, pages=2, requests={"hugepages-1Gi": "1Gi"}), "expected the same as its limit"),
        (container("a", more={"CPU": 1}), "limits.CPU"),
        (container("a", 1) | {"restartPolicy": "Allways"}, 'did you mean "Always"'),
        ({"name": "a", "resource": {"limits": {"cpu": 1}}}, 'did you mean "resources"'),
        ({"name": "a", "resources": None, "limits": {"cpu": 1}}, 'belongs under "resources"'),
    ],
)
def test_a_container_that_the_api_server_would_refuse_is_an_error(berth, app, message):
    assert message in error(berth, pod(app))


@pytest.mark.parametrize(
    ("whole", "own", "booked"),
    [({"limits": {"memory": "1Gi"}}, "64Mi", 64 * MIB), ({"limits": {"memory": "1Gi"}}, None, GIB),
     ({"requests": {"memory": "1Gi"}}, "64Mi", GIB)],
)  # fmt: skip
def test_a_pod_sized_as_a_whole_books_its_request_and_has_no_cpus(berth, whole, own, booked):
    manifest = pod(container("a", 2, own, pages=1))
    manifest["spec"]["resources"] = whole
    answer = plan(berth, manifest)
    assert (answer["cpus"], memory(answer)) == ("", booked)


# ---- Init containers, sidecars and scopes ----


@pytest.mark.parametrize("scope", ["pod", "container"])
def test_an_init_container_runs_beside_only_the_sidecars_before_it(berth, scope):
    inits = [container("early", 6), container("side", 2, sidecar=True), container("late", 5)]
    answer = plan(berth, pod(container("app", 1), inits=inits, scope=scope))
    assert len(ids(answer["cpus"])) == 7
    assert counts(answer) == {"early": 6, "side": 2, "late": 5, "app": 1}
    assert not ids(seats(answer)["late"]["cpus"]) & ids(seats(answer)["side"]["cpus"])


def test_pod_scope_has_one_home_and_container_scope_one_each(berth):
    apps = [container("a", 3), container("b", 3)]
    assert plan(berth, pod(*apps, policy=STRICT), machine=TWINS, status=69)["status"] == "never"
    answer = plan(berth, pod(*apps, policy=STRICT, scope="container"), machine=TWINS)
    assert sorted(seat["mems"] for seat in answer["containers"]) == ["0", "1"]


def test_a_container_in_the_shared_pool_is_a_task_too(berth):
    manifest = pod(container("log", "100m", "1Gi"), container("a", 2), policy=f"memory={STRICT}", scope="container")
    answer = plan(berth, manifest, "--smt", "off", "--exclusive", "host")
    assert memory(answer) == GIB + 64 * MIB
    assert (seats(answer)["log"]["cpus"], len(ids(seats(answer)["log"]["mems"]))) == ("", 1)


def test_containers_with_cpus_make_way_for_those_without(berth):
    machine = {"numa": [{"cores": 2, "memory": "4Gi"}, {"cores": 4, "memory": "2Gi"}]}
    apps = [container("a", 2, "2Gi"), container("log", "100m", "3Gi")]
    answer = plan(berth, pod(*apps, policy=f"memory={STRICT}", scope="container"), machine=machine)
    assert [seat["mems"] for seat in answer["containers"]] == ["1", "0"]


def test_a_pod_that_is_in_its_own_way_never_fits(berth):
    manifest = pod(container("a", 2, "5Gi"), container("log", "100m", "5Gi"), scope="container")
    assert "the others do not fit" in plan(berth, manifest, machine=TWINS, status=69)["reason"]


def test_a_hard_policy_from_a_flag_keeps_an_init_container_on_one_node(berth):
    manifest = pod(container("a", 3), container("b", 3), inits=[container("init", 6)], scope="container")
    assert len(ids(plan(berth, manifest, machine=TWINS)["cpus"])) == 6
    assert plan(berth, manifest, "--policy", f"cpu={STRICT}", machine=TWINS, status=69)["status"] == "never"


def test_a_policy_for_what_an_init_container_does_not_use_enlarges_nothing(berth):
    manifest = pod(container("a", 3), container("b", 3), inits=[container("init", 6)], scope="container")
    assert len(ids(plan(berth, manifest, site=SITE | {"policy": {"vf": STRICT}})["cpus"])) == 6


# ---- Annotations ----


def test_a_containers_annotation_overrides_the_pods(berth):
    apps = [container("a", 2, more={NIC: 1}), container("b", 8, more={NIC: 1})]
    plan(berth, pod(*apps, policy=STRICT, scope="container"), status=69)
    answer = plan(berth, pod(*apps, policy=STRICT, scope="container", notes={"policy.b": f"{NIC}=best-effort"}))
    assert [task["devices"][0]["local"] for task in answer["tasks"]] == [True, False]


def test_near_and_smt_for_one_container(berth):
    machine = {
        "numa": [{"cores": 4, "threads": 2, "memory": "1Gi"}] * 2,
        "devices": [{"name": "eth0", "kind": "nic", "numa": 1}],
    }
    manifest = pod(container("a", 2), container("b", 2), scope="container", notes={"near.b": "eth0", "smt.b": "off"})
    a, b = plan(berth, manifest, machine=machine)["tasks"]
    assert (len(ids(a["held"])), len(ids(b["held"])), b["home"]) == (2, 4, [1])


def test_in_one_home_the_strongest_policy_holds(berth):
    apps = [container(name, 2) for name in "abc"]
    notes = {"policy.a": "cpu=restricted", "policy.b": "cpu=single-socket", "policy.c": f"cpu={STRICT}"}
    assert f"cpu={STRICT}" in plan(berth, pod(*apps, notes=notes), machine=TWINS, status=69)["reason"]
    for name in "ac":
        assert len(plan(berth, pod(*apps, notes={f"policy.{name}": "cpu=spread"}))["home"]) == 3


def test_two_spellings_of_one_smt_setting_agree(berth):
    manifest = pod(container("a", 1), container("b", 1), notes={"smt.a": "off", "smt.b": "false"})
    assert plan(berth, manifest, machine={"numa": [{"cores": 2, "threads": 2, "memory": "1Gi"}]})["cpus"] == "0,2"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("policy", value) for value in [
            "", " ,", None, {"cpu": STRICT}, [STRICT], "single-numa", "cpu=", f"={STRICT}", f"cpu:{STRICT}",
            f"cpus={STRICT}", f"cpu={STRICT};memory={STRICT}", f"cpu={STRICT} memory={STRICT}",
            f"cpu={STRICT},cpu=none", f"CPU={STRICT},cpu=none", f"{STRICT},none", "memory=spread",
            f"example.com/fronthual={STRICT}", f"vf:ens9={STRICT}", f"vf:ens1f0v0={STRICT}", f"hugepages-1Gi={STRICT}",
        ]),
        ("polcy", STRICT), ("Policy", STRICT), ("policy.nobody", STRICT), ("policy.", STRICT), ("policy/a", STRICT),
        ("policy.a", f"gpus={STRICT}"), ("policy.log", f"cpu={STRICT}"), ("policy.b", "cpu=single-l3"),
        ("near", "a,,b"), ("smt", "2"), ("smt.b", "off"), ("scope", "node"), ("scope.a", "pod"), ("isolate", "maybe"),
    ],
)  # fmt: skip
def test_a_malformed_annotation_is_an_error_that_names_its_key(berth, key, value):
    apps = [container("a", 1, more={NIC: 1}), container("b", 1), container("log", "100m")]
    assert f"berth/{key}: " in error(berth, pod(*apps, notes={"policy": f"cpu={STRICT}", key: value}))


@pytest.mark.parametrize(("key", "value"), [("policy", STRICT), ("policy", "cpu=restricted"), ("isolate", "true")])
def test_a_rule_for_cpus_that_the_pod_lacks_is_an_error(berth, key, value):
    message = error(berth, pod(container("a", 2, requests={"cpu": 1}), notes={key: value}))
    assert f"berth/{key}: " in message
    assert "Guaranteed" in message


# ---- Files ----

TEMPLATE = {key: pod(container("a", 5), policy=STRICT)[key] for key in ("metadata", "spec")}
RULE = {"annotations": TEMPLATE["metadata"]["annotations"]}
SERVICE = {"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 80}]}}
DEPLOYMENT = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 3, "template": TEMPLATE}}


@pytest.mark.parametrize(
    "objects",
    [
        [DEPLOYMENT],
        [DEPLOYMENT | {"metadata": RULE}],
        [{"kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": TEMPLATE}}}}],
        [{"kind": "PodTemplate", "template": TEMPLATE}],
        [{"kind": "List", "items": [SERVICE, DEPLOYMENT]}],
        [{"kind": "PodList", "items": [TEMPLATE]}],
        [SERVICE, None, DEPLOYMENT, {"kind": "Claim", "spec": {"template": {"spec": {"size": 1}}}}],
    ],
)
def test_the_pod_is_found_in_a_workload_and_among_other_objects(berth, objects):
    path = berth.file("".join(f"---\n{json.dumps(item)}\n" for item in objects))
    assert f"cpu={STRICT}" in plan(berth, path, machine=TWINS, status=69)["reason"]
    assert counts(plan(berth, path)) == {"a": 5}


BARE = {"spec": TEMPLATE["spec"]}


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (SERVICE, "expected a Pod"),
        (BARE | {"kind": "pod"}, 'kind: expected Pod, found "pod"'),
        ({"kind": "List", "items": [DEPLOYMENT, DEPLOYMENT]}, "a second workload"),
        ({"kind": "Job", "metadata": RULE, "spec": {"template": BARE}}, "berth/policy: this has no effect"),
        ({"kind": "CronJob", "spec": {"jobTemplate": {"metadata": RULE, "spec": {"template": BARE}}}}, "no effect"),
        (BARE | {"metadata": {"annotations": None, "berth/policy": STRICT}}, "no effect"),
        (BARE | {"metadata": {"labels": RULE["annotations"]}}, "no effect"),
        (BARE | {"metadata": {"annotations": {"Berth/policy": STRICT}}}, "Berth/policy"),
        (pod(container("a"), container("a")), "two containers are called a"),
        (pod(), "at least one container"),
    ],
)
def test_a_file_without_one_clear_pod_is_an_error(berth, manifest, message):
    assert message in error(berth, manifest)


def test_kubectls_output_is_read(berth):
    answer = plan(berth, ROOT / "tests" / "data" / "kubectl-get-pod.yaml")
    assert counts(answer) == {"proxy": 0, "du": 2}
    assert (answer["home"], answer["pod"]) == ([0], "6f1c2f0e-5d0b-4c56-9d55-0b6c1f3c9a11")


# ---- The site, and extended resources ----


@pytest.mark.parametrize("policy", [STRICT, {"vf": STRICT}, {"vf:ens1f0": STRICT}, {NIC: STRICT, "vf": "none"}])
def test_the_sites_policy_is_the_default(berth, policy):
    app = container("a", 8, more={NIC: 1})
    refusal = plan(berth, pod(app), site=SITE | {"policy": policy}, status=69)
    assert f"--policy {NIC}=best-effort" in refusal["would_fit"]
    assert location(plan(berth, pod(app, policy="vf=best-effort"), site=SITE | {"policy": policy})) == AWAY_FROM_THE_VF


def test_the_sites_policy_does_not_block_a_burstable_pod(berth):
    answer = plan(berth, pod(container("a", 64, "1Ti", requests={"cpu": 1})), site={"policy": STRICT})
    assert answer["containers"] == [{"name": "a", "task": None, "cpus": "", "mems": ""}]


def test_the_sites_rule_for_one_device_does_not_block_its_pool(berth):
    answer = plan(berth, pod(container("a", 8, more={NIC: 1})), site=SITE | {"policy": {"vf:ens1f0v0": STRICT}})
    assert location(answer) == AWAY_FROM_THE_VF


SEATED = container("a", 8, more={"example.com/seat": "10G", "ephemeral-storage": "1Ei"})


@pytest.mark.parametrize("notes", [{}, {"policy": "example.com/seat=best-effort"}, {"near": "example.com/seat"}])
def test_a_resource_with_unknown_devices_gets_a_note(berth, notes):
    answer = plan(berth, pod(SEATED, notes=notes), site={"policy": {"cpu": STRICT}})
    (note,) = answer["notes"]
    assert (answer["devices"], note.startswith("example.com/seat is left to the kubelet")) == ([], True)


@pytest.mark.parametrize(
    "notes", [{"policy": f"example.com/seat={STRICT}"}, {"near": "example.com/seat", "policy": f"near={STRICT}"}]
)
def test_a_hard_policy_that_names_it_is_refused(berth, notes):
    assert "example.com/seat has a hard policy" in plan(berth, pod(SEATED, notes=notes), status=69)["reason"]
    assert plan(berth, pod(SEATED, notes=notes), "--policy", "example.com/seat=none,near=none")["devices"] == []


@pytest.mark.parametrize("resource", ["nvidia.com/gpu", "amd.com/gpu"])
def test_the_vendors_resources_are_gpus(berth, resource):
    machine = TWINS | {"devices": [{"name": "gpu0", "kind": "gpu", "numa": 1}]}
    one, three = (pod(container("a", 2, more={resource: count})) for count in (1, 3))
    assert location(plan(berth, one, machine=machine)) == ("4-5", [1], [("gpu0", True)])
    assert plan(berth, three, machine=machine, status=69)["resource"] == "gpu"
    assert plan(berth, three, machine=machine | {"resources": {resource: "unknown"}})["devices"] == []


def mpi_job(**templates):
    specs = {name: {"replicas": 2, "template": {"spec": pod(app)["spec"]}} for name, app in templates.items()}
    return {"apiVersion": "kubeflow.org/v2beta1", "kind": "MPIJob", "spec": {"mpiReplicaSpecs": specs}}


def test_the_template_that_needs_a_grant_is_found_in_any_workload(berth):
    job = mpi_job(Launcher=container("l", memory="1Ti"), Worker=container("w", 2))
    assert list(seats(plan(berth, job))) == ["w"]


def test_each_of_several_templates_gets_an_answer(berth):
    job = mpi_job(Master=container("m", 2), Worker=container("w", 64))
    job["spec"]["groups"] = [{"groupName": "spare", "template": {"spec": pod(container("s", 4))["spec"]}}]
    lines = berth.run("plan", "--json", "--machine", EDGE, "--request", job, status=69).stdout.splitlines()
    found = [(answer["name"], answer["status"]) for answer in map(json.loads, lines)]
    assert found == [("Worker", "never"), ("spare", "placed"), ("Master", "placed")]
    assert "Master:\nplaced on edge" in berth.run("plan", "--machine", EDGE, "--request", job, status=69).stdout


def sized_as_a_whole(*containers, cpu=4, **annotations):
    manifest = pod(*containers, **annotations)
    amounts = {"cpu": cpu, "memory": "1Gi"}
    manifest["spec"]["resources"] = {"limits": amounts, "requests": amounts}
    return manifest


def test_a_pod_that_is_sized_as_a_whole_gets_cpus_only_when_it_asks(berth):
    apps = container("log", 0.5), container("own", 1), container("rest", memory=None)
    for annotations in ({}, {"policy": f"cpu=none,memory={STRICT}"}):
        assert plan(berth, sized_as_a_whole(*apps, **annotations))["cpus"] == ""
    for annotations in ({"policy": STRICT}, {"isolate": "true"}, {"smt": "on"}):
        found = seats(plan(berth, sized_as_a_whole(*apps, inits=[container("init", memory=None)], **annotations)))
        assert {name: seat["cpus"] for name, seat in found.items()} == {
            "init": "4-7",
            "log": "5-7",
            "own": "4",
            "rest": "5-7",
        }
    assert "none of the pod's CPUs to log" in error(berth, sized_as_a_whole(*apps, cpu=1, policy=STRICT))
    assert "no CPUs of its own" in error(berth, sized_as_a_whole(*apps, cpu=2.5, policy=STRICT))


LOW_LATENCY = [
    ({"berth/isolate": "true"}, {"isolated": True, "load_balancing": False}),
    ({"berth/latency": "10us", "berth/governor": "performance"}, {"latency": 10, "governor": "performance"}),
    (
        {"cpu-load-balancing.crio.io": "disable", "cpu-c-states.crio.io": "disable"},
        {"load_balancing": False, "latency": 0},
    ),
    ({"irq-load-balancing.crio.io": "true", "cpu-c-states.crio.io": "max_latency:5"}, {"isolated": True, "latency": 5}),
    ({"irq-load-balancing.crio.io": "housekeeping"}, {"isolated": True, "housekeeping": "4"}),
    ({"cpu-freq-governor.crio.io": "schedutil", "berth/governor": "performance"}, {"governor": "performance"}),
    ({"cpu-load-balancing.crio.io": "enable", "cpu-quota.crio.io": "disable"}, {}),
]


@pytest.mark.parametrize(("annotations", "expected"), LOW_LATENCY)
def test_annotations_for_low_latency(berth, annotations, expected):
    manifest = pod(container("a", 2)) | {"metadata": {"annotations": annotations}}
    keys = ("isolated", "load_balancing", "housekeeping", "latency", "governor")
    assert {key: value for key, value in plan(berth, manifest).items() if key in keys} == expected


def test_low_latency_needs_cpus_but_crios_annotations_are_passed_over_without(berth):
    shared = pod(container("a", 0.5))
    assert "no CPUs of its own" in error(berth, pod(container("a", 0.5), latency="0"))
    assert "microseconds" in error(berth, pod(container("a", 2), latency="1ms"))
    assert "latency" not in plan(berth, shared | {"metadata": {"annotations": {"cpu-c-states.crio.io": "disable"}}})


def test_a_description_names_resources_by_parent_and_alias(berth):
    machine = TWINS | {
        "devices": [
            {"name": "a", "kind": "vf", "numa": 0, "aliases": ["left"]},
            {"name": "b", "kind": "vf", "numa": 1, "parent": "eth1"},
        ],
        "resources": {"example.com/left": "vf:left", "example.com/right": "vf:eth1"},
    }
    answers = berth.place(machine, *(pod(container("a", 1, more={name: 1})) for name in machine["resources"]))
    assert [(answer["devices"][0]["name"], answer["home"]) for answer in answers] == [("a", [0]), ("b", [1])]


# ---- Flags ----


@pytest.mark.parametrize("count", [2, 6])
def test_a_flag_resizes_the_one_container_with_cpus(berth, count):
    answer = plan(berth, pod(container("a", 4), container("log", "100m")), "--cpus", count, "--mem", "1G")
    assert (counts(answer), memory(answer)) == ({"a": count, "log": 0}, GIB)


@pytest.mark.parametrize(
    ("apps", "flags"),
    [
        ([container("a", 2), container("b", 2)], ["--cpus", "3"]),
        ([container("a", "100m")], ["--cores", "2"]),
        ([container("a", "100m")], ["--policy", f"cpu={STRICT}"]),
        ([container("a", 2)], ["--tasks", "2"]),
    ],
)
def test_a_flag_that_cannot_hold_for_the_pod_is_an_error(berth, apps, flags):
    assert f"{flags[0]}: " in error(berth, pod(*apps), *flags)


@pytest.mark.parametrize(
    ("flags", "devices", "remote", "resource"),
    [
        (["--device", "vf=1"], [("ens1f0v0", False)], "vf ens1f0v0", "vf"),
        (["--near", "ens1f0"], [], "nic ens1f0", "near"),
        (["--near", NIC], [], "vf ens1f0v0", "near"),
    ],
)
def test_a_policy_holds_for_what_a_flag_adds(berth, flags, devices, remote, resource):
    loose = plan(berth, pod(container("a", 8)), *flags)
    assert (location(loose), loose["notes"]) == (("4-11", [1], devices), [f"{remote} is remote, distance 21"])
    for policy, policy_flags in [({}, ["--policy", STRICT]), ({"policy": STRICT}, [])]:
        refusal = plan(berth, pod(container("a", 8), **policy), *flags, *policy_flags, status=69)
        assert refusal["resource"] == resource
        small = plan(berth, pod(container("a", 4), **policy), *flags, *policy_flags)
        assert (location(small), small["notes"]) == (("0-3", [0], [(name, True) for name, _ in devices]), [])


def test_a_hard_memory_policy_from_a_flag_binds_a_burstable_pod(berth):
    assert len(plan(berth, pod(container("a")), "--policy", f"memory={STRICT}")["mem_nodes"]) == 1


@pytest.mark.parametrize(
    ("manifest", "flags", "expected"),
    [
        (pod(container("a", 8, more={NIC: 1})), ["--policy", f"{NIC}={STRICT}"], "--cpus 4"),
        (pod(container("a", 9), container("b", 9), policy=f"cpu={STRICT}"), [], "--policy cpu=best-effort"),
        (pod(container("a", pages=70), policy=f"memory={STRICT}"), [], "--hugepages 1Gi=64Gi"),
        (pod(container("a", 1), container("b", "1m", "5Gi"), policy=f"memory={STRICT}", scope="container"), [],
         "--policy memory=best-effort"),
    ],
)  # fmt: skip
def test_what_would_fit_does_fit(berth, manifest, flags, expected):
    changes = plan(berth, manifest, *flags, status=69)["would_fit"]
    assert expected in changes
    for change in changes:
        plan(berth, manifest, *flags, *shlex.split(change))


# ---- Huge pages ----


def test_a_burstable_pods_huge_pages_are_booked_and_bound(berth):
    burstable = pod(container("a", pages=6), policy="memory=none")
    first, second, third = berth.place(TWINS, burstable, burstable, pod(container("a", 1, pages=3), policy=STRICT))
    assert [(answer["cpus"], answer["containers"][0]["mems"]) for answer in (first, second)] == [("", "0"), ("", "1")]
    assert third["status"] == "busy"


def test_a_pod_that_spans_nodes_holds_what_it_could_reach(berth):
    wide, small = pod(container("a", 6, pages=6)), pod(container("a", pages=3))
    events = [{"alloc": "w", "request": wide}, {"alloc": "s", "request": small}, {"release": "w"}]
    first, refused, _, placed = berth.replay(TWINS, [*events, events[1]])
    assert [first["hugepages"]["1Gi"][node] + first["held_hugepages"]["1Gi"][node] for node in "01"] == [6, 6]
    assert (refused["status"], placed["status"]) == ("busy", "placed")


@pytest.mark.parametrize(("taken", "status"), [(2, "placed"), (3, "busy")])
def test_a_pod_waits_only_if_it_could_reach_anothers_pages(berth, taken, status):
    answers = berth.place(TWINS, pod(container("a", pages=taken)), pod(container("a", 6, pages=6), policy="restricted"))
    assert answers[1]["status"] == status


def test_a_pod_spans_the_nodes_where_it_harms_no_one(berth):
    machine = {"numa": TWINS["numa"] + TWINS["numa"][:1]}
    first, wide = berth.place(machine, pod(container("a", pages=1)), pod(container("a", 8, pages=10)))
    assert (first["mem_nodes"], wide["mem_nodes"]) == ([0], [1, 2])


def test_an_init_container_over_several_tasks_reaches_no_other_pods_pages(berth):
    apps = [container("a", 3, pages=3), container("b", 3, pages=3)]
    wide = pod(*apps, inits=[container("init", 1, pages=6)], scope="container")
    small = pod(container("a", pages=3))
    assert [answer["status"] for answer in berth.place(TWINS, wide, small)] == ["placed", "busy"]
    assert [answer["containers"][0]["mems"] for answer in berth.place(TWINS, small, wide)] == ["0", "1"]


# ---- The ledger ----


def test_a_name_is_granted_again_only_for_the_same_pod(berth):
    first, other = pod(container("a", 1), container("b", 3)), pod(container("a", 2), container("b", 2))
    alloc = ["--machine", EDGE, "--name", "p", "--request"]
    grant = berth.json("alloc", *alloc, first)
    assert counts(grant) == {"a": 1, "b": 3}
    assert berth.json("alloc", *alloc, first) == grant
    assert "for another request" in berth.error("alloc", *alloc, other)
    answers = berth.replay(EDGE, [{"request": request, "alloc": "p"} for request in (first, first, other)], status=2)
    assert [answer["status"] for answer in answers] == ["placed", "placed", "error"]


def test_the_ledger_keeps_the_pages_that_a_pod_could_reach(berth):
    berth.run("alloc", "--machine", TWINS, "--name", "p", "--request", pod(container("a", 6, pages=6)))
    # The pod spans both nodes, so it could take six of the eight pages of either.
    fitting = plan(berth, pod(container("a", pages=2)), machine=TWINS)
    assert (fitting["mem_nodes"], fitting["hugepages"]) == ([0], {"1Gi": {"0": 2}})
    refusal = plan(berth, pod(container("a", pages=3)), machine=TWINS, status=75)
    assert (refusal["resource"], refusal["would_fit"]) == ("hugepages", ["--hugepages 1Gi=2Gi"])


# ---- What a host publishes ----


@pytest.mark.parametrize("machine", shared_files("machines/**/*.*ml", without=["campus.yaml"]))
def test_a_published_machine_places_pods_as_the_original(berth, machine):
    site = {"kubernetes": {"resources": {f"example.com/{kind}": kind for kind in ("vf", "gpu", "nic")}}}
    options = ["--machine", machine, "--config", berth.file(site), "--kubelet-dir", berth.folder]
    printed = subprocess.check_output([BUILD / "berth-kube", "describe", *options], env=berth.env)
    published = json.loads(json.loads(printed)["berth/machine"])["machine"]
    # The agent keeps a core for the shared pool where the site reserves none.
    site["reserved"] = published["reserved"]
    pods = [
        pod(container("a", cpus, size, more={f"example.com/{kind}": count}), policy=policy, smt=smt)
        for cpus, size, smt in [(3, "1Gi", "on"), (2, "64Mi", "off"), (9, "6Gi", "share")]
        for kind, count in [("vf", 1), ("gpu", 2), ("nic", 1), ("nic", 0)]
        for policy in ["best-effort", STRICT, "single-socket", "restricted", "cpu=single-l3"]
    ]
    events = [
        event
        for number, manifest in enumerate(pods)
        for event in ({"alloc": str(number % 4), "request": manifest}, {"release": str((number + 1) % 4)})
    ]
    original, copy = berth.replay(machine, events, "--config", site), berth.replay(published, events)
    assert any(answer["status"] == "placed" for answer in original)
    for answer in original + copy:
        for key in "host", "reason":
            answer.pop(key, None)
    assert copy == original
