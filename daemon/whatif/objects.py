"""The steps for objects other than pods and groups: what people did to them, without what scheduling caused."""

from collections.abc import Iterator

from msgspec.structs import replace

from ...events.annotations import CARD_LOCK
from ...events.batch import Queue
from ...events.cluster import Budget, Namespace, Node, Quota
from ...events.devices import ResourceClaim
from ...events.objects import AnyObject
from ...events.storage import PVC, Attachment, StorageClass, Volume
from ...events.time import Millis
from ...events.workload import BEFOREHAND, USUAL, Apply, Behaviour, Delete
from .lives import Life
from .storage import Provisioning


def steps_of(life: Life[AnyObject], start: Millis, provisioning: Provisioning) -> Iterator[Apply | Delete]:
    first = life.first
    volume = first.name if isinstance(first, Volume) else first.volume if isinstance(first, Attachment) else ""
    if volume in provisioning.volumes:
        return
    behaviour, earlier = _behaviour(life, provisioning), None
    for at, version in life.versions:
        spec = _spec_of(version)
        standing = life.opening and earlier is None
        if spec != earlier and (standing or at != life.gone):
            given = version if earlier is None else _revised(first, spec)
            yield Apply(
                at=BEFOREHAND if standing else at - start,
                object=given,
                behaviour=behaviour,
                with_status=isinstance(given, Queue),
            )
        earlier = spec
    # The record has a deletion for each thing in a namespace, and those may have to come later.
    if life.gone is not None and not isinstance(first, Namespace):
        yield Delete(at=life.gone - start, kind=first.kind, key=first.key)


def _behaviour(life: Life[AnyObject], provisioning: Provisioning) -> Behaviour:
    if isinstance(life.first, StorageClass):
        return provisioning.of_class(life.first.name)
    return provisioning.of_claim(life) if isinstance(life.first, PVC) else USUAL  # type: ignore[arg-type]


def _spec_of(version: AnyObject) -> AnyObject:
    """Return the object without what schedulers and controllers write."""
    match version:
        case Node() if CARD_LOCK in version.annotations:
            return replace(version, annotations={k: v for k, v in version.annotations.items() if k != CARD_LOCK})
        case Queue(state="Closed"):
            return replace(version, state="Closing")
        case Quota():
            return replace(version, used={})
        case Budget():
            return replace(version, allowed=0, disrupted=())
        case PVC():
            return replace(
                version, volume="", bind_completed=False, selected_node="", phase="Pending", terminating=False
            )
        case ResourceClaim():
            return replace(version, allocation=None, consumers=(), statuses=(), terminating=False)
        case Volume():
            return replace(version, claim=None, phase="Available", terminating=False)
    return version


def _revised(first: AnyObject, spec: AnyObject) -> AnyObject:
    """A volume that came reserved for a claim stays so."""
    return replace(spec, claim=first.claim) if isinstance(first, Volume) else spec
