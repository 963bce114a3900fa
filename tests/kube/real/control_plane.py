"""A real control plane on loopback, with berth's manifests applied and no kubelet or controller."""

from __future__ import annotations

import base64
import http.client
import json
import os
import secrets
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

Json = Any

DEPLOY = Path(__file__).resolve().parents[3] / "deploy" / "kubernetes"
BASE = DEPLOY / "base"
NAMESPACE = "berth-system"
# Where pods look for the API server.
SERVICE_ADDRESS = "10.96.0.1"
# Only ends a test that has failed.
PATIENCE_SECONDS = 180


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


def free_ports(count: int) -> list[int]:
    holders = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [holder.getsockname()[1] for holder in holders]
    for holder in holders:
        holder.close()
    return ports


def make_certificate(stem: Path, name: str, issuer: Path | None = None) -> None:
    """Writes STEM.crt and STEM.key. Without an issuer's stem it signs itself, and can issue others."""
    addresses = ",".join(f"IP:{address}" for address in ("127.0.0.1", SERVICE_ADDRESS))
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-days", "2", "-subj", f"/CN={name}", "-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
    if issuer:
        command += ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key", "-addext", "basicConstraints=CA:FALSE"]
        command += ["-addext", f"subjectAltName={addresses}"]
    subprocess.run(command, check=True, capture_output=True)


class ControlPlane:
    """etcd and kube-apiserver run while it is entered. `programs` is the folder that has them."""

    def __init__(self, programs: Path, folder: Path, with_controllers: bool = False, features: str = "") -> None:
        self.feature_gates = f"--feature-gates={features}"
        self.programs = programs
        self.with_controllers = with_controllers
        self.folder = folder
        self.ca = folder / "ca.crt"
        self.admin_token = secrets.token_hex()
        self.port, self.extender_port, self.status_port, *self._etcd_ports = free_ports(5)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._local = threading.local()
        self._connections: list[http.client.HTTPSConnection] = []

    def __enter__(self) -> ControlPlane:
        try:
            self._start_api_server()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in reversed(list(self.processes)):
            self.kill(name)
        for connection in self._connections:
            connection.close()

    # ---- Processes ----

    def spawn(self, name: str, *command: object) -> None:
        assert name not in self.processes, f"{name} runs already"
        with open(self.folder / f"{name}.log", "ab") as log:
            words = [str(word) for word in command]
            self.processes[name] = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def until(self, condition: Callable[[], Any], what: str, pause: float = 0.2) -> Any:
        """Returns the condition's first true value, and fails at once if a process has died."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            for name, process in self.processes.items():
                assert process.poll() is None, f"{name} exited with {process.returncode}:\n{self.log(name)[-3000:]}"
            assert time.monotonic() < deadline, f"gave up waiting for {what}; the logs are in {self.folder}"
            time.sleep(pause)
        return value

    def _start_api_server(self) -> None:
        folder = self.folder
        make_certificate(folder / "ca", "test CA")
        make_certificate(folder / "server", "kube-apiserver", folder / "ca")
        make_certificate(folder / "accounts", "service accounts")
        (folder / "tokens.csv").write_text(f"{self.admin_token},admin,1,system:masters\n")
        clients, peers = (f"http://127.0.0.1:{port}" for port in self._etcd_ports)
        self.spawn(
            "etcd",
            self.programs / "etcd",
            f"--data-dir={folder / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-peer-urls={peers}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
        )
        self.spawn(
            "kube-apiserver",
            self.programs / "kube-apiserver",
            f"--etcd-servers={clients}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={folder / 'server.crt'}",
            f"--tls-private-key-file={folder / 'server.key'}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            self.feature_gates,
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://localhost",
            f"--service-account-key-file={folder / 'accounts.crt'}",
            f"--service-account-signing-key-file={folder / 'accounts.key'}",
            # Only controllers make default service accounts, and none here lifts the not-ready taint.
            f"--disable-admission-plugins=TaintNodesByCondition{'' if self.with_controllers else ',ServiceAccount'}",
        )
        self.until(lambda: self.succeeds("GET", "/readyz"), "the API server")
        self.until(lambda: self.succeeds("GET", "/api/v1/namespaces/default"), "the default namespace")
        self.admin = self.kubeconfig("admin", self.admin_token)

    def restart_api_server(self) -> None:
        command = self.processes["kube-apiserver"].args
        assert isinstance(command, list)
        self.kill("kube-apiserver")
        self.spawn("kube-apiserver", *command)
        self.until(lambda: self.succeeds("GET", "/readyz"), "the API server")

    def start_scheduler(self, adjust: Callable[[Json], object] | None = None) -> None:
        """kube-scheduler with the shipped configuration and account, but this plane's port for the extender.

        Leader election is off, since a starved leader exits. `adjust` may change that, or anything else.
        """
        config = yaml.safe_load((BASE / "scheduler-config.yaml").read_text())
        config["clientConnection"] = {"kubeconfig": str(self.account("berth-scheduler"))}
        config["leaderElection"]["leaderElect"] = False
        config["extenders"][0]["urlPrefix"] = f"http://127.0.0.1:{self.extender_port}"
        if adjust:
            adjust(config)
        path = self.folder / "scheduler.json"
        path.write_text(json.dumps(config))
        self.spawn(
            "kube-scheduler",
            self.programs / "kube-scheduler",
            f"--config={path}",
            "--secure-port=0",
            self.feature_gates,
        )

    def start_extender(self, program: Path, *options: object) -> None:
        """`berth-kube scheduler` with the shipped account. Returns when it is ready."""
        self.spawn(
            "extender",
            program,
            "scheduler",
            f"--kubeconfig={self.account('berth-scheduler')}",
            f"--listen=127.0.0.1:{self.extender_port}",
            f"--status=127.0.0.1:{self.status_port}",
            *options,
        )
        self.until(lambda: self._extender_status("/readyz"), "the extender")

    def _extender_status(self, path: str) -> str:
        connection = http.client.HTTPConnection("127.0.0.1", self.status_port, timeout=PATIENCE_SECONDS)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else ""
        except ConnectionError:
            return ""
        finally:
            connection.close()

    def extender_metrics(self) -> dict[str, float]:
        lines = [line.split() for line in self._extender_status("/metrics").splitlines() if not line.startswith("#")]
        return {name.removeprefix("berth_scheduler_"): float(value) for name, value in lines}

    # ---- The API ----

    def call(self, method: str, path: str, body: Json = None, token: str | None = None) -> Json:
        """As admin, unless given a token. A PATCH is a merge patch. Threads may call at once."""
        if not hasattr(self._local, "connection"):
            context = ssl.create_default_context(cafile=self.ca)
            self._local.connection = http.client.HTTPSConnection(
                "127.0.0.1", self.port, context=context, timeout=PATIENCE_SECONDS
            )
            self._local.used = 0
            self._connections.append(self._local.connection)
        connection = self._local.connection
        # The server hangs up on a connection that has been idle for long.
        if time.monotonic() - self._local.used > 10:
            connection.close()
        headers = {
            "Authorization": f"Bearer {token or self.admin_token}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            response = connection.getresponse()
            content = response.read()
        except OSError:
            connection.close()
            raise
        self._local.used = time.monotonic()
        is_json = response.headers.get_content_type() == "application/json"
        reply = json.loads(content) if is_json else content.decode()
        if response.status >= 300:
            raise ApiError(response.status, reply["message"] if is_json else reply)
        return reply

    def succeeds(self, method: str, path: str, body: Json = None, token: str | None = None) -> bool:
        try:
            self.call(method, path, body, token)
        except (ApiError, OSError):
            return False
        return True

    def kubectl(self, *arguments: object, stdin: str = "") -> str:
        command = [self.programs / "kubectl", f"--kubeconfig={self.admin}", f"--cache-dir={self.folder / 'cache'}"]
        words = [str(word) for word in (*command, *arguments)]
        done = subprocess.run(words, input=stdin, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def shell(self, script: str, folder: Path | None = None) -> str:
        """The output of commands as the admin would type them."""
        env = {
            "PATH": f"{self.programs}:{os.environ['PATH']}",
            "KUBECONFIG": str(self.admin),
            "HOME": str(self.folder),
            "KUBECACHEDIR": str(self.folder / "cache"),
        }
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=folder,
            env=env,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert done.returncode == 0, f"{script}: {done.stderr}"
        return done.stdout

    def apply(self, *objects: Json) -> None:
        self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def install(self) -> None:
        """Applies the shipped base, and returns when its admission policies are in force."""
        self.kubectl("apply", "-k", BASE)
        probe = {"metadata": {"name": "probe", "annotations": {"berth/smt": "off"}}}
        pod = probe | {"spec": {"containers": [{"name": "app", "image": "app"}]}}
        self.until(lambda: not self.succeeds("POST", "/api/v1/namespaces/default/pods?dryRun=All", pod), "admission")

    # ---- Credentials ----

    def token(self, account: str, node: str | None = None, pod: str | None = None) -> str:
        """A token of a shipped service account, bound to a Node or to a pod of berth's namespace, which must exist.

        The admission policies let an agent write only with a token that names its Node in one of these ways.
        """
        spec: Json = {"expirationSeconds": 24 * 3600}
        if node or pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod" if pod else "Node", "name": pod or node}
        path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token"
        return str(self.call("POST", path, {"spec": spec})["status"]["token"])

    def kubeconfig(self, name: str, token: str, server: str | None = None) -> Path:
        """Writes a file that needs no other. `server` is HOST:PORT, for a client in a guest."""
        cluster = {
            "server": f"https://{server or f'127.0.0.1:{self.port}'}",
            "certificate-authority-data": base64.b64encode(self.ca.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return path

    def account(self, name: str, node: str | None = None, pod: str | None = None, server: str | None = None) -> Path:
        """The kubeconfig of berth-agent or berth-scheduler."""
        return self.kubeconfig("-".join(filter(None, [name, node, pod])), self.token(name, node, pod), server)
