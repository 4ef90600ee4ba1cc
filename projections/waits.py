"""Why a pod or job waits right now: what sessions have recorded, and what commands in flight imply."""

from msgspec.structs import replace

from ..events.annotations import QUEUE_GATE
from ..events.commands import RevertCause
from ..events.job_state import JobState
from ..events.memory import Backoff
from ..events.reasons import Cause, Reason
from ..events.storage import PVC
from ..events.time import Millis
from ..events.wording import REVERT_CAUSES, reverted
from .cache import Cache
from .gates import opts_in
from .jobs import JobRecord
from .pod_limits import excesses
from .tasks import State, Task


def has_its_volumes(cache: Cache, backoff: Backoff | None) -> bool:
    """Whether the claims for which a bind was reverted have all been bound since."""
    if backoff is None or not backoff.claims:
        return False
    claims = cache.of(PVC)
    return all((claim := claims.get(ref.key)) and claim.bound for ref in backoff.claims)


def backing_off(cache: Cache, backoff: Backoff | None, now: Millis) -> Reason | None:
    if backoff is None or now >= backoff.retry_at or has_its_volumes(cache, backoff):
        return None
    claims = cache.of(PVC)
    if any(ref.key in claims and claims[ref.key].uid != ref.uid for ref in backoff.claims):
        return None
    cause: RevertCause | None = next((cause for cause in REVERT_CAUSES if cause == backoff.detail), None)
    detail = f"its {reverted(cause)} was reverted, as {REVERT_CAUSES[cause]}" if cause else backoff.detail
    return Reason(Cause.BACKING_OFF, detail=detail, until=backoff.retry_at)


def hindrance(cache: Cache, task: Task, now: Millis) -> Reason | None:
    """What keeps a pending pod from being tried at all."""
    pod = task.pod
    if other := next((gate for gate in pod.gates if gate != QUEUE_GATE), None):
        return Reason(Cause.GATED, subject=other)
    if pod.gates:
        until = "until its queue has room" if opts_in(pod) else "for good, as it lacks the annotation of that name"
        return backing_off(cache, task.backoff, now) or Reason(Cause.GATED, subject=QUEUE_GATE, detail=until)
    if unsupported := pod.shape.unsupported + excesses(pod.shape):
        return Reason(Cause.UNSUPPORTED, detail=" and ".join(unsupported))
    return backing_off(cache, task.backoff, now) if task.backoff else None


def task_reason(cache: Cache, task: Task) -> Reason | None:
    if task.state is State.HELD:
        claims = ", ".join(choice.claim.key for choice in task.volumes)
        own = "its devices are ready" if cache.devices.claims.keys_of(task.pod) else ""
        until = f"the volume of claim {claims} is ready" if claims else own or "its gang's volumes are ready"
        return Reason(Cause.VOLUMES, subject=task.node, detail=until)
    if task.state is not State.PENDING or not task.job:
        return None
    return hindrance(cache, task, cache.now) or shown_reason(cache.jobs[task.job].state)


def job_reason(cache: Cache, job: JobRecord) -> Reason | None:
    if job.counts[State.HELD]:
        held = (task for task in job.tasks.values() if task.state is State.HELD)
        return task_reason(cache, min(held, key=lambda task: (not task.volumes, task.pod.name)))
    return shown_reason(job.state)


def shown_reason(job_state: JobState, reason: Reason | None = None) -> Reason | None:
    """The recorded reason, or a fresher one, with the end of the protection that the job waits for."""
    reason = reason or job_state.reason
    return (
        replace(reason, protected_until=job_state.protected_until) if reason and job_state.protected_until else reason
    )
