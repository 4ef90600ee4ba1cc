"""Resource claims: the claim controller, the API server's rules for their status, and drivers that attach devices."""

from collections import Counter

from msgspec.structs import replace

from ...events.base import Owner
from ...events.commands import ReleaseClaim, ReserveClaim
from ...events.devices import (
    MOST_CONSUMERS,
    ClaimSpec,
    Consumer,
    DeviceRequest,
    DeviceStatus,
    PodResourceClaim,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from ...events.pods import Pod
from ...events.time import SECOND
from ...events.workload import USUAL, Behaviour
from .agenda import Agenda
from .pods import Pods
from .store import Store


class Devices:
    """Keeps resource claims true to their pods, and carries out the scheduler's commands on them."""

    def __init__(self, store: Store, agenda: Agenda, pods: Pods) -> None:
        self._store = store
        self._agenda = agenda
        self._pods = pods
        self._claims = store.table(ResourceClaim)
        self._drivers: dict[tuple[str, str], Behaviour] = {}
        """By driver and pool."""
        self._stale_pods: dict[str, None] = {}
        self._stale_claims: dict[str, None] = {}
        self._awaiting: dict[str, dict[str, None]] = {}
        """The pods that wait for each template."""
        store.watch(Pod, self._pod_changed)
        store.watch(ResourceClaim, self._claim_changed)
        store.watch(ResourceClaimTemplate, self._template_changed)

    def apply_slice(self, new: ResourceSlice, behaviour: Behaviour) -> None:
        self._drivers[new.driver, new.pool] = behaviour
        self._store.apply(new)

    def apply_claim(self, new: ResourceClaim) -> None:
        self._store.apply(new, () if new.allocation else ("allocation", "consumers", "statuses"))

    def delete_claim(self, key: str) -> None:
        """The finalizer keeps a claim for as long as it has consumers."""
        if claim := self._claims.get(key):
            self._store.put(replace(claim, terminating=True))

    def reserve(self, command: ReserveClaim) -> str:
        """Reserve the claim for the command's consumers. Return the cause of a refusal, or "" on success."""
        claim = self._extended_claim(command) if command.extended else self._claims.get(command.key)
        if claim is None or not (command.extended or claim.uid == command.uid):
            return "the pod is gone" if command.extended else "the claim is gone"
        if not (claim.allocation.has_devices_of(command.allocation) if claim.allocation else command.allocates):
            return "the claim's allocation has changed"
        added = tuple(each for each in command.consumers if not claim.reserved_for(each.uid))
        if added and claim.terminating:
            return "the claim is being deleted"
        if len(claim.consumers) + len(added) > MOST_CONSUMERS:
            return f"a claim may have at most {MOST_CONSUMERS} consumers"
        allocation = claim.allocation or replace(command.allocation, at=self._agenda.now)
        self._store.put(written := replace(claim, allocation=allocation, consumers=claim.consumers + added))
        if claim.allocation is None:
            self._attach(written, command.node)
        return ""

    def release(self, command: ReleaseClaim) -> None:
        claim = self._claims.get(command.key)
        gone = {consumer.uid for consumer in command.consumers}
        if claim and claim.extended:
            self._store.remove(claim.kind, claim.key)
            self._name_extended_claim(command, "")
        elif claim and claim.uid == command.uid:
            self._store.put(_with_consumers(claim, tuple(each for each in claim.consumers if each.uid not in gone)))

    def _extended_claim(self, command: ReserveClaim) -> ResourceClaim | None:
        (consumer,), key = command.consumers, command.key
        namespace, _, name = key.partition("/")
        if not self._name_extended_claim(command, name):
            return None
        counts = Counter(each.request for each in command.allocation.devices)
        requests = tuple((DeviceRequest(name=each, device_class=each, count=n),) for each, n in counts.items())
        owner = Owner("Pod", consumer.name, consumer.uid)
        new = ResourceClaim(
            name=name, namespace=namespace, uid="", spec=ClaimSpec(requests), owner=owner, extended=True
        )
        return self._claims.get(key) or self._store.stamped(new)

    def _name_extended_claim(self, command: ReserveClaim | ReleaseClaim, name: str) -> bool:
        if run := self._pods.find(command.pod, command.consumers[0].uid):
            self._pods.update(run, replace(run.pod, extended_claim=name))
        return run is not None

    def _attach(self, claim: ResourceClaim, node: str) -> None:
        """A driver meets a device's binding conditions as a provisioner makes a volume."""
        for device in claim.allocation.devices if claim.allocation else ():
            driver = self._drivers.get((device.driver, device.pool), USUAL)
            if device.conditions and driver.provision_time != "never":
                met = device.failure_conditions if node in (driver.fails_on or ()) else device.conditions
                status = DeviceStatus(driver=device.driver, pool=device.pool, device=device.device, conditions=met)
                delay = SECOND if driver.provision_time is None else driver.provision_time
                # The scheduler may give up and try again for ever, so this alone must not keep a scenario going.
                self._agenda.after(delay, self._report, (claim, status), promising=False)

    def _report(self, attached: tuple[ResourceClaim, DeviceStatus]) -> None:
        earlier, status = attached
        claim = self._claims.get(earlier.key)
        if claim and (claim.uid, claim.allocation) == (earlier.uid, earlier.allocation):
            self._store.put(replace(claim, statuses=(*claim.statuses, status)))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod and (pod.resource_claims or pod.extended_claim):
            self._stale_pods[pod.key] = None
            names = filter(None, (pod.extended_claim, *(entry.claim for entry in pod.resource_claims)))
            self._stale_claims.update(dict.fromkeys(f"{pod.namespace}/{name}" for name in names))
            self._agenda.soon(self._reconcile)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if new:
            self._stale_claims[new.key] = None
        elif old and old.owner:
            self._stale_pods[f"{old.namespace}/{old.owner.name}"] = None
        self._agenda.soon(self._reconcile)

    def _template_changed(self, old: ResourceClaimTemplate | None, new: ResourceClaimTemplate | None) -> None:
        if new:
            self._stale_pods.update(self._awaiting.pop(new.key, {}))
            self._agenda.soon(self._reconcile)

    def _reconcile(self) -> None:
        pods, self._stale_pods = self._stale_pods, {}
        for run in filter(None, map(self._pods.runs.get, pods)):
            if not (run.pod.finished or run.pod.terminating):
                entries = tuple(self._with_claim(run.pod, entry) for entry in run.pod.resource_claims)
                if entries != run.pod.resource_claims:
                    self._pods.update(run, replace(run.pod, resource_claims=entries))
                self._reserve_for_bound(run.pod)
        claims, self._stale_claims = self._stale_claims, {}
        for claim in filter(None, map(self._claims.get, claims)):
            self._collect(claim)

    def _with_claim(self, pod: Pod, entry: PodResourceClaim) -> PodResourceClaim:
        named = self._claims.get(f"{pod.namespace}/{entry.claim}")
        if not entry.template or (named and named.is_owned_by(pod.name, pod.uid)):
            return entry
        key = f"{pod.namespace}/{entry.template}"
        if (template := self._store.table(ResourceClaimTemplate).get(key)) is None:
            self._awaiting.setdefault(key, {})[pod.key] = None
            return entry
        name, owner = f"{pod.name}-{entry.name}-{pod.uid[-5:]}", Owner("Pod", pod.name, pod.uid)
        self.apply_claim(ResourceClaim(name=name, namespace=pod.namespace, uid="", spec=template.spec, owner=owner))
        return replace(entry, claim=name)

    def _reserve_for_bound(self, pod: Pod) -> None:
        """A pod that came with its node has passed no scheduler."""
        for entry in pod.resource_claims if pod.node else ():
            claim = self._claims.get(f"{pod.namespace}/{entry.claim}")
            if claim and claim.allocation and not any(each.name == pod.name for each in claim.consumers):
                self._store.put(replace(claim, consumers=(*claim.consumers, Consumer(pod.name, pod.uid))))

    def _collect(self, claim: ResourceClaim) -> None:
        consumers = []
        for each in claim.consumers:
            if each.resource != "pods":
                consumers.append(each)
            elif pod := self._live_pod(claim.namespace, each.name, each.uid):
                consumers.append(replace(each, uid=pod.uid))
        owner = claim.owner
        orphaned = owner and owner.kind == "Pod" and not self._live_pod(claim.namespace, owner.name, owner.uid)
        if not consumers and (orphaned or claim.terminating):
            self._store.remove(claim.kind, claim.key)
        else:
            self._store.put(_with_consumers(claim, tuple(consumers)))

    def _live_pod(self, namespace: str, name: str, uid: str) -> Pod | None:
        """A scenario that is written by hand may leave the UID out."""
        run = self._pods.runs.get(f"{namespace}/{name}")
        return run.pod if run and uid in ("", run.pod.uid) and not run.pod.finished else None


def _with_consumers(claim: ResourceClaim, consumers: tuple[Consumer, ...]) -> ResourceClaim:
    """The allocation goes with the last consumer."""
    if claim.consumers and not consumers:
        return replace(claim, allocation=None, consumers=(), statuses=())
    return replace(claim, consumers=consumers)
