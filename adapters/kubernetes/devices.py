"""Writing resource claims, as kube-scheduler does. Each function may be run again after any of its steps."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from ...events.commands import ReleaseClaim, ReserveClaim
from ...events.devices import AllocatedDevice, Allocation, ResourceClaim
from ...events.quantity import UNIT, parse_amount
from ..manifests import API_KINDS
from ..manifests.devices import EXTENDED_CLAIM
from ..manifests.writing.devices import write_allocation
from . import clock, protobuf
from .api import Api, Json, Refused, collection_path, object_path
from .mirror import ClassConfigs, UnallocatedClaims

FINALIZER = "resource.kubernetes.io/delete-protection"


class Claims:
    """Carries out the commands that reserve and release resource claims. Methods raise `Retry` or `Refused`."""

    def __init__(self, api: Api, unallocated: UnallocatedClaims, configs: ClassConfigs) -> None:
        self._api = api
        self._unallocated = unallocated
        self._configs = configs

    async def reserve(self, command: ReserveClaim) -> None:
        if command.extended:
            await self._reserve_extended(command)
            return
        claim = self._unallocated.take(command.uid) if command.allocates else None
        claim = claim or await self._read(command.key, command.uid)
        if claim is None:
            raise Refused("the claim is gone", for_good=True)
        await self._write(claim, command, command.allocation)

    async def release(self, command: ReleaseClaim) -> None:
        if (claim := await self._read(command.key, command.uid if command.claim else "")) is None:
            return
        status, gone = claim.setdefault("status", {}), {consumer.uid for consumer in command.consumers}
        consumers = status.get("reservedFor") or []
        staying = [each for each in consumers if each["uid"] not in gone]
        if staying != consumers:
            claim["status"] = status | {"reservedFor": staying} if staying else {}
            claim = await self._put(claim, "/status")
        if EXTENDED_CLAIM in claim["metadata"].get("annotations", {}):
            await self._delete_extended(claim, command)

    async def _write(self, claim: Json, command: ReserveClaim, allocation: Allocation) -> None:
        status = claim.get("status") or {}
        allocated, consumers = status.get("allocation"), status.get("reservedFor") or []
        if not (_has_devices(allocated, allocation) if allocated else command.allocates):
            raise Refused("the claim's allocation has changed", for_good=bool(allocated))
        present = {each["uid"] for each in consumers}
        added = [each for each in command.consumers if each.uid not in present]
        if not added:
            return
        if claim["metadata"].get("deletionTimestamp"):
            raise Refused("the claim is being deleted", for_good=True)
        # Without the finalizer the claim controller never clears the allocation, and /status would drop it.
        if not allocated and FINALIZER not in claim["metadata"].get("finalizers", ()):
            await self._write(await self._protect(claim), command, allocation)
            return
        allocated = allocated or await self._allocation(claim, allocation)
        consumers += [{"resource": each.resource, "name": each.name, "uid": each.uid} for each in added]
        claim["status"] = status | {"allocation": allocated, "reservedFor": consumers}
        await self._put(claim, "/status")

    async def _protect(self, claim: Json) -> Json:
        """Returns the claim's latest version, which has the finalizer."""
        metadata = claim["metadata"]
        if not (claim["spec"].get("devices") or {}).get("config"):
            metadata.setdefault("finalizers", []).append(FINALIZER)
            stored = await self._put(claim)
        else:
            try:
                edited = protobuf.with_finalizer((await self._api.get_protobuf(_path(claim))).accepted(), FINALIZER)
            except ValueError as error:
                raise Refused(f"the claim has configuration, and {error}") from None
            stored = (await self._api.write("PUT", _path(claim), edited)).json()
        if stored["metadata"]["uid"] != metadata["uid"] or FINALIZER not in stored["metadata"].get("finalizers", ()):
            raise Refused("the claim did not keep its finalizer")
        return stored

    async def _allocation(self, claim: Json, allocation: Allocation) -> Json:
        """Return the allocation with what the log lacks: tolerations, and the class's and claim's configuration."""
        whole: Json = msgspec.json.decode(msgspec.json.encode(write_allocation(allocation, claim["metadata"]["uid"])))
        whole["allocationTimestamp"] = clock.timestamp()
        wanted, devices = claim["spec"].get("devices") or {}, whole.setdefault("devices", {})
        requests = dict(_requests(wanted))
        by_class: dict[str, dict[str, None]] = {}
        for result in devices.get("results", ()):
            request = requests[result["request"]]
            by_class.setdefault(request["deviceClassName"], {})[result["request"]] = None
            result["tolerations"] = request.get("tolerations")
        devices["config"] = [
            entry | {"source": "FromClass", "requests": list(names)}
            for device_class, names in by_class.items()
            for entry in await self._configs.of(self._api, device_class)
        ]
        chosen = {part for names in by_class.values() for name in names for part in (name, name.partition("/")[0])}
        for entry in wanted.get("config") or ():
            if not entry.get("requests") or chosen.intersection(entry["requests"]):
                devices["config"].append(entry | {"source": "FromClaim"})
        return whole

    async def _reserve_extended(self, command: ReserveClaim) -> None:
        (consumer,) = command.consumers
        if (pod := await self._api.read("pod", command.pod, consumer.uid)) is None:
            raise Refused("the pod is gone")
        split = _Split(pod, command)
        namespace, _, name = command.key.partition("/")
        claim = await self._read(command.key)
        if claim is None:
            owner = {"apiVersion": "v1", "kind": "Pod", "name": consumer.name, "uid": consumer.uid, "controller": True}
            metadata = {"name": name, "ownerReferences": [owner], "annotations": {EXTENDED_CLAIM: "true"}}
            new = {
                "apiVersion": API_KINDS[ResourceClaim.kind].api_version,
                "kind": API_KINDS[ResourceClaim.kind].api_kind,
                "metadata": metadata | {"finalizers": [FINALIZER]},
                "spec": {"devices": {"requests": split.requests}},
            }
            claim = (await self._api.write("POST", collection_path(ResourceClaim.kind, namespace), new)).json()
        await self._write(claim, command, Allocation(tuple(split.devices), command.allocation.nodes))
        await self._show_in_pod(command.pod, pod, {"resourceClaimName": name, "requestMappings": split.mappings})

    async def _delete_extended(self, claim: Json, command: ReleaseClaim) -> None:
        """The pod may next get a node that offers the resource itself, so its status must not name the claim."""
        if pod := await self._api.read("pod", command.pod, command.consumers[0].uid):
            await self._show_in_pod(command.pod, pod, None)
        metadata = claim["metadata"]
        if FINALIZER in metadata.get("finalizers", ()):
            metadata["finalizers"].remove(FINALIZER)
            await self._put(claim)
        reply = await self._api.write("DELETE", _path(claim), {"preconditions": {"uid": metadata["uid"]}})
        if reply.status != 404:
            reply.accepted()

    async def _show_in_pod(self, key: str, pod: Json, status: Json | None) -> None:
        if pod.setdefault("status", {}).get("extendedResourceClaimStatus") != status:
            pod["status"]["extendedResourceClaimStatus"] = status
            (await self._api.write("PUT", f"{object_path('pod', key)}/status", pod)).accepted()

    async def _read(self, key: str, uid: str = "") -> Json | None:
        reply = await self._api.get(object_path(ResourceClaim.kind, key))
        claim = None if reply.status == 404 else reply.json()
        return claim if claim and uid in ("", claim["metadata"]["uid"]) else None

    async def _put(self, claim: Json, subresource: str = "") -> Json:
        claim["metadata"].pop("managedFields", None)
        return (await self._api.write("PUT", _path(claim) + subresource, claim)).json()


def _path(claim: Json) -> str:
    return object_path(ResourceClaim.kind, f"{claim['metadata']['namespace']}/{claim['metadata']['name']}")


def _has_devices(allocated: Json, allocation: Allocation) -> bool:
    results = (allocated.get("devices") or {}).get("results") or ()
    found = sorted((each["driver"], each["pool"], each["device"]) for each in results)
    return found == sorted(each.id for each in allocation.devices)


def _requests(wanted: Json) -> Iterator[tuple[str, Json]]:
    for request in wanted.get("requests") or ():
        yield request["name"], request.get("exactly") or {}
        yield from ((f"{request['name']}/{each['name']}", each) for each in request.get("firstAvailable") or ())


class _Split:
    """Divides the devices that serve a pod's extended resources among its containers, with a request for each part.

    An init container that ends uses the devices of the containers that start after it.
    """

    def __init__(self, pod: Json, command: ReserveClaim) -> None:
        self.requests: list[Json] = []
        self.mappings: list[Json] = []
        self.devices: list[AllocatedDevice] = []
        self._spare = list(command.allocation.devices)
        for resource, device_class in command.extended.items():
            self._serve(pod["spec"], resource, device_class)

    def _serve(self, spec: Json, resource: str, device_class: str) -> None:
        later: list[tuple[str, int]] = []
        starting = spec.get("initContainers") or []
        for container in (*spec["containers"], *reversed(starting)):
            written = ((container.get("resources") or {}).get("requests") or {}).get(resource, 0)
            missing = parse_amount(resource, written) // UNIT
            ends = container in starting and container.get("restartPolicy") != "Always"
            names = []
            for name, count in later if ends else ():
                if missing > 0:
                    names.append(name)
                    missing -= count
            if missing > 0:
                names.append(self._request(device_class, missing))
                later.append((names[-1], missing))
            mapping = {"containerName": container["name"], "resourceName": resource}
            self.mappings += (mapping | {"requestName": name} for name in names)

    def _request(self, device_class: str, count: int) -> str:
        name = f"request-{len(self.requests)}"
        taken = [each for each in self._spare if each.request == device_class][:count]
        if len(taken) < count:
            raise Refused("the pod's containers ask for more devices than the pod does")
        for each in taken:
            self._spare.remove(each)
            self.devices.append(replace(each, request=name))
        self.requests.append({"name": name, "exactly": {"deviceClassName": device_class, "count": count}})
        return name
