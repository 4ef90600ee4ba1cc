"""What a session asks of the cluster. Each command names a UID: a repeat is harmless, a namesake safe."""

from typing import ClassVar, Literal, TypeAlias

from .base import Value
from .devices import Allocation, Consumer
from .storage import ClaimRef
from .time import Millis

Admission: TypeAlias = Literal["vote", "unchecked", "past-stuck", "by-eviction", "reservation", "recovery", "move"]
RevertCause: TypeAlias = Literal[
    "timeout",
    "provisioner-gave-up",
    "node-gone",
    "node-full",
    "claim-lost",
    "refused",
    "gang",
    "devices-lost",
    "devices-failed",
    "devices-timeout",
]

STALE_GANG = "stale-gang-after"
"""Stands for the action in the evictions that this setting causes."""


class _Command(Value, frozen=True, kw_only=True, tag_field="type"):
    type: ClassVar[str]

    uid: str


class Admit(_Command, frozen=True, kw_only=True, tag="admit"):
    """Move a PodGroup to Inqueue."""

    type: ClassVar[str] = "admit"

    job: str
    how: Admission = "vote"


class Bind(_Command, frozen=True, kw_only=True, tag="bind"):
    """Bind a pod. The annotations go on the Binding, so they land together with the node."""

    type: ClassVar[str] = "bind"

    pod: str
    node: str
    annotations: dict[str, str] = {}
    lock_node: bool = False
    """First take the vGPU device plugin's lock on the node; refused while another is under 5 minutes old."""


class Ungate(_Command, frozen=True, kw_only=True, tag="ungate"):
    """Remove Volcano's queue gate from a pod, which a later session may then place."""

    type: ClassVar[str] = "ungate"
    node: ClassVar[str] = ""

    pod: str


class VolumeChoice(Value, frozen=True):
    """How an unbound claim gets its volume: this existing one, or with none named, by provisioning."""

    claim: ClaimRef
    volume: str = ""
    volume_uid: str = ""


class BindVolumes(_Command, frozen=True, kw_only=True, tag="bind-volumes"):
    """Hold a node for a pod, and ask for its volumes: write each volume's claimRef or claim's selected-node.

    A member of a gang that only waits for the others has no volumes, and nothing is written for it.
    """

    type: ClassVar[str] = "bind-volumes"

    pod: str
    node: str
    unit: str
    """Shared by the pods that bind or revert together."""
    unit_size: int = 0
    volumes: tuple[VolumeChoice, ...] = ()
    annotations: dict[str, str] = {}
    lock_node: bool = False


class RevertVolumes(_Command, frozen=True, kw_only=True, tag="revert-volumes"):
    """Give up a held node. Only for `node-gone` is anything written: selected-node is cleared, if still this node."""

    type: ClassVar[str] = "revert-volumes"

    pod: str
    node: str
    cause: RevertCause
    claims: tuple[ClaimRef, ...] = ()
    """Those still unbound."""
    waited: Millis = 0
    limit: Millis = 0
    retry_at: Millis = 0


class Evict(_Command, frozen=True, kw_only=True, tag="evict"):
    """Delete a pod, as Volcano does, after setting its Ready and DisruptionTarget conditions."""

    type: ClassVar[str] = "evict"

    pod: str
    node: str
    action: str
    rule: str
    """The plugins that offered this victim, and how it was taken, such as `capacity, whole gang`."""
    for_job: str = ""
    for_queue: str = ""
    to_node: str = ""
    """For a pod that is moved: the node that is held for its successor."""


class _ClaimCommand(_Command, frozen=True, kw_only=True):
    """Its UID is the ResourceClaim's. A claim has at most one command in flight."""

    namespace: str
    claim: str = ""
    """Empty for the claim that serves a pod's extended resources, while that has no UID of its own to go by."""
    consumers: tuple[Consumer, ...]
    allocation: Allocation
    node: str = ""
    """That of the first consumer."""

    @property
    def pod(self) -> str:
        """The key of the first consumer."""
        return f"{self.namespace}/{self.consumers[0].name}"

    @property
    def key(self) -> str:
        """The claim's key. The name of one that Tephra creates follows from its pod."""
        first = self.consumers[0]
        return f"{self.namespace}/{self.claim or f'{first.name[:200]}-extended-resources-{first.uid[-5:]}'}"


class ReserveClaim(_ClaimCommand, frozen=True, kw_only=True, tag="reserve-claim"):
    """Reserve a ResourceClaim for pods that hold their nodes. It is refused if the claim has other devices."""

    type: ClassVar[str] = "reserve-claim"

    allocates: bool = False
    """Write the allocation too. Otherwise the claim must still have it."""
    extended: dict[str, str] = {}
    """The class that serves each of the pod's extended resources, for which the claim is first created.

    The allocation's requests are then named after their classes.
    """


class ReleaseClaim(_ClaimCommand, frozen=True, kw_only=True, tag="release-claim"):
    """Take pods that were not bound off a ResourceClaim. With the last goes the allocation, or a claim of Tephra's."""

    type: ClassVar[str] = "release-claim"


ClaimCommand: TypeAlias = ReserveClaim | ReleaseClaim
Command: TypeAlias = Admit | Ungate | Bind | BindVolumes | RevertVolumes | Evict | ReserveClaim | ReleaseClaim
