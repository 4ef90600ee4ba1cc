"""The bundled scenarios. Each has Expect documents, so a demo cannot tell of what did not happen."""

from dataclasses import dataclass
from importlib.resources import files

from ...events.time import MINUTE, SECOND, Millis


@dataclass(frozen=True, kw_only=True)
class Demo:
    name: str
    summary: str
    setting: str
    why: str
    subject: str
    """The object that is worth asking about, as `tephra explain` names it."""
    at: Millis
    """When to ask about it, from the start."""

    @property
    def file(self) -> str:
        return f"{self.name}.yaml"

    @property
    def scenario(self) -> str:
        return files(__name__).joinpath(self.file).read_text(encoding="utf-8")


_DEMOS = (
    Demo(
        name="gang",
        summary="A gang binds whole or not at all",
        setting="A training job needs three pods of 8 GPUs, all at once. The cluster has two nodes of 8 GPUs.",
        why="Two of the pods would have fitted, and would have held 16 GPUs while doing nothing. So none was "
        "bound until all three could be, and meanwhile the job said what it lacked.",
        subject="job/default/train",
        at=MINUTE,
    ),
    Demo(
        name="reverted-volume-bind",
        summary="A volume comes 3 seconds too late, and a pod waits 25 minutes",
        setting="A pod needs a volume that takes 33s to make, and volumebinding.bindTimeoutSeconds is 30. "
        "Two urgent jobs want the same node.",
        why="The pod kept its node only up to the time limit. The revert freed the node, an urgent job took it, "
        "and the volume came just afterwards. With its claim bound, the pod then went ahead of the other urgent "
        "job. Under the default limit of 600s it would have started when its volume was ready.",
        subject="pod/default/executor-main-0",
        at=2 * MINUTE,
    ),
    Demo(
        name="reclaim-then-enqueue",
        summary="The GPUs that a reclaim leaves over do not sit idle",
        setting="The queue offline has borrowed all 16 GPUs for two big jobs, and two 2-GPU jobs wait behind "
        "them. Then the queue online, which deserves the GPUs, asks for one.",
        why="Getting 1 GPU back took evicting a job of 8. That job could not run again on the 7 that were left, "
        "so it was not allowed to keep the small jobs from them. It returned when they had ended.",
        subject="queue/offline",
        at=2 * MINUTE,
    ),
    Demo(
        name="balance-attached-volumes",
        summary="Attached volumes count when nodes are balanced",
        setting="Nodes a and b are equally loaded in cpu and memory, and each can attach four volumes. The pods "
        "on a use three, and those on b share one. A database arrives with one more.",
        why="On cpu and memory the nodes tie, and the first by name would win. With balancedresource.volumes, "
        "attach slots count too: the database would take a's last one, and only the second of b's.",
        subject="pod/default/database",
        at=10 * SECOND,
    ),
    Demo(
        name="queue-share",
        summary="A queue that uses 3 of its 4 cores has a share of 0.75",
        setting="A queue is limited to 4 cores, and runs one job of 3.",
        why="Share is use against what the queue is entitled to. Measured against the queue's own request, it "
        "would be 1 whenever nothing is pending, and a queue with room to spare would rank as full.",
        subject="queue/queue-a",
        at=10 * SECOND,
    ),
    Demo(
        name="backfill-small-job",
        summary="A small job runs in the gap that a large one cannot use",
        setting="System pods hold 950m of an 8-core node. Two 4-core jobs arrive, and then a 1-core job.",
        why="The second job was admitted but fitted nowhere. Its admission did not keep out a job that could "
        "run, and it still started as soon as the first one ended.",
        subject="job/default/second",
        at=MINUTE,
    ),
)

DEMOS = {demo.name: demo for demo in _DEMOS}
DEFAULT_DEMO = _DEMOS[0].name
