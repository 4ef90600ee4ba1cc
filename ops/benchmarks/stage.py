"""A fresh control plane for each contender, with the same data in it, and the observer of its binds."""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Protocol

from tests.support.control_plane import ControlPlane
from tests.support.servers import Process

from . import client
from .results import Spoilt, progress
from .usage import wait_until_quiet

_STALL = 300
"""Seconds without a bind, after which a contender has failed."""
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "verbs": ["create"], "resources": [{"resources": ["pods", "pods/binding"]}]}],
}


class Loadable(Protocol):
    """A cluster. Its `str` names the folder that keeps it."""

    def load(self, plane: ControlPlane) -> None: ...


class Stage(ControlPlane):
    """The API server's audit log is the observer. It is read only once the binds are over.

    A watch would cost more, and not the same for all: the server encodes a change once for each format, and
    the schedulers watch in different ones.
    """

    def __init__(self, folder: Path) -> None:
        self._audit = folder / "audit.log"
        self._read_up_to = self._binds = 0
        policy = folder / "audit-policy.json"
        policy.write_text(json.dumps(_AUDIT_POLICY))
        flags = [f"--audit-policy-file={policy}", f"--audit-log-path={self._audit}", "--audit-log-maxsize=100000"]
        super().__init__(folder, crds=False, api_server_flags=flags)

    def wait_for_binds(self, count: int, check: Callable[[], None]) -> None:
        """Until there have been that many in all. `check` raises if it is no use waiting."""
        last_seen = time.monotonic()
        while self._binds < count:
            check()
            if time.monotonic() - last_seen > _STALL:
                raise Spoilt(f"nothing was bound for {_STALL} s, after {self._binds:,} of {count:,} pods")
            time.sleep(0.1)
            if news := self._new_binds():
                self._binds += news
                last_seen = time.monotonic()

    def wait_for_pod(self, name: str, check: Callable[[], None]) -> None:
        """Until that pod is bound, whatever others are meanwhile."""
        deadline = time.monotonic() + _STALL
        while time.monotonic() < deadline:
            time.sleep(0.5)  # Before asking, which would compete with a quick scheduler.
            if json.loads(self.get(f"{client.path('Pod')}/{name}"))["spec"].get("nodeName"):
                return
            check()
        raise Spoilt(f"{name} was not bound in {_STALL} s")

    def times(self) -> tuple[dict[str, float], dict[str, float]]:
        """By pod: when the request to create it came in, and when that to bind it was answered."""
        created, bound = {}, {}
        for record in map(json.loads, self._audit.read_bytes().splitlines()):
            if record["responseStatus"]["code"] == 201:
                binds = "subresource" in record["objectRef"]
                times, stamp = (bound, "stageTimestamp") if binds else (created, "requestReceivedTimestamp")
                times[record["objectRef"]["name"]] = datetime.fromisoformat(record[stamp]).timestamp()
        return created, bound

    def _new_binds(self) -> int:
        with self._audit.open("rb") as audit:
            audit.seek(self._read_up_to)
            lines = audit.readlines()
        whole = [line for line in lines if line.endswith(b"\n")]
        self._read_up_to += sum(map(len, whole))
        return sum(b'"subresource":"binding"' in line and b'"code":201' in line for line in whole)


class _Loader(ControlPlane):
    def _etcd(self, port: int, peer_port: int) -> Process:
        etcd = super()._etcd(port, peer_port)
        etcd.command.append("--unsafe-no-fsync")
        return etcd


@contextmanager
def staged(cluster: Loadable, folder: Path, name: str) -> Iterator[Stage]:
    """The cluster is loaded through the API once, and every stage starts on a copy of etcd's files."""
    home = folder / re.sub(r"\W+", "-", str(cluster).replace(",", ""))
    if not (home / "etcd").exists():
        _load(cluster, home)
    progress(name)
    shutil.rmtree(home / name, ignore_errors=True)
    shutil.copytree(home / "etcd", home / name / "etcd")
    os.sync()  # Or the contender's first fsync would pay for the copy.
    with Stage(home / name) as stage:
        for kind in ("PodGroup", "Queue", "Pod", "Node"):
            stage.api_server.wait_until(lambda kind=kind: stage.get(f"{client.path(kind)}?limit=1"))
        wait_until_quiet(stage.api_server.pid)
        yield stage
    shutil.rmtree(home / name / "etcd")


def _load(cluster: Loadable, home: Path) -> None:
    progress(f"loading {cluster}")
    shutil.rmtree(home, ignore_errors=True)
    with _Loader(home / "loader", api_server_flags=["--watch-cache=false"]) as plane:
        cluster.load(plane)
        time.sleep(0.5)  # etcd writes its file ten times a second.
    (plane.folder / "etcd").rename(home / "etcd")
