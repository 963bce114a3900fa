"""The shipped manifests, on a real API server."""

import re
import shutil
from urllib.parse import unquote

import pytest
import tomllib
import yaml

from kube.real import guide
from kube.real.control_plane import BASE, DEPLOY, NAMESPACE, ApiError
from kube.real.objects import NODES, PODS, node, pod

WISH = {"berth/policy": "single-numa-node"}
DRY = "?dryRun=All"


def annotate(annotations):
    return {"metadata": {"annotations": annotations}}


def refusal(plane, *call):
    with pytest.raises(ApiError) as caught:
        plane.call(*call)
    return str(caught.value)


def binding(name, annotations):
    return {"metadata": {"name": name, "annotations": annotations}, "target": {"kind": "Node", "name": "here"}}


def rendered(plane, folder):
    objects = yaml.safe_load_all(plane.kubectl("kustomize", folder))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


@pytest.fixture(scope="module")
def tokens(plane):
    """Two Nodes with a pod each, a pod that waits, and the tokens of the scheduler and of the agent on "here"."""
    for name in ("here", "there"):
        plane.call("POST", NODES, node(name))
        plane.call("POST", PODS, pod(name, annotations=WISH, nodeName=name))
    plane.call("POST", PODS, pod("waiting", annotations=WISH))
    agent = pod("agent", nodeName="here", serviceAccountName="berth-agent")
    plane.call("POST", f"/api/v1/namespaces/{NAMESPACE}/pods", agent)
    return {"agent": plane.token("berth-agent", pod="agent"), "scheduler": plane.token("berth-scheduler")}


# ---- The objects ----


def test_the_server_accepts_the_base(plane):
    plane.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-k", BASE)


def test_the_server_accepts_the_openshift_overlay_but_for_openshifts_own_kinds(plane):
    objects = rendered(plane, DEPLOY / "openshift")
    plain = [each for each in objects.values() if "openshift.io" not in each["apiVersion"]]
    assert {kind for kind, _ in objects} - {each["kind"] for each in plain} == {"SecurityContextConstraints"}
    plane.kubectl("apply", "--dry-run=server", "-f", "-", stdin=yaml.safe_dump_all(plain))


def test_the_scheduler_meets_the_restricted_pod_security_standard(plane):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": "restricted", "labels": labels}})
    objects = rendered(plane, BASE)

    def admitted(kind, name):
        spec = objects[kind, name]["spec"]["template"]["spec"]
        return plane.succeeds(
            "POST", f"/api/v1/namespaces/restricted/pods{DRY}", {"metadata": {"name": name}, "spec": spec}
        )

    assert admitted("Deployment", "berth-scheduler")
    assert not admitted("DaemonSet", "berth-agent")


def without_generated_parts(objects):
    """Each tool has its own way to make new pods for a new config."""
    text = re.sub(r"(berth-site|berth-scheduler-config)-\w{10}\b", r"\1", yaml.safe_dump_all(objects))
    found = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}
    for each in found.values():
        # Kustomize does not know that these kinds have no namespace. The server drops the one that it adds.
        if each["kind"].startswith("ValidatingAdmissionPolicy"):
            each["metadata"].pop("namespace", None)
        template = each.get("spec", {}).get("template", {"metadata": {}, "spec": {}})
        template["metadata"].setdefault("annotations", {}).pop("checksum/config", None)
        context = template["spec"].get("securityContext", {})
        template["spec"]["securityContext"] = {key: value for key, value in context.items() if value is not None}
    return found


@pytest.mark.parametrize(("folder", "api"), [("base", "v1"), ("openshift", "security.openshift.io/v1")])
def test_the_chart_gives_the_objects_that_kustomize_gives(plane, folder, api):
    chart = plane.shell(f"helm template {DEPLOY} --set image=berth,schedulerImage=kube-scheduler --api-versions {api}")
    expected = without_generated_parts(rendered(plane, DEPLOY / folder).values())
    assert without_generated_parts(yaml.safe_load_all(chart)) == expected


@pytest.mark.parametrize(("folder", "api"), [("base", "v1"), ("openshift", "security.openshift.io/v1")])
def test_the_proxy_is_the_same_by_the_chart_and_by_kustomize(plane, tmp_path, folder, api):
    shutil.copytree(DEPLOY, tmp_path / "deploy")
    site = tmp_path / "deploy/site"
    site.mkdir()
    kustomization = {"resources": [f"../{folder}", "../proxy"]}
    if folder == "openshift":
        kustomization["patches"] = [{"patch": (DEPLOY / "openshift/proxy.yaml").read_text()}]
    (site / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    objects = rendered(plane, site)
    proxy, agent = (objects["DaemonSet", f"berth-{name}"]["spec"]["template"]["spec"] for name in ("proxy", "agent"))
    assert proxy["volumes"][0] == agent["volumes"][0]
    values = "image=berth,schedulerImage=kube-scheduler,steer={nvidia.com/gpu}"
    chart = plane.shell(f"helm template {DEPLOY} --set '{values}' --api-versions {api}")
    assert without_generated_parts(yaml.safe_load_all(chart)) == without_generated_parts(objects.values())


def test_the_guides_patch_gives_a_plugin_the_proxys_folder(plane):
    registry = {"name": "plugins-registry", "hostPath": {"path": "/var/lib/kubelet/plugins_registry"}}
    others = {"name": "log", "emptyDir": {}}
    spec = {"containers": [{"name": "plugin", "image": "plugin"}], "volumes": [registry, others]}
    template = {"metadata": {"labels": {"app": "plugin"}}, "spec": spec}
    plugin = {"selector": {"matchLabels": {"app": "plugin"}}, "template": template}
    plane.apply({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "plugin"}, "spec": plugin})
    patched = plane.kubectl(
        "patch", "daemonset/plugin", "--output=yaml", "--patch", guide.block("yaml", "plugins-registry")
    )
    proxy = yaml.safe_load((DEPLOY / "proxy/proxy.yaml").read_text())["spec"]["template"]["spec"]
    folder = next(each["hostPath"] for each in proxy["volumes"] if each["name"] == "plugins")
    assert yaml.safe_load(patched)["spec"]["template"]["spec"]["volumes"] == [registry | {"hostPath": folder}, others]


def test_openshifts_hosts_get_the_settings_that_their_file_describes():
    text = (DEPLOY / "openshift/hosts.yaml").read_text()
    _, kubelet, machine = yaml.safe_load_all(text)
    source = machine["spec"]["config"]["storage"]["files"][0]["contents"]["source"]
    crio = tomllib.loads(unquote(source.removeprefix("data:,")))
    assert crio == tomllib.loads("\n".join(re.findall(r"^#   (.*)", text, re.M)))
    assert crio["crio"]["runtime"]["infra_ctr_cpuset"] == kubelet["spec"]["kubeletConfig"]["reservedSystemCPUs"]


# ---- RBAC ----


def rights(plane, token):
    review = {"spec": {"namespace": "default"}}
    status = plane.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", review, token)["status"]
    return {
        (group, resource, verb)
        for rule in status["resourceRules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def rights_of_roles(plane, name, *roles):
    plane.kubectl("create", "serviceaccount", name, "-n", NAMESPACE)
    for role in roles:
        account = f"--serviceaccount={NAMESPACE}:{name}"
        plane.kubectl("create", "clusterrolebinding", f"{name}-{role}", f"--clusterrole={role}", account)
    return rights(plane, plane.token(name))


def test_the_agent_may_do_only_what_it_needs(plane, tokens):
    needs = {("pods", verb) for verb in ("get", "list", "watch")}
    needs |= {("nodes", "patch"), ("pods/status", "patch"), ("events", "create")}
    for_dra = {("resource.k8s.io", "resourceclaims", "get"), ("resource.k8s.io", "resourceslices", "list")}
    assert (
        rights(plane, tokens["agent"]) - rights_of_roles(plane, "anyone") == {("", *need) for need in needs} | for_dra
    )


def test_the_scheduler_may_only_evict_beyond_the_stock_one(plane, tokens):
    stock = rights_of_roles(plane, "stock", "system:kube-scheduler", "system:volume-scheduler")
    assert rights(plane, tokens["scheduler"]) - stock == {("", "pods/eviction", "create")}


# ---- Wishes need the scheduler ----


def test_a_pod_with_wishes_needs_the_scheduler_name(plane):
    plane.call("POST", PODS + DRY, pod("a", annotations=WISH))
    plane.call("POST", PODS + DRY, pod("a", annotations={"example.com/berth": "x"}, schedulerName="other"))
    for spec in ({}, {"nodeName": "here"}):
        astray = pod("a", annotations=WISH, schedulerName="default-scheduler", **spec)
        assert "needs schedulerName: berth" in refusal(plane, "POST", PODS + DRY, astray)


def test_another_letter_case_is_a_wish_too(plane, tokens):
    wish = {"Berth/policy": "none"}
    astray = pod("a", annotations=wish, schedulerName="default-scheduler")
    assert "needs schedulerName: berth" in refusal(plane, "POST", PODS + DRY, astray)
    assert "cannot change once it is bound" in refusal(plane, "PATCH", f"{PODS}/here", annotate(wish))


@pytest.mark.parametrize("subresource", ["", "/status"])
def test_wishes_cannot_be_added_to_another_schedulers_pod(plane, subresource):
    name = f"stock{len(subresource)}"
    plane.call("POST", PODS, pod(name, schedulerName="default-scheduler"))
    assert "needs schedulerName: berth" in refusal(plane, "PATCH", f"{PODS}/{name}{subresource}", annotate(WISH))


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"])
def test_a_template_with_wishes_needs_the_scheduler_name(plane, kind):
    def create(annotations, scheduler):
        batch = kind.endswith("Job")
        template = {"spec": pod("a", schedulerName=scheduler, restartPolicy="Never" if batch else "Always")["spec"]}
        spec = {"template": template}
        if annotations or not batch:
            template["metadata"] = {"labels": {"app": "a"}, "annotations": annotations}
        if not batch:
            spec["selector"] = {"matchLabels": {"app": "a"}}
        if kind == "CronJob":
            spec = {"schedule": "@daily", "jobTemplate": {"spec": spec}}
        path = f"/apis/{'batch' if batch else 'apps'}/v1/namespaces/default/{kind.lower()}s{DRY}"
        return "POST", path, {"metadata": {"name": "a"}, "spec": spec}

    plane.call(*create(WISH, "berth"))
    plane.call(*create({}, "default-scheduler"))
    assert "needs schedulerName: berth" in refusal(plane, *create(WISH, "default-scheduler"))


def test_only_a_kubelet_makes_a_mirror_pod_with_wishes(plane, tokens):
    plane.kubectl("create", "clusterrolebinding", "kubelets", "--clusterrole=system:node", "--group=system:nodes")
    annotations = WISH | {"kubernetes.io/config.mirror": "hash"}
    mirror = pod("static-here", annotations=annotations, schedulerName="default-scheduler", nodeName="here")
    assert "needs schedulerName: berth" in refusal(plane, "POST", PODS, mirror)
    plane.kubectl(
        "create",
        "--as=system:node:here",
        "--as-group=system:nodes",
        "--validate=false",
        "-f",
        "-",
        stdin=yaml.safe_dump(mirror),
    )
    plane.call("PATCH", f"{PODS}/static-here/status", annotate({"berth/placement": "{}"}), tokens["agent"])


# ---- berth's own annotations ----


@pytest.mark.parametrize("key", ["berth/plan", "berth/placement"])
def test_not_even_an_admin_writes_what_berth_writes(plane, tokens, key):
    forged = {key: "{}"}
    for call in [
        ("POST", PODS, pod("copy", annotations=forged)),
        ("PATCH", f"{PODS}/waiting", annotate(forged)),
        ("PATCH", f"{PODS}/here", annotate(forged)),
        ("PATCH", f"{PODS}/here/status", annotate(forged)),
        ("POST", f"{PODS}/waiting/binding", binding("waiting", forged)),
        ("POST", "/api/v1/namespaces/default/bindings", binding("waiting", forged)),
    ]:
        assert f"writes {key}" in refusal(plane, *call), call


def test_what_berth_wrote_stays_while_the_rest_of_the_pod_changes(plane, tokens):
    plane.call("POST", PODS, pod("life", annotations=WISH))
    path = f"{PODS}/life"
    plane.call("PATCH", path, annotate({"berth/policy": "restricted"}))
    plane.call("PATCH", f"{path}/status", annotate({"berth/retry": "1"}), tokens["scheduler"])
    plane.call("POST", f"{path}/binding", binding("life", {"berth/plan": "{}"}), tokens["scheduler"])
    plane.call("PATCH", f"{path}/status", annotate({"berth/placement": "{}"}), tokens["agent"])
    plane.call("PATCH", path, {"metadata": {"labels": {"a": "b"}, "annotations": {"note": "x"}}})
    for key in ("berth/plan", "berth/placement"):
        for value in ("[]", None):
            assert f"writes {key}" in refusal(plane, "PATCH", path, annotate({key: value}))


@pytest.mark.parametrize("change", [{"berth/policy": "none"}, {"berth/policy": None}, {"berth/smt": "off"}])
def test_wishes_are_fixed_once_bound(plane, tokens, change):
    plane.call("PATCH", f"{PODS}/waiting{DRY}", annotate(change))
    for path in ("here", "here/status"):
        assert "once it is bound" in refusal(plane, "PATCH", f"{PODS}/{path}", annotate(change))
    assert "once it is bound" in refusal(plane, "POST", f"{PODS}/waiting/binding", binding("waiting", change))


# ---- berth's patches ----


def test_an_agent_writes_only_on_its_own_host(plane, tokens):
    node, pods = f"{NODES}/{{}}", f"{PODS}/{{}}/status"
    for path, key in ((node, "berth/machine"), (node, "berth/grants"), (pods, "berth/placement")):
        change = annotate({key: "{}"})
        plane.call("PATCH", path.format("here") + DRY, change, tokens["agent"])
        assert "only its own Node" in refusal(plane, "PATCH", path.format("there"), change, tokens["agent"])
        assert "only its own Node" in refusal(plane, "PATCH", path.format("here"), change, plane.token("berth-agent"))
    assert "only its own Node" in refusal(plane, "PATCH", pods.format("waiting"), change, tokens["agent"])


OWNER = {"apiVersion": "v1", "kind": "Node", "name": "there", "uid": "1"}
METADATA = [
    {"labels": {"a": "b"}},
    {"annotations": {"note": "x"}},
    {"finalizers": ["example.com/hold"]},
]


@pytest.mark.parametrize(
    ("path", "others"),
    [
        (
            f"{NODES}/here",
            [
                {"spec": {"unschedulable": True}},
                annotate({"berth/other": "x"}),
                {"metadata": {"ownerReferences": [OWNER]}},
            ],
        ),
        (f"{PODS}/here/status", [{"status": {"phase": "Failed"}}, annotate({"berth/retry": "1"})]),
    ],
)
def test_the_agent_changes_nothing_but_its_own_annotations(plane, tokens, path, others):
    for change in [{"metadata": each} for each in METADATA] + others:
        plane.call("PATCH", path + DRY, change)
        assert "nothing but its own annotations" in refusal(plane, "PATCH", path, change, tokens["agent"]), change
