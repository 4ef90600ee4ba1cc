"""Many requests to a control plane's `default` namespace, as cheaply as Python sends them."""

import asyncio
import json
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec

from tests.support.control_plane import ControlPlane

from .clusters import Manifest
from .results import Spoilt

PATHS = {
    "Node": "/api/v1/nodes",
    "Pod": "/api/v1/namespaces/default/pods",
    "Event": "/api/v1/namespaces/default/events",
    "PodGroup": "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups",
    "Queue": "/apis/scheduling.volcano.sh/v1beta1/queues",
    "DeviceClass": "/apis/resource.k8s.io/v1/deviceclasses",
    "ResourceSlice": "/apis/resource.k8s.io/v1/resourceslices",
    "ResourceClaim": "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims",
    "ResourceClaimTemplate": "/apis/resource.k8s.io/v1/namespaces/default/resourceclaimtemplates",
}

Request = tuple[str, str, Manifest]


def create(plane: ControlPlane, manifests: Iterable[Manifest]) -> None:
    _send(plane, (("POST", PATHS[each["kind"]], each) for each in manifests))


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
    _send(plane, (("PUT", f"{PATHS['Pod']}/{pod['metadata']['name']}/status", pod) for pod in pods))


def remove(plane: ControlPlane, manifests: Iterable[Manifest]) -> None:
    paths = (f"{PATHS[each['kind']]}/{each['metadata']['name']}" for each in manifests)
    _send(plane, (("DELETE", path, {"gracePeriodSeconds": 0}) for path in paths))


def bind(plane: ControlPlane, placements: Mapping[str, str]) -> None:
    _send(plane, (_binding(pod, node) for pod, node in placements.items()))


def create_and_bind(plane: ControlPlane, pod: Manifest, node: str) -> None:
    _send(plane, iter([("POST", PATHS["Pod"], pod), _binding(pod["metadata"]["name"], node)]), in_flight=1)


def listed(plane: ControlPlane, kind: str) -> Iterator[dict[str, Any]]:
    token = ""
    while True:
        page = json.loads(plane.get(f"{PATHS[kind]}?{urlencode({'limit': 2000, 'continue': token})}"))
        yield from page["items"]
        if not (token := page["metadata"].get("continue")):
            return


def placements(plane: ControlPlane) -> dict[str, str]:
    return {pod["metadata"]["name"]: pod["spec"].get("nodeName", "") for pod in listed(plane, "Pod")}


def _binding(pod: str, node: str) -> Request:
    body = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
    return "POST", f"{PATHS['Pod']}/{pod}/binding", body


def _send(plane: ControlPlane, requests: Iterator[Request], in_flight: int = 64) -> None:
    async def work(session: aiohttp.ClientSession) -> None:
        for method, path, body in requests:
            async with session.request(method, path, data=msgspec.json.encode(body)) as response:
                answer = await response.read()
                if not response.ok:
                    raise Spoilt(f"{method} {path}: {answer.decode()}")

    async def send_all() -> None:
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca))
        headers = {"Authorization": f"Bearer {plane.token}", "Content-Type": "application/json"}
        async with aiohttp.ClientSession(plane.url, connector=connector, headers=headers) as session:
            await asyncio.gather(*(work(session) for _ in range(in_flight)))

    asyncio.run(send_all())
