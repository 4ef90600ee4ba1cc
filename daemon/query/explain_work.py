"""`explain` for pods and jobs."""

from collections import Counter

from ...events.history import Life
from ...events.reasons import Reason
from ...events.time import SECOND, Millis, format_instant
from ...projections.tasks import State
from .answers import Explanation, PodRow
from .figures import counted, format_numbers, has_come, lasting, some_of, waits_for
from .inquiry import Inquiry
from .job_rows import job_rows, row_of_life
from .past import ALWAYS, Past, during, life_steps, pod_steps
from .queue_rows import QueueRows
from .scene import Scene
from .waiting import Waiting

MOST_PODS = 20
_TROUBLE_FIRST = ("waiting", "failed", "evicted", "terminating", "bound", "running", "succeeded", "deleted")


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


def pod_rows(answer: Explanation, pods: list[Life], at: Millis) -> None:
    rows = [
        PodRow(subject=f"pod/{p.key}", uid=p.uid, state=pod_state(p, at), node=p.node * has_come(p.bound, at))
        for p in pods
    ]
    rows.sort(key=lambda row: _TROUBLE_FIRST.index(row.state))
    answer.pods, answer.more_pods = rows[:MOST_PODS], max(len(rows) - MOST_PODS, 0)


async def explain_pod(inquiry: Inquiry, pod: Life, answer: Explanation) -> None:
    past, at, subject = inquiry.past, inquiry.at, f"pod/{pod.key}"
    answer.state, group = pod_state(pod, at), past.group_of(pod)
    answer.job = row_of_life(group, at) if group else None
    answer.revert = past.revert(subject, during(pod))
    answer.eviction = past.removal(pod) or past.eviction(subject, range(during(pod).stop))
    if answer.state == "waiting":
        verdict = _waiting_pod(await inquiry.scene_with(pod), pod, answer)
    else:
        verdict = _settled_pod(past, pod, answer)
    if answer.state != "waiting" or inquiry.mark.standpoint.shadow:
        answer.placement = await inquiry.placement(pod)
    if answer.state in ("running", "bound") and not pod.decided:
        answer.notes.append("Tephra did not choose its node, or did so before this log begins.")
    answer.reason = " ".join([verdict, *_causes(answer)])
    left = min(each for each in (pod.bound, pod.gone, at) if each is not None)
    of_job = past.facts(f"job/{pod.job}", during(group) if group else during(pod))
    shared = [f for f in of_job if f.kind in ("waiting", "admitted", "reserved", "kept") and f.at <= left]
    # The reason that stood when the pod came is its first.
    before = [fact for fact in shared if fact.position < pod.position][-1:]
    shared = before + [fact for fact in shared if fact.position >= pod.position]
    steps = [*past.told(shared), *past.told(past.facts(subject, during(pod))), *pod_steps([pod], at, named=False)]
    past.write_timeline(answer, steps, pod)


def _waiting_pod(scene: Scene, pod: Life, answer: Explanation) -> str:
    task, waited = scene.cache.tasks[pod.uid], lasting(scene.at - pod.created)
    if not task.job:
        ours = " or ".join(scene.cache.policy.flags.scheduler_names)
        theirs = task.pod.shape.scheduler or "default-scheduler"
        return f"Waiting {waited}, and not for Tephra: its schedulerName is {theirs}, and Tephra serves {ours}."
    if task.state is State.BINDING:
        answer.state = "bound"
        return f"Being bound to {task.node} after waiting {waited}; the API server has yet to show it."
    record = scene.cache.jobs[task.job]
    why = Waiting(scene, record, task).tell(answer, pod.created)
    (answer.job,), answer.queues = job_rows(scene, [record]), QueueRows(scene).lineage(record.queue)
    return f"Waiting {waited}{waits_for(why)}."


def _settled_pod(past: Past, pod: Life, answer: Explanation) -> str:
    at, state = past.at, answer.state
    if pod.bound is None or pod.bound > at:
        left = min(each for each in (pod.ended, pod.leaving, at) if each is not None)
        last = _last_reason(past, f"job/{pod.job}" if pod.job else f"pod/{pod.key}", during(pod).stop)
        waited = lasting(left - pod.created)
        return f"{state.title()} at {format_instant(left)} with no node, after waiting {waited}.{last}"
    waited = f"after waiting {lasting(pod.bound - pod.created)}"
    if state in ("running", "bound"):
        how = "Running on" if state == "running" else "Bound, but not started by its kubelet, on"
        return f"{how} {pod.node} for {lasting(at - pod.bound)}, {waited}."
    end = min(each for each in (pod.evicted, pod.leaving, pod.ended, at) if each is not None)
    ran = f"{lasting(end - pod.bound)} on {pod.node}"
    if (eviction := answer.eviction) and state == "evicted":
        gainer = f" for {eviction.for_job} of queue {eviction.for_queue}" if eviction.for_job else ""
        return f"Evicted by Tephra's {eviction.action}{gainer} at {format_instant(end)}, after {ran}."
    foreign = state == "failed" or (eviction and not eviction.by_tephra)
    return f"{state.title()} at {format_instant(end)}, after {ran}{'; Tephra did not evict it' if foreign else ''}."


def _last_reason(past: Past, subject: str, before: int) -> str:
    found = past.latest(subject, range(before), "waiting", Reason)
    return f" At the last it waited{waits_for(past.describe(found[1]))}." if found else ""


def _causes(answer: Explanation) -> list[str]:
    """What belongs in the verdict, of what went before."""
    found = []
    eviction, revert = answer.eviction, answer.revert
    if eviction and eviction.by_tephra and answer.state != "evicted":
        who = "An earlier pod of this name" if answer.subject.startswith("pod/") else "A pod of it"
        gainer = f" for {eviction.for_job}" if eviction.for_job else ""
        found.append(f"{who} was evicted by {eviction.action}{gainer}.")
    if revert:
        limit = lasting(round(revert.limit * SECOND))
        why = f"at the {limit} limit" if revert.cause == "timeout" else f"({revert.cause.replace('-', ' ')})"
        taken = f", and {revert.taken_by[0]} took the room" if revert.taken_by else ""
        found.append(f"Its volume bind on {revert.node} was reverted {why}{taken}.")
    if answer.placement and answer.placement.runner_up and answer.state in ("running", "bound"):
        found.append(f"{answer.placement.text[0].upper()}{answer.placement.text[1:]}.")
    return found


async def explain_job(inquiry: Inquiry, group: Life, answer: Explanation) -> None:
    past, at, subject = inquiry.past, inquiry.at, f"job/{group.key}"
    lives = _incarnations(past, group)
    positions = _span(past, lives)
    pods = [pod for pod in past.store.pods_of(group.key) if pod.position in positions and pod.seen <= at]
    current = list({pod.key: pod for pod in pods}.values())
    answer.subject = past.job_subject(group.key)
    answer.revert = past.revert(subject, positions)
    answer.eviction = past.eviction(subject, positions, {pod.uid for pod in pods})
    pod_rows(answer, current, at)
    if len(current) == 1 and has_come(current[0].bound, at):
        answer.placement = await inquiry.placement(current[0])
    if has_come(group.gone, at):
        verdict = _gone_job(past, group, current, answer)
    else:
        verdict = _present_job(await inquiry.scene_with(group), group, current, answer)
    answer.reason = " ".join([verdict, *_causes(answer)])
    steps = [step for life in lives for step in life_steps(life, f" in queue {life.queue}")]
    past.write_timeline(answer, [*steps, *past.told(past.facts(subject, positions)), *pod_steps(pods, at)], group)


def _incarnations(past: Past, group: Life) -> list[Life]:
    """A name with its owner's UID in it is the same job each time that its controller makes the group again."""
    if group.key.endswith(f"/{group.content}"):
        return [group]
    return [life for life in past.store.named("group", group.key) if life.id <= group.id]


def _span(past: Past, lives: list[Life]) -> range:
    """From the end of the namesake before to the beginning of the one after: pods may come before their group."""
    others = past.store.named("group", lives[0].key)
    ends = (life.gone_position or 0 for life in others if life.id < lives[0].id)
    beginnings = (life.position for life in others if life.id > lives[-1].id)
    return range(max(ends, default=0), min(beginnings, default=ALWAYS.stop))


def _present_job(scene: Scene, group: Life, pods: list[Life], answer: Explanation) -> str:
    record, at = scene.cache.jobs[group.key], scene.at
    since = scene.waiting_since(record)
    why = Waiting(scene, record).tell(answer, since) if record.waits or record.counts[State.HELD] else ""
    (row,), answer.queues = job_rows(scene, [record]), QueueRows(scene).lineage(record.queue)
    answer.job, answer.state = row, row.state
    if row.state == "waiting":
        broken = f" It runs below its minimum, with {row.placed} of {row.min_member} pods." * bool(row.placed)
        return f"Waiting {lasting(at - since)}{waits_for(why)}.{broken}"
    if row.state == "finished":
        return _outcome(group, pods, at)
    nodes = sorted({task.node for task in record.tasks.values() if task.node and not task.pod.finished})
    first = min(at if group.bound is None else group.bound, at)
    live = (p.bound for p in pods if p.bound is not None and p.bound <= at and not has_come(p.ended, at))
    start = min(live, default=first)
    holds = f", holding {format_numbers(row.allocated)}" if row.allocated else ""
    verdict = f"Running for {lasting(at - start)} on {some_of(nodes) or 'no node'}{holds}"
    verdict += "," if start - first < SECOND else f"; it first started at {format_instant(first)},"
    verdict += f" after waiting {lasting(first - group.created)}."
    return f"{verdict} {counted(row.pending, 'more pod')} cannot start: {why}." if why else verdict


def _gone_job(past: Past, group: Life, pods: list[Life], answer: Explanation) -> str:
    answer.job = row = row_of_life(group, past.at)
    answer.state, gone = row.state, group.gone or past.at
    if row.state == "finished":
        return _outcome(group, pods, past.at)
    if group.bound is not None:
        return f"Deleted at {format_instant(gone)}, {lasting(gone - group.bound)} after it started."
    last = _last_reason(past, f"job/{group.key}", during(group).stop)
    waited = lasting(gone - group.created)
    return f"Deleted at {format_instant(gone)} without having started, after waiting {waited}.{last}"


def _outcome(group: Life, pods: list[Life], at: Millis) -> str:
    states = Counter(pod_state(pod, at) for pod in pods)
    tally = ", ".join(f"{counted(count, 'pod')} {state}" for state, count in states.most_common())
    ends = [pod.ended for pod in pods if pod.ended is not None and pod.ended <= at]
    if not ends or group.bound is None:
        return f"Finished: {tally or 'it has no pods'}."
    times = f"waiting {lasting(group.bound - group.created)} and running {lasting(max(ends) - group.bound)}"
    return f"Finished at {format_instant(max(ends))}, after {times}: {tally}."
