"""Every eviction needs a right and a need. A session's evictions are judged together, before any has happened."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from ....events.annotations import COOLDOWN, PREEMPTABLE
from ....events.cluster import Budget, Node
from ....events.commands import STALE_GANG, Evict
from ....events.pods import Pod
from ....events.resources import excess, highest
from ....events.selectors import selects
from ....events.time import LONGEST, MINUTE, parse_duration
from .gangs import incomplete, shortfall
from .history import History
from .model import Cluster, Job, is_best_effort, job_key
from .nodes import SUITABILITY, keeps_apart, objection
from .queues import Queues, all_borrowers, beyond, may_be_allowed, stated, surely_allowed
from .search import TooHard, arrangement, is_modelled

_TRUE = ("1", "t", "T", "true", "TRUE", "True")
_CRITICAL = ("system-cluster-critical", "system-node-critical")


@dataclass(frozen=True)
class Eviction:
    """The pods that one session takes from one job for another."""

    cluster: Cluster
    history: History
    action: str
    job: Job
    pods: list[Pod]
    claimant: Job | None
    victims: list[Pod]
    commands: Sequence[Evict]
    """Both are of the whole session."""

    @property
    def switch(self) -> str:
        """The plugins' switch that applies. One plan may both preempt and reclaim, so the queues tell which this is."""
        return "enableReclaimable" if self.reclaims else "enablePreemptable"

    @property
    def reclaims(self) -> bool:
        return self.action != "consolidate" and self.claimant is not None and self.claimant.queue != self.job.queue

    @property
    def survivors(self) -> list[Pod]:
        return [pod for pod in self.job.members if pod not in self.victims]

    @property
    def may_be_deferred(self) -> bool:
        """Under a limit on evictions, the session that chose the victims may have seen another cluster."""
        return self.cluster.configuration.switches.max_evictions_per_minute is not None


def protections(eviction: Eviction) -> Iterator[str]:
    cluster, configuration = eviction.cluster, eviction.cluster.configuration
    for pod in eviction.pods:
        if pod.marker(PREEMPTABLE) not in (None, *_TRUE):
            yield f"{pod.key} is marked as not preemptable"
        critical = pod.namespace == "kube-system" or pod.shape.priority_class in _CRITICAL
        if critical and configuration.has("conformance", eviction.switch):
            yield f"{pod.key} is critical"
        if configuration.has("cdp", eviction.switch) and pod.scheduled and (cooldown := pod.marker(COOLDOWN)):
            with suppress(ValueError):
                most = configuration.argument("cdp", "max-cooldown-time", None)
                if cluster.now < pod.scheduled + min(parse_duration(cooldown), LONGEST if most is None else most):
                    yield f"{pod.key} is within its cooldown time"


def budgets(eviction: Eviction) -> Iterator[str]:
    cluster = eviction.cluster
    for budget in cluster.of(Budget).values() if cluster.configuration.has("pdb", eviction.switch) else ():
        covered = (pod for pod in eviction.victims if pod.namespace == budget.namespace)
        taken = sum(selects(budget.selector, pod.labels) and pod.name not in budget.disrupted for pod in covered)
        if taken > budget.allowed:
            yield f"the disruption budget {budget.key} allows {budget.allowed}, and {taken} go"


def rate_limit(eviction: Eviction) -> Iterator[str]:
    most = eviction.cluster.configuration.switches.max_evictions_per_minute
    count = len(eviction.victims) + sum(at > eviction.cluster.now - MINUTE for at in eviction.history.evictions)
    if most is not None and count > most:
        yield f"that makes {count} evictions in a minute, and the limit is {most}"


def whole_gangs(eviction: Eviction) -> Iterator[str]:
    configuration, survivors = eviction.cluster.configuration, eviction.survivors
    guarded = configuration.switches.whole_gang_eviction and configuration.has("gang", eviction.switch)
    if not (guarded or eviction.action.startswith("gang")) or all(pod.finished for pod in survivors):
        return
    if eviction.action == STALE_GANG and eviction.may_be_deferred:
        return
    if left := incomplete(eviction.job.group, survivors, eviction.pods):
        yield f"the gang is evicted in part, and left with {left}"


def right_to_preempt(eviction: Eviction) -> Iterator[str]:
    cluster, job, claimant = eviction.cluster, eviction.job, eviction.claimant
    if claimant is None or eviction.reclaims or not eviction.action.endswith(("preempt", "reclaim")):
        return
    if not any(action.endswith("preempt") for action in cluster.configuration.policy.actions):
        yield "both are in one queue, and no action preempts"
    if cluster.configuration.has("priority", eviction.switch) and cluster.priority(job) > cluster.priority(claimant):
        yield "its job has the higher priority"


def _is_due_to_start(eviction: Eviction, job: Job) -> bool:
    """Whether pods were evicted for the job, or it is admitted and fits once the terminating pods have gone."""
    cluster = eviction.cluster
    if job.key in eviction.history.claimants:
        return True
    leaving = [pod for pod in cluster.placed() if pod.terminating]
    if leaving and job.waiting and job.group.phase != "Pending":
        with suppress(TooHard), cluster.supposing(gone=leaving):
            return bool(arrangement(cluster, job, may_be_allowed(Queues(cluster), job)))
    return False


def _held_for(eviction: Eviction, job: Job) -> list[Pod]:
    """The waiting pods that may have nodes held for them. In a gang that is bound in part, the refused ones have."""
    if _is_due_to_start(eviction, job):
        return job.waiting
    refused = [pod for pod in job.waiting if pod.uid in eviction.history.refused_binds]
    return refused if job.members and incomplete(job.group, job.members, refused) else []


def right_to_reclaim(eviction: Eviction) -> Iterator[str]:
    cluster, job, claimant = eviction.cluster, eviction.job, eviction.claimant
    if not (claimant and eviction.reclaims and eviction.action.endswith(("preempt", "reclaim"))):
        return
    configuration, queues = cluster.configuration, Queues(cluster)
    if not any(action.endswith("reclaim") for action in configuration.policy.actions):
        yield "they are in different queues, and no action reclaims"
    if eviction.may_be_deferred or not (queue := queues.specs.get(job.queue)):
        return
    if not queue.reclaimable:
        yield f"queue {queue.name} is not reclaimable"
    if not queues.knows_shares:
        return
    # Room that is held for the queue's own waiting pods counts as the queue's.
    peers = (each for each in queues.jobs if each.queue == job.queue)
    queues.charge(job, queues.charges_of(pod for each in peers for pod in _held_for(eviction, each)))
    held, taken = queues.allocated[queue.name], queues.charges_of(eviction.pods)
    if configuration.has("capacity", eviction.switch):
        deserved = queues.least_deserved(queue)
        if (named := taken.keys() & deserved.keys()) and all(held[name] <= deserved[name] for name in named):
            yield f"queue {queue.name} has no more than it deserves"
        if excess({name: n for name, n in queue.guarantee.items() if name in taken}, excess(held, taken)):
            yield f"queue {queue.name} is left with less than its guarantee"
    elif configuration.has("proportion", eviction.switch) and not excess(held, queues.least_deserved(queue)):
        yield f"queue {queue.name} has no more than it deserves"


def right_to_claim(eviction: Eviction) -> Iterator[str]:
    cluster, claimant = eviction.cluster, eviction.claimant
    if claimant is None or not claimant.waiting or eviction.may_be_deferred:
        return
    configuration = cluster.configuration
    if not (eviction.action.startswith("gang") or any(pod.shape.may_preempt for pod in claimant.waiting)):
        yield "the job's preemptionPolicy is Never"
    by_own_share = not configuration.argument("capacity", "ancestorReclaimLevel", 0)
    if eviction.reclaims and configuration.has("capacity", "enablePreemptive") and by_own_share:
        with cluster.supposing(gone=eviction.victims):
            queues = Queues(cluster)
        if queues.knows_shares and (queue := queues.specs.get(claimant.queue)):
            held, deserved = queues.allocated[queue.name], highest(stated(queue.deserved), queue.guarantee)
            wishes = ({name: amount} for pod in claimant.waiting for name, amount in pod.shape.requests.items())
            if all(beyond(wish, held, deserved) for wish in wishes if wish.keys() <= deserved.keys()):
                yield f"queue {queue.name} reclaims beyond what it deserves"


def relevance(eviction: Eviction) -> Iterator[str]:
    """A victim must stand in the way: on a node that the job can use, under a limit on it, or by anti-affinity."""
    cluster, claimant = eviction.cluster, eviction.claimant
    if claimant is None or not eviction.reclaims or eviction.may_be_deferred:
        return
    queues = Queues(cluster)
    limited = (queue for queue in queues.lineage(claimant.queue) if queue.capability or queue.guarantee)
    if any(queue in queues.lineage(eviction.job.queue) for queue in limited):
        return
    # What the queues may borrow beside the unused guarantees is one amount for them all, wherever their pods run.
    if any(all_borrowers(queues, claimant, queues.charges_of(claimant.waiting))):
        return
    for pod in claimant.waiting:
        for node in cluster.of(Node).values():
            in_the_way = any(each.node == node.name or keeps_apart(cluster, pod, node, each) for each in eviction.pods)
            if in_the_way and not objection(cluster, pod, node, SUITABILITY):
                return
    yield "nothing that it frees is of use to that job"


def sufficiency(eviction: Eviction) -> Iterator[str]:
    cluster, claimant = eviction.cluster, eviction.claimant
    if claimant is None or not (
        cluster.configuration.modelled and cluster.configuration.has("gang", "enableJobPipelined")
    ):
        return
    if (
        any(is_best_effort(pod) or not is_modelled(cluster, pod) for pod in claimant.waiting)
        or eviction.may_be_deferred
    ):
        return
    leaving = [pod for pod in cluster.placed() if pod.terminating or pod in eviction.victims]
    with suppress(TooHard), cluster.supposing(gone=leaving):
        queues = Queues(cluster)
        queues.vacated = queues.charges_of(eviction.victims)
        if not arrangement(cluster, claimant, may_be_allowed(queues, claimant)):
            yield "it is in vain, since that job does not fit afterwards"


def necessity(eviction: Eviction) -> Iterator[str]:
    """The claimant must not fit with these pods spared. That is known only while no other job may be owed room."""
    cluster, claimant = eviction.cluster, eviction.claimant
    if claimant is None or claimant.key == eviction.job.key or eviction.may_be_deferred:
        return
    if not (cluster.configuration.modelled and all(is_modelled(cluster, pod) for pod in claimant.waiting)):
        return
    history, rivals = eviction.history, [job for job in cluster.jobs() if job.key != claimant.key]
    if history.may_hold_for_restart(cluster) or any(history.may_hold_room(cluster, job) for job in rivals):
        return
    if history.must_wait(claimant, cluster.now):
        return  # The pods that would fit may be just those that must wait.
    losers = (cluster.job(job_key(cluster.of(Pod)[c.pod])) for c in eviction.commands if c.for_job == claimant.key)
    reclaims = eviction.action != "consolidate" and any(job and job.queue != claimant.queue for job in losers)
    with suppress(TooHard), cluster.supposing(gone=[pod for pod in eviction.victims if pod not in eviction.pods]):
        queues = Queues(cluster)
        # Reclaim may go on past the minimum, and so may preempt where the gang plugin does not say who is starving.
        stops = cluster.configuration.has("gang", "enableJobStarving") and not reclaims
        every_pod = not (stops and shortfall(claimant.group, claimant.members))
        # A plan that reclaims must stay within what the queue deserves, and may need its own pods gone for that.
        allowed = surely_allowed(queues, claimant, within_deserved=reclaims and not eviction.reclaims)
        if arrangement(cluster, claimant, allowed, every_pod):
            yield "it is needless, since that job fits without it"


EvictionRule: TypeAlias = Callable[[Eviction], Iterator[str]]
EVICTION_RULES: tuple[EvictionRule, ...] = (
    *(protections, budgets, rate_limit, whole_gangs),
    *(right_to_preempt, right_to_reclaim, right_to_claim),
    *(relevance, sufficiency, necessity),
)


def judge_evictions(
    cluster: Cluster, history: History, commands: Sequence[Evict], rules: Sequence[EvictionRule]
) -> Iterator[str]:
    victims: list[Pod] = []
    evictions: dict[tuple[str, str], Eviction] = {}
    for command in commands:
        pod = cluster.of(Pod).get(command.pod)
        if not (pod and pod.uid == command.uid and pod.node and (job := cluster.job(job_key(pod)))):
            yield f"{command.pod} is evicted, though it is no running pod of a job"
            return
        first = Eviction(cluster, history, command.action, job, [], cluster.job(command.for_job), victims, commands)
        evictions.setdefault((job.key, command.for_job), first).pods.append(pod)
        victims.append(pod)
    for (_, for_job), eviction in evictions.items():
        deed = f"{eviction.action} evicts {eviction.pods[0].key}" + (f" for {for_job}" if for_job else "")
        yield from [f"{deed}, but {found}" for rule in rules for found in rule(eviction)]
