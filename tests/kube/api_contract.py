"""What berth-kube relies on in the API server. Both the models and a real kube-apiserver have to pass these tests.

A subclass gives the fixture `server`, which is a Server with no Pods and no Nodes.
"""

import contextlib
import json
from urllib.parse import urlencode

import pytest

from kube.real.objects import NODES, PODS, node, pod
from support.kube_host import NODE

ALL_PODS = "/api/v1/pods"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
METADATA = "application/json;as={};g=meta.k8s.io;v=v1"
OTHER_UID = "00000000-0000-0000-0000-000000000000"


class Server:
    """berth-kube's calls go over HTTP. A subclass does what the rest of a cluster would."""

    headers = {}

    def connect(self):
        """A new http.client connection."""
        raise NotImplementedError

    def create(self, item):
        """Returns the Pod or Node as stored."""
        raise NotImplementedError

    def delete_pod(self, name):
        raise NotImplementedError

    def set_phase(self, name, phase):
        raise NotImplementedError

    def forget_history(self):
        """Afterwards, version 1 is too old to watch from."""
        raise NotImplementedError

    @contextlib.contextmanager
    def response(self, method, path, body=None, accept="application/json", content_type=None):
        usual = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = self.headers | {"Accept": accept, "Content-Type": content_type or usual}
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            yield connection.getresponse()

    def call(self, *request, **options):
        """The status and the body."""
        with self.response(*request, **options) as response:
            return response.status, json.load(response)

    def get(self, path, accept="application/json", **query):
        status, body = self.call("GET", f"{path}?{urlencode(query)}" if query else path, accept=accept)
        assert status == 200, body
        return body

    def watch(self, path, version, count, accept="application/json", **query):
        """The first `count` events after a version, less the bookmarks."""
        query |= {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        with self.response("GET", f"{path}?{urlencode(query)}", accept=accept) as response:
            assert response.status == 200
            events = (event for event in map(json.loads, response) if event["type"] != "BOOKMARK")
            return [next(events) for _ in range(count)]

    def bind(self, name, uid, host):
        metadata = {"name": name, "uid": uid, "annotations": {"plan": host}}
        body = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"kind": "Node", "name": host}}
        return self.call("POST", f"{PODS}/{name}/binding", body)

    def annotate(self, name, uid, annotations, **options):
        return self.call("PATCH", f"{PODS}/{name}", {"metadata": {"uid": uid, "annotations": annotations}}, **options)


def names(page):
    return [item["metadata"]["name"] for item in page["items"]]


def uid_of(item):
    return item["metadata"]["uid"]


def version_of(item):
    return item["metadata"]["resourceVersion"]


def summary(events):
    return [(event["type"], event["object"]["metadata"]["name"]) for event in events]


def assert_refused(reply, code):
    status, body = reply
    assert (status, body["kind"], body["status"], body["code"]) == (code, "Status", "Failure", code)
    assert body["message"]


class SchedulerContract:
    BOUND = f"spec.nodeName!=,{UNFINISHED}"

    def test_the_pages_of_a_list_show_one_moment(self, server):
        for name in "abc":
            server.create(pod(name))
        first = server.get(ALL_PODS, limit=2)
        server.delete_pod("c")
        server.create(pod("d"))
        second = server.get(ALL_PODS, limit=2, **{"continue": first["metadata"]["continue"]})
        assert (names(first), names(second)) == (["a", "b"], ["c"])
        assert version_of(second) == version_of(first)
        assert not second["metadata"].get("continue")

    def test_a_list_has_only_the_selected_pods(self, server):
        server.create(pod("unbound"))
        for phase in ("Running", "Succeeded", "Failed"):
            server.create(pod(phase.lower(), nodeName="a"))
            server.set_phase(phase.lower(), phase)
        assert names(server.get(ALL_PODS, fieldSelector=self.BOUND)) == ["running"]

    def test_a_watch_has_each_change_since_the_list_in_order(self, server):
        server.create(pod("old"))
        listed = version_of(server.get(ALL_PODS))
        server.annotate("new", uid_of(server.create(pod("new"))), {"note": "1"})
        server.delete_pod("old")
        events = server.watch(ALL_PODS, listed, 2)
        assert summary(events) == [("ADDED", "new"), ("MODIFIED", "new")]
        assert events[1]["object"]["metadata"]["annotations"] == {"note": "1"}
        resumed = server.watch(ALL_PODS, version_of(events[1]["object"]), 2)
        # A pod is marked for deletion first, even with no grace period.
        assert summary(resumed) == [("MODIFIED", "old"), ("DELETED", "old")]
        assert "deletionTimestamp" in resumed[0]["object"]["metadata"]

    def test_a_pod_enters_a_watch_when_bound_and_leaves_it_when_finished(self, server):
        listed = version_of(server.get(ALL_PODS))
        server.create(pod("unbound"))
        server.bind("p", uid_of(server.create(pod("p"))), "a")
        server.set_phase("p", "Succeeded")
        added, deleted = events = server.watch(ALL_PODS, listed, 2, fieldSelector=self.BOUND)
        assert summary(events) == [("ADDED", "p"), ("DELETED", "p")]
        assert added["object"]["spec"]["nodeName"] == "a"
        # The event has the pod as it last matched, with the version of the change.
        assert deleted["object"]["status"]["phase"] == "Pending"
        assert version_of(deleted["object"]) == version_of(server.get(f"{PODS}/p"))

    def test_a_watch_from_a_forgotten_version_gets_410_as_an_event(self, server):
        server.forget_history()
        (event,) = server.watch(ALL_PODS, "1", 1)
        assert event["type"] == "ERROR"
        assert_refused((410, event["object"]), 410)

    def test_nodes_come_as_metadata_alone_if_asked(self, server):
        server.create(node("a", annotations={"note": "a"}))
        page = server.get(NODES, accept=METADATA.format("PartialObjectMetadataList"))
        server.create(node("b", annotations={"note": "b"}))
        (event,) = server.watch(NODES, version_of(page), 1, accept=METADATA.format("PartialObjectMetadata"))
        items = [*page["items"], event["object"]]
        assert [item["metadata"]["annotations"] for item in items] == [{"note": "a"}, {"note": "b"}]
        assert [item.keys() - {"kind", "apiVersion"} for item in items] == [{"metadata"}] * 2

    def test_a_binding_sets_the_node_and_adds_its_annotations_once(self, server):
        uid = uid_of(server.create(pod("p", annotations={"note": "1"})))
        status, body = server.bind("p", uid, "a")
        assert (status, body["status"]) == (201, "Success")
        assert_refused(server.bind("p", uid, "b"), 409)
        bound = server.get(f"{PODS}/p")
        assert (bound["spec"]["nodeName"], bound["metadata"]["annotations"]) == ("a", {"note": "1", "plan": "a"})

    def test_a_binding_for_another_pod_of_that_name_is_refused(self, server):
        server.create(pod("p"))
        assert_refused(server.bind("p", OTHER_UID, "a"), 409)
        assert "nodeName" not in server.get(f"{PODS}/p")["spec"]

    @pytest.mark.parametrize("verb", ["get", "bind", "patch"])
    def test_a_missing_pod_is_404(self, server, verb):
        calls = {
            "get": lambda: server.call("GET", f"{PODS}/p"),
            "bind": lambda: server.bind("p", OTHER_UID, "a"),
            "patch": lambda: server.annotate("p", OTHER_UID, {"note": "1"}),
        }
        assert_refused(calls[verb](), 404)


class AgentContract:
    def test_a_list_has_only_the_unfinished_pods_of_the_node(self, server):
        for name, host in [("here", NODE), ("ended", NODE), ("there", "another")]:
            server.create(pod(name, nodeName=host))
        server.set_phase("ended", "Succeeded")
        assert names(server.get(ALL_PODS, fieldSelector=f"spec.nodeName={NODE},{UNFINISHED}")) == ["here"]

    def test_a_patch_merges_a_pods_annotations(self, server):
        uid = uid_of(server.create(pod("p", annotations={"kept": "1", "changed": "1"})))
        assert server.annotate("p", uid, {"changed": "2", "new": "2"})[0] == 200
        assert server.get(f"{PODS}/p")["metadata"]["annotations"] == {"kept": "1", "changed": "2", "new": "2"}

    def test_a_patch_for_another_pod_of_that_name_is_refused(self, server):
        server.create(pod("p", annotations={"note": "1"}))
        assert_refused(server.annotate("p", OTHER_UID, {"note": "2"}), 422)
        assert server.get(f"{PODS}/p")["metadata"]["annotations"] == {"note": "1"}

    def test_a_patch_has_to_name_its_type(self, server):
        uid = uid_of(server.create(pod("p")))
        assert_refused(server.annotate("p", uid, {"note": "1"}, content_type="application/json"), 415)

    def test_a_patch_merges_a_nodes_annotations(self, server):
        server.create(node(NODE))
        for key in ("first", "second"):
            status, body = server.call("PATCH", f"{NODES}/{NODE}", {"metadata": {"annotations": {key: "1"}}})
        assert (status, body["metadata"]["annotations"]) == (200, {"first": "1", "second": "1"})

    def test_an_event_is_created(self, server):
        subject = {"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": "p", "uid": OTHER_UID}
        event = {"metadata": {"generateName": "p-"}, "type": "Normal", "reason": "Placed", "involvedObject": subject}
        status, body = server.call("POST", "/api/v1/namespaces/default/events", event)
        assert (status, body["involvedObject"]) == (201, subject)
