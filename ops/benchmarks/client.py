"""Many requests to a control plane, as cheaply as Python sends them. The namespace is `default` unless one is named."""

import asyncio
import json
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec

from tests.support import kube
from tests.support.control_plane import ControlPlane

from .results import Spoilt

Manifest = dict[str, Any]
Request = tuple[str, str, Manifest]


def path(kind: str, namespace: str = "default") -> str:
    """An empty namespace stands for all."""
    return kube.path_of(kind, namespace)


def _collection(manifest: Manifest) -> str:
    return path(manifest["kind"], manifest["metadata"].get("namespace", "default"))


def _address(manifest: Manifest) -> str:
    return f"{_collection(manifest)}/{manifest['metadata']['name']}"


def create(plane: ControlPlane, manifests: Iterable[Manifest], in_flight: int = 64) -> None:
    _send(plane, (("POST", _collection(each), each) for each in manifests), in_flight)


def set_statuses(plane: ControlPlane, manifests: Iterable[Manifest]) -> None:
    _send(plane, (("PUT", f"{_address(each)}/status", each) for each in manifests))


def make_claims(plane: ControlPlane, claim_for: Callable[[Manifest], Manifest]) -> None:
    """Do for every pod what the claim controller does, without its limit of 20 requests a second."""
    pods = list(listed(plane, "Pod"))
    claims = list(map(claim_for, pods))
    create(plane, claims)
    for pod, claim in zip(pods, claims, strict=True):
        (entry,) = pod["spec"]["resourceClaims"]
        pod["status"]["resourceClaimStatuses"] = [
            {"name": entry["name"], "resourceClaimName": claim["metadata"]["name"]}
        ]
    set_statuses(plane, pods)


def remove(plane: ControlPlane, manifests: Iterable[Manifest]) -> None:
    _send(plane, (("DELETE", _address(each), {"gracePeriodSeconds": 0}) for each in manifests))


def bind(plane: ControlPlane, placements: Mapping[str, str]) -> None:
    _send(plane, (_binding(pod, node) for pod, node in placements.items()))


def create_and_bind(plane: ControlPlane, pod: Manifest, node: str) -> None:
    _send(plane, iter([("POST", path("Pod"), pod), _binding(pod["metadata"]["name"], node)]), in_flight=1)


def listed(plane: ControlPlane, kind: str, namespace: str = "default") -> Iterator[Manifest]:
    token = ""
    while True:
        page = json.loads(plane.get(f"{path(kind, namespace)}?{urlencode({'limit': 2000, 'continue': token})}"))
        yield from (item | {"kind": kind} for item in page["items"])
        if not (token := page["metadata"].get("continue")):
            return


def placements(plane: ControlPlane) -> dict[str, str]:
    return {pod["metadata"]["name"]: pod["spec"].get("nodeName", "") for pod in listed(plane, "Pod")}


def _binding(pod: str, node: str) -> Request:
    body = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
    return "POST", f"{path('Pod')}/{pod}/binding", body


def _send(plane: ControlPlane, requests: Iterator[Request], in_flight: int = 64) -> None:
    async def work(session: aiohttp.ClientSession) -> None:
        for method, address, body in requests:
            async with session.request(method, address, data=msgspec.json.encode(body)) as response:
                answer = await response.read()
                if not response.ok:
                    raise Spoilt(f"{method} {address}: {answer.decode()}")

    async def send_all() -> None:
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca))
        headers = {"Authorization": f"Bearer {plane.token}", "Content-Type": "application/json"}
        async with aiohttp.ClientSession(plane.url, connector=connector, headers=headers) as session:
            await asyncio.gather(*(work(session) for _ in range(in_flight)))

    asyncio.run(send_all())
