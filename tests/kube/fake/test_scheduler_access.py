"""Who may call the scheduler, what it does with bad calls, and whom it trusts to be the API server."""

import base64
import contextlib
import json
import socket
import ssl
import subprocess

import pytest

from support.api_model import ApiModel
from support.extender import JSON, Extender, pod, send

FILTER = json.dumps({"Pod": pod("p"), "NodeNames": ["a"]})
SCHEDULER = "/CN=system:kube-scheduler"
CLIENT = "extendedKeyUsage=clientAuth"

# name: (subject, signer, extension, days)
CERTIFICATES = {
    "ca": ("/CN=ca", None, "basicConstraints=critical,CA:true", 2),
    "other-ca": ("/CN=ca", None, "basicConstraints=critical,CA:true", 2),
    "server": ("/CN=server", "ca", "subjectAltName=IP:127.0.0.1", 2),
    "named-server": ("/CN=server", "ca", "subjectAltName=DNS:localhost", 2),
    "scheduler": (SCHEDULER, "ca", CLIENT, 2),
    "longer-name": (SCHEDULER + "2", "ca", CLIENT, 2),
    "two-names": (SCHEDULER + "/CN=somebody", "ca", CLIENT, 2),
    "stranger": (SCHEDULER, "other-ca", CLIENT, 2),
    "expired": (SCHEDULER, "ca", CLIENT, -1),
    "for-a-server": (SCHEDULER, "ca", "extendedKeyUsage=serverAuth", 2),
}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A folder with NAME.crt and NAME.key for each certificate."""
    folder = tmp_path_factory.mktemp("keys")

    def openssl(words):
        subprocess.run(["openssl", *words.split()], cwd=folder, check=True, capture_output=True)

    for name, (subject, signer, extension, days) in CERTIFICATES.items():
        (folder / "extension").write_text(extension)
        signing = f"-CA {signer}.crt -CAkey {signer}.key -CAcreateserial" if signer else f"-signkey {name}.key"
        openssl(f"req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -subj {subject} -out csr")
        openssl(f"x509 -req -in csr {signing} -days {days} -extfile extension -out {name}.crt")
    return folder


def tls_options(keys, key="server.key", ca="ca.crt"):
    return ["--tls-cert", keys / "server.crt", "--tls-key", keys / key, "--client-ca", keys / ca]


def call_as(extender, keys, name):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(keys / "ca.crt")
    if name:
        tls.load_cert_chain(keys / f"{name}.crt", keys / f"{name}.key")
    # No body: a refusal comes before it is read, and could be lost to a reset.
    return send(extender.address, "POST", "/filter", tls=tls)


def send_raw(address, message):
    host, port = address.split(":")
    with socket.create_connection((host, port), timeout=60) as connection, contextlib.suppress(ConnectionError):
        connection.sendall(message)
        with contextlib.suppress(OSError):  # the server may have hung up already
            connection.shutdown(socket.SHUT_WR)
        return connection.recv(4096)
    return b""


def test_mutual_tls_lets_in_only_the_scheduler(idle_extender, keys):
    extender = idle_extender.start(*tls_options(keys))
    for name, words in [
        (None, "expected a client certificate"),
        ("longer-name", "common name"),
        ("two-names", "common name"),
        ("stranger", "--client-ca"),
        ("for-a-server", "--client-ca"),
        ("expired", "expired"),
    ]:
        status, text = call_as(extender, keys, name)
        assert status == 403, name
        assert words in text, name
    assert not send_raw(extender.address, b"GET /filter HTTP/1.1\r\nHost: a\r\n\r\n").startswith(b"HTTP")
    assert "not valid JSON" in call_as(extender, keys, "scheduler")[1]


def test_the_client_name_can_be_set(idle_extender, keys):
    extender = idle_extender.start(*tls_options(keys), "--client-name", "system:kube-scheduler2")
    assert [call_as(extender, keys, name)[0] for name in ("scheduler", "longer-name")] == [403, 400]


def test_unsafe_or_broken_options_are_refused(idle_extender, keys):
    for options, words in [
        (["--listen", "0.0.0.0:0"], "not loopback"),
        (["--listen", "[::]:0"], "not loopback"),
        (["--listen", "127.0.0.1:65536"], "IPV4:PORT"),
        (["--listen", "localhost:0"], "IPV4:PORT"),
        (tls_options(keys)[:4], "--client-ca"),
        (tls_options(keys, key="ca.key"), "ca.key"),
        (tls_options(keys, ca="ca.key"), "expected a certificate"),
    ]:
        usual = ["--kubeconfig", idle_extender.kubeconfig(), "--listen", "127.0.0.1:0"]
        assert words in idle_extender.run("scheduler", *usual, *options, status=2).stderr


def test_a_kubeconfig_that_cannot_be_used_says_why(idle_extender):
    for cluster, user, words in [
        ({}, {"exec": {"command": "login"}}, "exec: not supported"),
        ({}, {"tokenFile": "absent"}, "absent"),
        ({}, {"token": "two\nlines"}, "one line"),
        ({}, {"client-key-data": "?"}, "client-key-data: expected base64"),
        ({"certificate-authority": "absent.crt"}, {}, "absent.crt"),
        ({"server": "127.0.0.1"}, {}, "expected a URL"),
    ]:
        options = ["--listen", "127.0.0.1:0", "--kubeconfig", idle_extender.kubeconfig(cluster, user)]
        assert words in idle_extender.run("scheduler", *options, status=2).stderr
    assert "--kubeconfig" in idle_extender.run("scheduler", "--listen", "127.0.0.1:0", status=2).stderr


@pytest.mark.parametrize(
    ("server", "authority", "settings", "trusted"),
    [
        ("server", "ca", {}, True),
        ("server", "other-ca", {}, False),
        ("server", None, {}, False),
        ("server", None, {"insecure-skip-tls-verify": True}, True),
        ("named-server", "ca", {}, False),
        ("named-server", "ca", {"tls-server-name": "localhost"}, True),
    ],
)
def test_the_api_server_has_to_prove_itself(berth, keys, server, authority, settings, trusted):
    def data(name):
        return base64.b64encode((keys / name).read_bytes()).decode()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys / f"{server}.crt", keys / f"{server}.key")
    tls.load_verify_locations(keys / "ca.crt")
    tls.verify_mode = ssl.CERT_REQUIRED
    cluster = settings | ({"certificate-authority-data": data(f"{authority}.crt")} if authority else {})
    user = {"client-certificate": str(keys / "scheduler.crt"), "client-key-data": data("scheduler.key"), "token": "t"}
    with ApiModel(tls) as api, Extender(berth, api) as extender:
        api.token = "t"
        if trusted:
            extender.start(cluster=cluster, user=user)
        else:
            extender.launch(cluster=cluster, user=user).wait_for_log("cannot follow .*certificate")
            assert not api.log


def test_bad_calls_get_a_status(extender):
    escape = {"PodName": "../../nodes/a", "PodNamespace": "ran", "PodUID": "u", "Node": "a"}
    for method, path, body, headers, status in [
        ("POST", "/evict", FILTER, JSON, 404),
        ("GET", "/filter", None, JSON, 405),
        ("POST", "/filter", FILTER, {"Content-Type": "text/plain"}, 415),
        ("POST", "/filter", FILTER, {}, 415),
        ("POST", "/filter", FILTER[:-1], JSON, 400),
        ("POST", "/filter", b'"\xff"', JSON, 400),
        ("POST", "/filter", "[" * 100_000, JSON, 400),
        ("POST", "/prioritize", "[]", JSON, 400),
        ("POST", "/bind", "{}", JSON, 400),
        ("POST", "/bind", json.dumps(escape), JSON, 400),
        ("POST", "/filter", None, JSON | {"Content-Length": str(1 << 40)}, 413),
        ("POST", "/filter", iter([b" " * (1 << 20)] * 65), JSON, 413),
        ("POST", "/filter", iter([FILTER[:9].encode(), FILTER[9:].encode()]), JSON, 200),
    ]:
        assert send(extender.address, method, path, body, headers)[0] == status, (path, headers)


def test_broken_http_does_not_end_the_process(extender):
    start = b"POST /filter HTTP/1.1\r\nHost: a\r\n"
    for message in [
        bytes(range(256)) * 64,
        b"GET /" + b"a" * 100_000,
        start + b"A: b\r\n" * 20_000,
        start + b"Content-Length: -1\r\n\r\n",
        start + b"Content-Length: 1000\r\n\r\n{",
        start + b"Transfer-Encoding: chunked\r\n\r\nffffffffffffffffff\r\n",
    ]:
        for address in (extender.address, extender.status):
            assert b" 200 " not in send_raw(address, message)
    assert extender.room("a") == 8


def mangled(value):
    """Copies of a JSON value, each with one part of the wrong kind."""
    yield from (None, -1, "", [], {})
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        for part in mangled(value[key]):
            copy = value.copy()
            copy[key] = part
            yield copy


@pytest.mark.parametrize("verb", ["filter", "prioritize"])
def test_a_call_of_the_wrong_shape_does_not_end_the_process(extender, verb):
    for call in mangled({"Pod": pod("p", 2, {"berth/smt": "off"}), "NodeNames": ["a"]}):
        assert send(extender.address, "POST", f"/{verb}", json.dumps(call))[0] in (200, 400), call


def test_metrics_count_calls_and_the_status_port_binds_nothing(extender):
    extender.schedule(pod("p", 8), "a")
    extender.filter(pod("q"), "a")
    expected = {"hosts": 1, "plans": 1, "filters_total": 2, "unschedulable_total": 1, "binds_total": 1}
    assert {name: extender.metric(name) for name in expected} == expected
    assert send(extender.status, "POST", "/bind")[0] == 404
