"""Manifest builders with defaults, and an administrator's client for a test's control plane.

    with Kube(control_plane) as kube:
        kube.create(node("a", gpus=8), *gang("train", pods=2, gpus=4))
        eventually(lambda: kube.placements() == {"train-0": "a", "train-1": "a"})

Builders name no namespace: the client puts things in one of its own, and removes them all on leaving.
"""

import http.client
import json
import secrets
import ssl
import time
from urllib.parse import urlsplit

from tephra.adapters.manifests import API_KINDS

RBAC = "rbac.authorization.k8s.io/v1"
SELECTED_NODE = "volume.kubernetes.io/selected-node"

_SERVED = {
    **{kind.api_kind: (kind.api_version, kind.plural, kind.namespaced) for kind in API_KINDS.values()},
    "ConfigMap": ("v1", "configmaps", True),
    "Event": ("v1", "events", True),
    "ServiceAccount": ("v1", "serviceaccounts", True),
    "Lease": ("coordination.k8s.io/v1", "leases", True),
    "ClusterRole": (RBAC, "clusterroles", False),
    "ClusterRoleBinding": (RBAC, "clusterrolebindings", False),
}
_IN_A_NAMESPACE = ("Pod", "PodGroup", "PersistentVolumeClaim", "PodDisruptionBudget", "ResourceQuota", "ResourceClaim")


def path_of(kind, namespace):
    version, plural, namespaced = _SERVED[kind]
    scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}"


def manifest(kind, name, *, labels=None, annotations=None, **fields):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": _SERVED[kind][0], "kind": kind, "metadata": metadata, **fields}


def node(name, *, cpu=8, memory="32Gi", gpus=0, pods=110, labels=None, annotations=None, **spec):
    room = {"cpu": str(cpu), "memory": memory, "pods": str(pods), **_gpus(gpus)}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return manifest("Node", name, labels=labels, annotations=annotations, spec=spec, status=status)


def pod(name, *, group="", cpu=1, memory="1Gi", gpus=0, claims=(), env=None, labels=None, annotations=None, **spec):
    """Other keywords are fields of its spec, such as `nodeName`."""
    container = {
        "name": "main",
        "image": "busybox",
        "env": [{"name": key, "value": value} for key, value in (env or {}).items()],
        "resources": {"requests": {"cpu": str(cpu), "memory": memory, **_gpus(gpus)}, "limits": _gpus(gpus)},
    }
    volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    spec = {"schedulerName": "volcano", "containers": [container], "volumes": volumes, **spec}
    annotations = {**({"scheduling.k8s.io/group-name": group} if group else {}), **(annotations or {})}
    return manifest("Pod", name, labels=labels, annotations=annotations, spec=spec)


def group(name, *, min_member=1, queue="default", phase="Pending", annotations=None, **spec):
    spec = {"minMember": min_member, "queue": queue, **spec}
    return manifest("PodGroup", name, annotations=annotations, spec=spec, status={"phase": phase})


def gang(name, *, pods, queue="default", **pod_options):
    """A group, and its pods `<name>-0`..., all of which it needs."""
    members = [pod(f"{name}-{index}", group=name, **pod_options) for index in range(pods)]
    return [group(name, min_member=pods, queue=queue), *members]


def queue(name, *, weight=1, **spec):
    return manifest("Queue", name, spec={"weight": weight, **spec})


def storage_class(name, *, provisioner="disks.example.com", mode="WaitForFirstConsumer"):
    return manifest("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode)


def claim(name, *, storage_class, size="1Gi", annotations=None, **spec):
    spec = {**_storage(storage_class), "resources": {"requests": {"storage": size}}, **spec}
    return manifest("PersistentVolumeClaim", name, annotations=annotations, spec=spec)


def volume(name, *, storage_class, size="1Gi", driver="disks.example.com", **spec):
    source = {"csi": {"driver": driver, "volumeHandle": name}, "capacity": {"storage": size}}
    return manifest("PersistentVolume", name, spec={**_storage(storage_class), **source, **spec})


def role(user, permissions):
    """A role of exactly these `Permission`s, bound to the user."""
    rules = [{"verbs": [p.verb], "apiGroups": [p.group], "resources": [p.resource]} for p in permissions]
    reference = {"kind": "ClusterRole", "name": user}
    subjects = [{"kind": "User", "name": user}]
    return [
        manifest("ClusterRole", user, rules=rules),
        manifest("ClusterRoleBinding", user, roleRef=reference, subjects=subjects),
    ]


def _gpus(count):
    return {"nvidia.com/gpu": str(count)} if count else {}


def _storage(class_name):
    return {"storageClassName": class_name, "accessModes": ["ReadWriteOnce"]}


def condition(whole, kind):
    """An object's condition of that type, or an empty one."""
    return next((each for each in whole.get("status", {}).get("conditions", []) if each["type"] == kind), {})


def eventually(check, timeout=30):
    """The first true result of `check`. It blocks, so it suits a daemon in another process."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.05)
    return result


class ApiError(Exception):
    def __init__(self, status, body):
        super().__init__(f"HTTP {status}: {body}")
        self.status = status


class Kube:
    """Kinds are named as in manifests: `Pod`, `PodGroup`."""

    def __init__(self, plane):
        self.namespace = f"test-{secrets.token_hex(4)}"
        self._token = plane.token
        context = ssl.create_default_context(cafile=plane.ca)
        self._connection = http.client.HTTPSConnection(urlsplit(plane.url).netloc, timeout=60, context=context)
        self._cluster_wide = []

    def __enter__(self):
        self.create(manifest("Namespace", self.namespace))
        return self

    def __exit__(self, *_):
        """The namespace itself stays, terminating: no controller here finishes that."""
        for kind in _IN_A_NAMESPACE:
            self._ignoring_absence("DELETE", self.path(kind), {"gracePeriodSeconds": 0})
            for left in (self._ignoring_absence("GET", self.path(kind)) or {}).get("items", ()):
                self.remove(kind, left["metadata"]["name"])
        for kind, name in reversed(self._cluster_wide):
            self.remove(kind, name)
        self._ignoring_absence("DELETE", self.path("Queue"))  # A scheduler makes two of its own.
        self._connection.close()

    def key(self, name):
        return f"{self.namespace}/{name}"

    def path(self, kind, name=""):
        return f"{path_of(kind, self.namespace)}/{name}".rstrip("/")

    def request(self, method, path, body=None):
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": media}
        for last_try in (False, True):  # The API server may have been restarted since the last request.
            try:
                self._connection.request(method, path, None if body is None else json.dumps(body), headers)
                response = self._connection.getresponse()
                break
            except OSError:
                self._connection.close()
                if last_try:
                    raise
        text = response.read().decode()
        if response.status >= 300:
            raise ApiError(response.status, text)
        return json.loads(text)

    def create(self, *manifests):
        """Returns their UIDs."""
        uids = []
        for each in manifests:
            uids.append(self.request("POST", self.path(each["kind"]), each)["metadata"]["uid"])
            if not _SERVED[each["kind"]][2]:
                self._cluster_wide.append((each["kind"], each["metadata"]["name"]))
        return uids

    def get(self, kind, name):
        """The object, or None."""
        return self._ignoring_absence("GET", self.path(kind, name))

    def list(self, kind):
        return self.request("GET", self.path(kind))["items"]

    def patch(self, kind, name, changes, subresource=""):
        return self.request("PATCH", f"{self.path(kind, name)}/{subresource}".rstrip("/"), changes)

    def delete(self, kind, name):
        """As a user would. A pod on a node stays, terminating, until `reap`."""
        self.request("DELETE", self.path(kind, name))

    def remove(self, kind, name):
        """At once, whatever its grace period and finalizers."""
        self._ignoring_absence("DELETE", self.path(kind, name), {"gracePeriodSeconds": 0})
        self._ignoring_absence("PATCH", self.path(kind, name), {"metadata": {"finalizers": None}})

    def placements(self):
        """The node of each pod that has one, by name."""
        return {p["metadata"]["name"]: p["spec"]["nodeName"] for p in self.list("Pod") if p["spec"].get("nodeName")}

    def events(self, name):
        """The type, reason and message of each Event about an object in the namespace, oldest first."""
        about = [event for event in self.list("Event") if event["involvedObject"]["name"] == name]
        return [(event["type"], event["reason"], event["message"]) for event in about]

    def set_phase(self, phase, *names):
        """Play the kubelet: these pods start (`Running`) or end (`Succeeded`, `Failed`)."""
        for name in names:
            self.patch("Pod", name, {"status": {"phase": phase}}, "status")

    def reap(self):
        """Play the kubelet: terminating pods have stopped. Returns their names."""
        names = [p["metadata"]["name"] for p in self.list("Pod") if p["metadata"].get("deletionTimestamp")]
        for name in names:
            self.remove("Pod", name)
        return names

    def provision(self, claim_name):
        """Play a provisioner: make the claim's volume, which the volume controller then binds."""
        wanted = self.get("PersistentVolumeClaim", claim_name)
        reference = {field: wanted["metadata"][field] for field in ("namespace", "name", "uid")}
        spec = wanted["spec"]
        size = spec["resources"]["requests"]["storage"]
        name = f"pvc-{reference['uid']}"
        self.create(volume(name, storage_class=spec["storageClassName"], size=size, claimRef=reference))
        return name

    def _ignoring_absence(self, method, path, body=None):
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None
