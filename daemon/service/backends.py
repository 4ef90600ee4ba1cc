"""Finding a backend, and what one may offer beyond the `Backend` protocol."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from ...events.backend import Backend, BackendFactory, BackendOptions, Listing
from ...events.errors import BadInput, suggest
from ...events.lease import Lease
from ...events.policy import Policy
from ...events.time import SECOND
from .settings import Election, Settings

if TYPE_CHECKING:
    from ...adapters.kubernetes import Stats

GROUP = "tephra.backends"


@runtime_checkable
class Electing(Protocol):
    """Offers a lease, which `--leader-elect` needs."""

    def lease(
        self, namespace: str, name: str, identity: str, *, duration: float, renew_deadline: float, retry_period: float
    ) -> Lease: ...


@runtime_checkable
class Relisting(Protocol):
    """Can list every kind again, which a new epoch needs."""

    def relist(self) -> None: ...


@runtime_checkable
class Draining(Protocol):
    """Can wait for its writes to end, and tell whether they have."""

    async def drain(self, seconds: float) -> bool: ...


@runtime_checkable
class Reporting(Protocol):
    """Reports on its watches and writes, for health checks and metrics."""

    def stats(self) -> "Stats": ...


@runtime_checkable
class ReadingCardConfig(Protocol):
    """Can read the vGPU device plugin's ConfigMap, of which it gives no news by itself."""

    async def read_card_config(self, key: str) -> Listing: ...


@runtime_checkable
class Measuring(Protocol):
    """Has the custom metrics API."""

    async def read_node_load(self) -> list[dict[str, float]]: ...


def open_backend(
    settings: Settings, read_policy: Callable[[str, str, int], Policy]
) -> AbstractAsyncContextManager[Backend]:
    installed = entry_points(group=GROUP)
    if settings.backend not in installed.names:
        hint = suggest(settings.backend, installed.names) or f"; there are {', '.join(sorted(installed.names))}"
        raise BadInput(f"no backend {settings.backend!r}{hint}", "--backend")
    factory: BackendFactory = installed[settings.backend].load()
    options = BackendOptions(
        read_policy=read_policy,
        flags=settings.flags,
        files=settings.files,
        kubeconfig=settings.kubeconfig,
        master=settings.master,
        qps=settings.qps,
        burst=settings.burst,
    )
    return factory(options)


def lease_of(backend: Backend, election: Election, identity: str) -> Lease:
    if not isinstance(backend, Electing):
        raise BadInput("this backend has no lease", "--leader-elect")
    return backend.lease(
        election.namespace,
        election.name,
        identity,
        duration=election.duration / SECOND,
        renew_deadline=election.renew_deadline / SECOND,
        retry_period=election.retry_period / SECOND,
    )


async def prepare_new_epoch(backend: Backend) -> None:
    """Let the commands in flight end, since a new epoch knows nothing of them, and then list the cluster again."""
    if not isinstance(backend, Relisting):
        raise BadInput("this backend cannot list the cluster again, as a new epoch needs", "--backend")
    while isinstance(backend, Draining) and not await backend.drain(1):
        if isinstance(backend, Reporting) and not backend.stats().open_commands:
            break
        await backend.poll(backend.now() + SECOND)
    await backend.poll(0)
    backend.relist()
