"""Writing to Queues: what each has allocated, and the two that must exist."""

from ...events.batch import ROOT_QUEUE
from ...events.quantity import parse_amount, to_quantity
from ...events.resources import CPU, MEMORY, Resources
from ...events.status import QueueStatus
from ..manifests import API_KINDS
from .api import Api, Json, collection_path, object_path, section
from .mirror import ObjectMirror


async def create_queue(api: Api, name: str) -> None:
    queue = {
        "apiVersion": API_KINDS["queue"].api_version,
        "kind": API_KINDS["queue"].api_kind,
        "metadata": {"name": name},
        "spec": {"weight": 1, "reclaimable": name != ROOT_QUEUE},
    }
    reply = await api.write("POST", collection_path("queue"), queue)
    if reply.status != 409:
        reply.accepted()


def _shows_allocated(queue: Json, status: QueueStatus) -> bool:
    """Return whether the queue shows these amounts. An unused queue shows zeros, which differs from showing nothing."""
    shown = section(section(queue, "status"), "allocated")
    return bool(shown) and _amounts(shown) == {name: n for name, n in status.allocated.items() if n}


async def show_allocated(api: Api, mirror: ObjectMirror, status: QueueStatus) -> None:
    queue = mirror.latest(status.uid)
    if queue is None or _shows_allocated(queue, status):
        return
    amounts = {name: to_quantity(name, n) for name, n in {CPU: 0, MEMORY: 0, **status.allocated}.items()}
    queue["status"] = section(queue, "status") | {"allocated": amounts}
    await mirror.put(api, f"{object_path('queue', status.key)}/status", queue)


def _amounts(quantities: Json) -> Resources | None:
    try:
        return {name: n for name, written in quantities.items() if (n := parse_amount(name, written))}
    except ValueError:
        return None
