"""A real Kubernetes control plane on loopback.

There is no kubelet: whoever uses it sets pod status and finishes deletions.
"""

import json
import secrets
import ssl
import subprocess
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from .certificates import Authority
from .crds import VOLCANO_CRDS
from .servers import Process, free_ports, program

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl")
_CONTROLLERS = (
    "persistentvolume-binder,pvc-protection,pv-protection,ephemeral-volume,garbagecollector,disruption,resourcequota"
    ",resourceclaim-controller"
)


class ControlPlane:
    """etcd, kube-apiserver and, with `controllers`, the volume, resource claim and garbage controllers.

    `kubeconfig` and `token` are an administrator's. Each of `users` gets an entry in `tokens`, and no rights
    until a test grants some. `authority` signs the server's certificate, and clients' too.
    """

    def __init__(self, folder, controllers=False, *, crds=True, users=("limited",), api_server_flags=()):
        self.folder = Path(folder).resolve()
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", *users)}
        self.token = self.tokens["admin"]
        self._controllers = controllers
        self._crds = crds
        self._api_server_flags = api_server_flags

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        etcd_port, peer_port, api_port = free_ports(3)
        self.url = f"https://127.0.0.1:{api_port}"
        self.authority = Authority(self.folder)
        self.ca = self.authority.certificate
        self.kubeconfig = self.kubeconfig_for("admin")
        self.api_server = self._api_server(api_port, etcd_port)
        with ExitStack() as stack:
            for process in (self._etcd(etcd_port, peer_port), self.api_server):
                process.start()
                stack.callback(process.kill)
            self._wait_for("/readyz")
            self._wait_for("/api/v1/namespaces/default")
            if self._crds:
                self.install_crds()
            if self._controllers:
                manager = self._controller_manager()
                manager.start()
                stack.callback(manager.kill)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def kubectl(self, *arguments, stdin=None, check=True):
        """Run kubectl as the administrator, and return what it printed."""
        command = [program("kubectl"), "--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "cache"]
        done = subprocess.run([*command, *arguments], input=stdin, text=True, capture_output=True)
        if check and done.returncode:
            raise RuntimeError(f"kubectl {arguments}: {done.stderr}")
        return done.stdout

    def apply(self, *manifests):
        items = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self.kubectl("apply", "--validate=false", "-f", "-", stdin=json.dumps(items))

    def get(self, path):
        """The body of an administrator's GET."""
        request = urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {self.token}"})
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca)),
        )
        with opener.open(request, timeout=30) as response:
            return response.read()

    def install_crds(self):
        self.apply(*VOLCANO_CRDS)
        for spec in (definition["spec"] for definition in VOLCANO_CRDS):
            self._wait_for(f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}")

    def stop_api_server(self):
        self.api_server.kill()

    def restart_api_server(self):
        """Kill it if it runs, and return once it serves again on the same port."""
        self.api_server.kill()
        self.api_server.start()
        self._wait_for("/readyz")

    def kubeconfig_for(self, user, credentials=None):
        """Write a kubeconfig with the user's token, or with `credentials` as its `user` section."""
        cluster = {"server": self.url, "certificate-authority": str(self.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": user, "user": credentials or {"token": self.tokens[user]}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def _wait_for(self, path):
        self.api_server.wait_until(lambda: self.get(path))

    def _etcd(self, port, peer_port):
        clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{peer_port}"
        flags = [
            f"--data-dir={self.folder / 'etcd'}",
            "--quota-backend-bytes=8000000000",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        ]
        return Process("etcd", flags, self.folder)

    def _api_server(self, port, etcd_port):
        certificate, key = self.authority.issue("kube-apiserver")
        tokens = self.folder / "tokens.csv"
        tokens.write_text(
            "".join(
                f"{token},{user},{user},{'system:masters' if user == 'admin' else 'users'}\n"
                for user, token in self.tokens.items()
            )
        )
        flags = [
            f"--etcd-servers=http://127.0.0.1:{etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--client-ca-file={self.ca}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            # These wait for controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self._api_server_flags,
        ]
        return Process("kube-apiserver", flags, self.folder)

    def _controller_manager(self):
        flags = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        return Process("kube-controller-manager", [*flags, f"--controllers={_CONTROLLERS}"], self.folder)
