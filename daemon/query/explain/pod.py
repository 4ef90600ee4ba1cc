"""Why a pod waits, or what became of it."""

from ....events.history import Life
from ....events.reasons import Reason
from ....events.time import SECOND, Millis, format_instant
from ....events.wording import reverted
from ....projections.history.words import NOT_READY
from ....projections.tasks import State
from ..answers.explanation import Explanation, PodRow
from ..attempts import stopped_at
from ..figures import has_come, lasting, waits_for
from ..inquiry import Inquiry
from ..job_rows import job_rows, row_of_life
from ..past import ALWAYS, Past, during
from ..past_use import use_in_words
from ..queue_rows import QueueRows
from ..scene import Scene
from .evictions import latest_eviction, removal
from .placement import placement_of
from .reverts import latest_revert
from .timeline import fact_steps, pod_steps, write_timeline
from .waiting import Waiting

MOST_PODS = 20
_TROUBLE_FIRST = ("waiting", "failed", "evicted", "terminating", "bound", "running", "succeeded", "deleted")


async def explain_pod(inquiry: Inquiry, pod: Life, answer: Explanation) -> None:
    past, at, subject = inquiry.past, inquiry.at, f"pod/{pod.key}"
    answer.state, group = pod_state(pod, at), past.group_of(pod)
    answer.job = row_of_life(past, group) if group else None
    answer.revert = latest_revert(past, subject, during(pod))
    answer.eviction = removal(past, pod) or latest_eviction(past, subject, range(during(pod).stop))
    if answer.state == "waiting":
        verdict = _waiting_pod(await inquiry.scene_with(pod), pod, answer)
    else:
        verdict = _settled_pod(past, pod, answer)
    if answer.state != "waiting" or inquiry.mark.state.shadow:
        answer.placement = await placement_of(inquiry, pod)
    if answer.state in ("running", "bound") and not pod.placed_by_session:
        unlogged = "while nothing was recorded" if past.outage_in(pod) else "before this log begins"
        answer.notes.append(f"Tephra did not choose its node, or did so {unlogged}.")
    if answer.state in ("running", "bound") and _is_unready(past, pod.node):
        verdict += f" Node {pod.node} is not ready, so the pod may have stopped."
    answer.reason = " ".join([verdict, *causes(answer)])
    left = min(each for each in (pod.bound, pod.gone, at) if each is not None)
    of_job = past.facts(f"job/{pod.job}", during(group) if group else during(pod))
    shared = [f for f in of_job if f.kind in ("waiting", "admitted", "reserved", "kept") and f.at <= left]
    # The reason that stood when the pod came is its first.
    before = [fact for fact in shared if fact.position < pod.position][-1:]
    shared = before + [fact for fact in shared if fact.position >= pod.position]
    steps = [
        *fact_steps(past, shared),
        *fact_steps(past, past.facts(subject, during(pod))),
        *pod_steps(past, [pod], named=False),
    ]
    write_timeline(past, answer, steps, pod)


def _is_unready(past: Past, node: str) -> bool:
    states = past.store.facts(f"node/{node}", ALWAYS, past.at, 1, "changed")
    return bool(states) and states[0].detail.startswith(NOT_READY)


def _waiting_pod(scene: Scene, pod: Life, answer: Explanation) -> str:
    task, waited = scene.cache.tasks[pod.uid], lasting(scene.at - pod.created)
    if not task.job:
        ours = " or ".join(scene.cache.policy.flags.scheduler_names)
        theirs = task.pod.shape.scheduler or "default-scheduler"
        return f"Waiting {waited}, and not for Tephra: its schedulerName is {theirs}, and Tephra serves {ours}."
    if task.state is State.BINDING:
        answer.state = "bound"
        return f"Being bound to {task.node} after waiting {waited}; the API server has not confirmed it yet."
    record = scene.cache.jobs[task.job]
    why = Waiting(scene, record, task).describe(answer, pod.created)
    (answer.job,), answer.queues = job_rows(scene, [record]), QueueRows(scene).lineage(record.queue)
    if answer.queues:
        answer.notes += use_in_words(answer.queues[0], task.pod.namespace)
    return f"Waiting {waited}{waits_for(why)}."


def _settled_pod(past: Past, pod: Life, answer: Explanation) -> str:
    at, state = past.at, answer.state
    stopped = stopped_at(pod)
    if has_come(stopped, at) and (unseen := past.unseen(pod, stopped)):
        how = "Vanished" if pod.gone == stopped else "Told to stop" if pod.leaving == stopped else pod.outcome
        return f"{how} {unseen}. It was last seen {f'on {pod.node}' if pod.node else 'waiting for a node'}."
    if pod.bound is None or pod.bound > at:
        left = min(each for each in (pod.ended, pod.leaving, at) if each is not None)
        last = last_reason(past, f"job/{pod.job}" if pod.job else f"pod/{pod.key}", during(pod).stop)
        waited = lasting(left - pod.created)
        return f"{state.title()} at {format_instant(left)} with no node, after waiting {waited}.{last}"
    waited = f"after waiting {lasting(pod.bound - pod.created)}"
    if state in ("running", "bound"):
        how = "Running on" if state == "running" else "Bound, but not started by its kubelet, on"
        return f"{how} {pod.node} for {lasting(at - pod.bound)}, {waited}."
    end = min(each for each in (pod.evicted, pod.leaving, pod.ended, at) if each is not None)
    ran = f"{lasting(end - pod.bound)} on {pod.node}"
    if (eviction := answer.eviction) and state == "evicted":
        beneficiary = f" for {eviction.for_job} of queue {eviction.for_queue}" if eviction.for_job else ""
        return f"Evicted by Tephra's {eviction.action}{beneficiary} at {format_instant(end)}, after {ran}."
    foreign = state == "failed" or (eviction and not eviction.by_tephra)
    return f"{state.title()} at {format_instant(end)}, after {ran}{'; Tephra did not evict it' if foreign else ''}."


def pod_state(pod: Life, at: Millis) -> str:
    if has_come(pod.evicted, at):
        return "evicted"
    if has_come(pod.ended, at) and pod.outcome:
        return pod.outcome.lower()
    if has_come(pod.gone, at):
        return "deleted"
    if has_come(pod.leaving, at):
        return "terminating"
    return "running" if has_come(pod.started, at) else "bound" if has_come(pod.bound, at) else "waiting"


def pod_rows(past: Past, answer: Explanation, pods: list[Life]) -> None:
    """List these pods in the answer, those in trouble first."""
    at = past.at
    rows = [
        PodRow(subject=f"pod/{p.key}", uid=p.uid, state=pod_state(p, at), node=p.node * has_come(p.bound, at))
        for p in pods
    ]
    rows.sort(key=lambda row: _TROUBLE_FIRST.index(row.state))
    answer.pods = rows[: past.most(MOST_PODS)]
    answer.more_pods = len(rows) - len(answer.pods)


def causes(answer: Explanation) -> list[str]:
    """Return the sentences on an earlier eviction, revert or placement that belong in the verdict."""
    found = []
    eviction, revert = answer.eviction, answer.revert
    if eviction and eviction.by_tephra and answer.state != "evicted":
        who = "A pod of it was" if eviction.pods == 1 else f"{eviction.pods:,} of its pods were"
        who = "An earlier pod of this name was" if answer.subject.startswith("pod/") else who
        beneficiary = f" for {eviction.for_job}" if eviction.for_job else ""
        found.append(f"{who} evicted by {eviction.action}{beneficiary}.")
    elif eviction and not eviction.by_tephra and eviction.subject != answer.subject:
        found.append(f"It lost {eviction.subject} at {eviction.at:%Y-%m-%dT%H:%M:%SZ}: {eviction.cause}.")
    if revert:
        limit = lasting(round(revert.limit * SECOND))
        why = f"at the {limit} limit" if revert.cause == "timeout" else f"({revert.cause.replace('-', ' ')})"
        taken = f", and {revert.taken_by[0]} took its place" if revert.taken_by else ""
        found.append(f"Its {reverted(revert.cause)} on {revert.node} was reverted {why}{taken}.")
    if answer.placement and answer.placement.runner_up and answer.state in ("running", "bound"):
        found.append(f"{answer.placement.text[0].upper()}{answer.placement.text[1:]}.")
    return found


def last_reason(past: Past, subject: str, before: int) -> str:
    found = past.latest(subject, range(before), "waiting", Reason)
    return f" Before that it waited{waits_for(past.describe(found[1]))}." if found else ""
