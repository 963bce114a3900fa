"""A model of the Kubernetes API server on loopback: Nodes, Pods, Bindings, Evictions, and faults on demand.

kube/api_contract.py holds it to a real one.
"""

import collections
import contextlib
import copy
import http.server
import json
import re
import threading
from urllib.parse import parse_qsl, urlsplit

from support.program import wait_until

COLLECTIONS = ("nodes", "pods")
DRA_COLLECTIONS = ("deviceclasses", "resourceclaims", "resourceslices")

# Faults other than these are a status, bytes to send with status 200, or an Event that the reply waits for.
HANG_UP = "hang up before acting"
LOSE_REPLY = "act, then hang up"
FAIL_LATE = "act, then answer 500"

Call = collections.namedtuple("Call", "verb query headers body")


def refusal(code, message="the model refuses"):
    return code, {"kind": "Status", "status": "Failure", "message": message, "code": code}


def selects(selector, item):
    for term in filter(None, selector.split(",")):
        part, key, operator, value = re.fullmatch(r"(\w+)\.(\w+)(!?=)(.*)", term).groups()
        if (item.get(part, {}).get(key, "") == value) != (operator == "="):
            return False
    return True


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read_call(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        parts = url.path.split("/")[3:]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if url.path.startswith("/apis/resource.k8s.io/"):
            return Call("dra", query, self.headers, body), "/".join(parts[3:] or parts[1:])
        if parts[-1] == "poddisruptionbudgets":
            return Call("budgets", query, self.headers, body), None
        if parts[-1] == "events":
            return Call("event", query, self.headers, body), None
        if len(parts) == 1:
            verb = "watch" if "watch" in query else "continue" if "continue" in query else "list"
            return Call(f"{verb} {parts[0]}", query, self.headers, body), parts[0]
        verb = {"GET": "get", "PATCH": "patch", "POST": "evict" if parts[-1] == "eviction" else "bind"}[self.command]
        return Call(verb, query, self.headers, body), parts[3]

    def serve(self):
        model = self.server.model
        call, subject = self.read_call()
        with model.changed:
            model.log.append(call)
            fault = model.faults[call.verb].pop(0) if model.faults[call.verb] else None
            if model.token and call.headers["Authorization"] != f"Bearer {model.token}":
                fault = 401
                model.on_unauthorized()
            if isinstance(fault, int):
                reply = refusal(fault)
            elif isinstance(fault, bytes):
                reply = 200, fault
            else:
                reply = None if fault == HANG_UP else copy.deepcopy(model.act(call, subject))
            era = model.era[subject]
        if isinstance(fault, threading.Event):
            fault.wait(60)
        if fault in (HANG_UP, LOSE_REPLY):
            self.close_connection = True
        elif reply:
            self.answer(*(refusal(500) if fault == FAIL_LATE else reply))
        else:
            self.stream(model.events(call, subject, era))

    do_GET = do_POST = do_PATCH = serve

    def answer(self, status, body):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status == 429:
            self.send_header("Retry-After", str(self.server.model.retry_after))
        self.end_headers()
        self.wfile.write(body)

    def stream(self, events):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            line = json.dumps(event).encode() + b"\n"
            # Chunks need not end where lines do.
            self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (line[:9], line[9:])))
        self.wfile.write(b"0\r\n\r\n")


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def process_request_thread(self, request, client_address):
        # A client may hang up, or refuse the certificate.
        with contextlib.suppress(OSError), request:
            self.finish_request(request, client_address)


class ApiModel:
    def __init__(self, tls=None):
        self.changed = threading.Condition()
        self.objects = {name: {} for name in COLLECTIONS}
        self.history = []  # (version, collection, before, after)
        self.version = self.oldest = 1
        self.era = collections.Counter()  # a watch ends with the era that it began in
        self.frozen = False  # watches say nothing
        self.gone_as_event = True
        self.snapshots = []
        self.budgets = []
        self.dra = None  # by collection, objects that never change; None on a cluster without that API
        self.faults = collections.defaultdict(list)
        self.log = []
        self.token = None
        self.on_unauthorized = lambda: None
        self.retry_after = 0
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.model = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.end_watches(COLLECTIONS + DRA_COLLECTIONS)
        self.server.shutdown()
        self.server.server_close()

    # ---- For tests ----

    def put(self, collection, item):
        item = copy.deepcopy(item)
        self.record(collection, item["metadata"]["name"], item)

    def delete(self, collection, name):
        with self.changed:
            if collection == "pods" and name in self.objects[collection]:
                pod = self.get(collection, name)
                pod["metadata"]["deletionTimestamp"] = "2000-01-01T00:00:00Z"
                self.put(collection, pod)
            self.record(collection, name, None)

    def get(self, collection, name):
        with self.changed:
            return copy.deepcopy(self.objects[collection][name])

    def annotate(self, collection, name, annotations):
        with self.changed:
            item = self.get(collection, name)
            item["metadata"].setdefault("annotations", {}).update(annotations)
            self.put(collection, item)

    def fail(self, verb, *faults):
        """The next calls of a verb, such as "bind" or "watch pods", meet these in turn. None lets one pass."""
        self.faults[verb] += faults

    def calls(self, verb):
        return [call for call in self.log if call.verb == verb]

    def end_watches(self, names=COLLECTIONS):
        with self.changed:
            self.era.update(names)
            self.changed.notify_all()

    def compact(self):
        """Forgets all history, so that what frozen watches have missed can be learnt only from a list."""
        with self.changed:
            self.version += 1
            self.oldest = self.version
            self.frozen = False
            self.end_watches()

    def sync(self):
        """Returns once the client has taken in every change: it then watches from a version after them all."""
        with self.changed:
            self.version += 1
            version = self.version
            self.frozen = False

        def watched_from(name):
            return max((int(call.query["resourceVersion"]) for call in self.calls(f"watch {name}")), default=0)

        def caught_up():
            with self.changed:
                behind = [name for name in COLLECTIONS if watched_from(name) < version]
                self.end_watches(behind)
            return not behind

        wait_until(caught_up, "the watches to catch up")

    # ---- For the handler ----

    def record(self, collection, name, item):
        with self.changed:
            self.version += 1
            before = self.objects[collection].pop(name, None)
            if item:
                item["metadata"]["resourceVersion"] = str(self.version)
                self.objects[collection][name] = item
            self.history.append((self.version, collection, before, item))
            self.changed.notify_all()

    def act(self, call, subject):
        """The status and the body, or None for a watch to start."""
        if call.verb == "dra":
            return self.act_for_dra(call, *subject.split("/"))
        if call.verb.startswith("watch"):
            gone = int(call.query["resourceVersion"]) < self.oldest
            return refusal(410) if gone and not self.gone_as_event else None
        if call.verb.startswith(("list", "continue")):
            return 200, self.page(call, subject)
        if call.verb in ("budgets", "event"):
            return (200, {"items": self.budgets}) if call.verb == "budgets" else (201, call.body)
        if subject not in self.objects["pods"]:
            return refusal(404, f'pods "{subject}" not found')
        pod = self.get("pods", subject)
        if call.verb == "get":
            return 200, pod
        if call.verb == "evict":
            pod["metadata"]["deletionTimestamp"] = "2000-01-01T00:00:00Z"
            self.put("pods", pod)
            return 201, {"kind": "Status", "status": "Success"}
        if call.body["metadata"]["uid"] != pod["metadata"]["uid"]:
            return refusal(409 if call.verb == "bind" else 422, "the UID does not match")
        if call.verb == "bind":
            if "nodeName" in pod["spec"]:
                return refusal(409, f"pod {subject} is already assigned")
            pod["spec"]["nodeName"] = call.body["target"]["name"]
        elif call.headers["Content-Type"] != "application/merge-patch+json":
            return refusal(415)
        merged = pod["metadata"].get("annotations", {}) | call.body["metadata"].get("annotations", {})
        pod["metadata"]["annotations"] = {key: value for key, value in merged.items() if value is not None}
        self.put("pods", pod)
        return (201, {"kind": "Status", "status": "Success"}) if call.verb == "bind" else (200, pod)

    def act_for_dra(self, call, collection, name=None, *_):
        if self.dra is None:
            return refusal(404)
        items = [each for each in self.dra.get(collection, []) if selects(call.query.get("fieldSelector", ""), each)]
        if name:
            return next(((200, each) for each in items if each["metadata"]["name"] == name), refusal(404))
        return (
            None
            if "watch" in call.query
            else (200, {"metadata": {"resourceVersion": str(self.version)}, "items": items})
        )

    @staticmethod
    def shown(call, item):
        return {"metadata": item["metadata"]} if "as=PartialObjectMetadata" in call.headers["Accept"] else item

    def page(self, call, collection):
        if "continue" in call.query:
            version, items = self.snapshots[int(call.query["continue"].removeprefix("a+b&="))]
        else:
            selector = call.query.get("fieldSelector", "")
            version, items = (
                self.version,
                [item for item in self.objects[collection].values() if selects(selector, item)],
            )
        limit = int(call.query.get("limit", len(items)))
        metadata = {"resourceVersion": str(version)}
        if items[limit:]:
            metadata["continue"] = f"a+b&={len(self.snapshots)}"  # survives only if it is escaped
            self.snapshots.append((version, items[limit:]))
        return {"metadata": metadata, "items": [self.shown(call, item) for item in items[:limit]]}

    def event(self, call, version, before, after):
        was, stays = (item and selects(call.query.get("fieldSelector", ""), item) for item in (before, after))
        item = after if stays else before
        if not was and not stays:
            return None
        item = item | {"metadata": item["metadata"] | {"resourceVersion": str(version)}}
        return {"type": "DELETED" if not stays else "MODIFIED" if was else "ADDED", "object": self.shown(call, item)}

    def events(self, call, collection, era):
        seen = int(call.query["resourceVersion"])
        if seen < self.oldest:
            yield {"type": "ERROR", "object": refusal(410, "too old resource version")[1]}
            return
        ended = False
        while not ended:
            with self.changed:
                while self.era[collection] == era and (self.frozen or self.version == seen):
                    self.changed.wait()
                if self.frozen or seen < self.oldest:
                    return
                news = [entry for entry in self.history if entry[0] > seen and entry[1] == collection]
                seen, ended = self.version, self.era[collection] != era
            yield from filter(None, (self.event(call, version, before, after) for version, _, before, after in news))
        if call.query.get("allowWatchBookmarks") == "true":
            yield {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str(seen)}}}
