"""One session's commands, judged on what the log had told it."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from msgspec.structs import replace

from ....events.cluster import Node
from ....events.commands import Admit, Bind, BindVolumes, Command, Evict, RevertVolumes
from ....events.pods import Pod
from ....events.storage import Volume
from .evictions import EVICTION_RULES, judge_evictions
from .gangs import broken_topology, incomplete, shortfall
from .history import History
from .knowledge import Knowledge
from .model import Cluster, is_best_effort, job_key, waits
from .nodes import claims_of, objection, served_by_dra
from .policies import POLICY_RULES
from .queues import Queues, beyond, queue_objection, stated

Placement: TypeAlias = Bind | BindVolumes


def judge_decision(knowledge: Knowledge, history: History, commands: Sequence[Command]) -> Iterator[str]:
    """Yields what is wrong with the commands, and leaves them assumed."""
    cluster = knowledge.cluster
    if commands and cluster.configuration.switches.paused:
        yield f"a command is issued while scheduling is paused: {commands[0]}"
    evictions = [each for each in commands if isinstance(each, Evict)]
    placements = [each for each in commands if isinstance(each, Placement)]
    for command in commands:
        if isinstance(command, Admit):
            yield from _judge_admission(cluster, command)
            knowledge.assume(command)
    # Whichever action came first, a victim has left its queue and not yet its node.
    victims = [replace(pod, terminating=True) for each in evictions if (pod := cluster.of(Pod).get(each.pod))]
    with cluster.supposing(victims):
        yield from _judge_placements(knowledge, history, placements)
    # A session gives nobody the room of the pods that it reverts, and they are still neighbours in it.
    for command in commands:
        if isinstance(command, RevertVolumes):
            knowledge.assume(command)
    history.claimants.update(command.for_job for command in evictions)
    yield from judge_evictions(cluster, history, evictions, (*EVICTION_RULES, *POLICY_RULES))
    for command in evictions:
        history.note_move(cluster, command)
        knowledge.assume(command)
    yield from _judge_gangs(knowledge, history, placements)
    if cluster.configuration.switches.stale_gang_after is not None:
        history.whole_at |= {
            job.group.uid: cluster.now for job in cluster.jobs() if not shortfall(job.group, job.members)
        }


def _judge_admission(cluster: Cluster, command: Admit) -> Iterator[str]:
    if not (job := cluster.job(command.job)):
        yield f"{command.job} is admitted, though there is no such group"
        return
    configuration, queues = cluster.configuration, Queues(cluster)
    if fault := queues.fault(job.queue):
        yield f"{job.key} is admitted, but {fault}"
    votes = any(configuration.has(name, "enableJobEnqueued") for name in ("proportion", "capacity"))
    if votes and configuration.modelled and "enqueue" in configuration.policy.actions:
        for queue in queues.lineage(job.queue):
            if over := beyond(job.unused_minimum, {}, stated(queue.capability)):
                yield f"{job.key} is admitted, but its minimum is over the capability of queue {queue.name}: {over}"


def _judge_placements(knowledge: Knowledge, history: History, placements: list[Placement]) -> Iterator[str]:
    """A pod may rest on another of the same session, so those that are objected to are tried again after the rest."""
    if not placements:
        return
    queues = Queues(knowledge.cluster)
    refused = (job.key for job in queues.jobs if any(pod.uid in history.refused_binds for pod in job.pods))
    queues.excused = {*history.claimants, *refused}
    while placements:
        objected: list[tuple[Placement, str]] = []
        for command in placements:
            if found := _objection_to(knowledge, queues, command):
                objected.append((command, found))
            else:
                knowledge.assume(command)
        if len(objected) == len(placements):
            yield from (f"{command.pod} is placed on {command.node}, but {found}" for command, found in objected)
            return
        placements = [command for command, _ in objected]


def _objection_to(knowledge: Knowledge, queues: Queues, command: Placement) -> str | None:
    """If there is none, the pod is charged to its queues."""
    cluster = knowledge.cluster
    pod, node = cluster.of(Pod).get(command.pod), cluster.of(Node).get(command.node)
    if not (pod and pod.uid == command.uid and node and (job := cluster.job(job_key(pod)))):
        return "the pod, its group or the node does not exist"
    if found := _unready_volume(cluster, pod, command):
        return found
    if knowledge.is_held(pod):
        return None if pod.node == node.name else f"it holds {pod.node}"
    if not waits(pod) or pod.gates or pod.shape.unsupported:
        return "it does not wait for a node, or cannot be given one"
    equipped = replace(pod, annotations=pod.annotations | command.annotations)
    charge = queues.charges_of([replace(equipped, node=node.name)])
    counted = {name: amount for name, amount in charge.items() if name not in served_by_dra(cluster)}
    found = objection(cluster, equipped, node) or queue_objection(queues, job, counted)
    if not found:
        queues.charge(job, charge)
    return found


def _unready_volume(cluster: Cluster, pod: Pod, command: Placement) -> str | None:
    if isinstance(command, Bind):
        unbound = (name for name, claim in claims_of(cluster, pod).items() if not (claim and claim.bound))
        return next((f"its claim {name} is not bound" for name in unbound), None)
    node = cluster.of(Node)[command.node]
    for choice in command.volumes:
        if volume := cluster.of(Volume).get(choice.volume):
            if volume.claim and volume.claim.key != choice.claim.key:
                return f"volume {volume.name} belongs to {volume.claim.key}"
            if volume.nodes is not None and not any(term.matches(node.name, node.labels) for term in volume.nodes):
                return f"volume {volume.name} cannot be mounted there"
    return None


def _judge_gangs(knowledge: Knowledge, history: History, placements: list[Placement]) -> Iterator[str]:
    cluster, configuration = knowledge.cluster, knowledge.cluster.configuration
    by_job: dict[str, list[Pod]] = {}
    for pod in filter(None, (cluster.of(Pod).get(command.pod) for command in placements)):
        by_job.setdefault(job_key(pod), []).append(pod)
    for key, pods in by_job.items():
        if not (job := cluster.job(key)):
            continue
        newcomers = [pod for pod in job.running if pod in pods]
        # Pods stay where they are when the network is wired anew.
        was_broken = broken_topology(cluster, job.group, [pod for pod in job.running if pod not in pods])
        if not was_broken and (found := broken_topology(cluster, job.group, job.running)):
            yield found
        # The rest of the gang is bound already when a refused bind is tried again.
        first_tries = [pod for pod in newcomers if pod.uid not in history.refused_binds]
        if not (first_tries and configuration.has("gang", "enableJobReady")):
            continue
        members = job.members
        if not all(map(knowledge.is_held, first_tries)):
            first_tries = [pod for pod in first_tries if not knowledge.is_held(pod)]
            members = [pod for pod in members if not knowledge.is_held(pod)]
        if "backfill" not in configuration.policy.actions:
            members += filter(is_best_effort, job.waiting)
        if left := incomplete(job.group, members, first_tries):
            yield f"gang {key} is placed in part, with {left}"
