"""What the log has said of each job, and so which jobs may wait or have room held for them."""

from collections import Counter, defaultdict

from ....events.cluster import Node
from ....events.commands import Bind, ClaimCommand, Command, Evict, ReleaseClaim, RevertVolumes
from ....events.events import Answered
from ....events.pods import Pod
from ....events.time import MINUTE, SECOND, Millis
from .gangs import shortfall
from .model import Cluster, Job, job_key

_LONGEST_BACKOFF: Millis = 5 * MINUTE
_RESERVE_AFTER: Millis = 15 * MINUTE


class History:
    """Times are the log's."""

    def __init__(self) -> None:
        self.refusals: Counter[str] = Counter()
        """By UID: how many commands were refused or reverted."""
        self.refused_binds: dict[str, Bind] = {}
        self.claimants: set[str] = set()
        """The jobs for which pods were evicted."""
        self.evictions: list[Millis] = []
        self.whole_at: dict[str, Millis] = {}
        """By a group's UID: the last session at which it had its minimum."""
        self.first_moves: dict[str, Millis] = {}
        """By a job's identity."""
        self._rounds: Counter[tuple[str, str]] = Counter()
        """By a pod's key and a job's identity: how often the one was evicted for the other."""
        self._retry_at: dict[str, Millis] = {}
        self._claim_writes: dict[str, ClaimCommand] = {}
        """By a resource claim's UID: the write that has no answer yet."""
        self._lost_a_node: dict[str, Millis] = {}
        """By a job's identity: when a node with one of its pods last went away or down."""
        self._broken: dict[str, Millis] = {}
        """The same, for those that ran on that node and on another just then, and have not been placed whole since."""
        self._placed_on: defaultdict[str, set[str]] = defaultdict(set)

    def note_lost_node(self, cluster: Cluster, name: str) -> None:
        """Its pods' deletion may have been heard of first, so every job that was ever placed there counts."""
        self._lost_a_node |= dict.fromkeys(self._placed_on[name], cluster.now)
        for job in cluster.jobs():
            nodes = [pod.node for pod in job.pods if pod.node and not pod.finished]
            if name in nodes and 0 < len(nodes) - nodes.count(name) < job.group.min_member:
                self._broken[job.identity] = cluster.now

    def note_placement(self, cluster: Cluster, job: Job, node: str) -> None:
        sound = {each.name for each in cluster.of(Node).values() if each.ready}
        if not shortfall(job.group, [pod for pod in job.members if pod.node in sound]):
            self._broken.pop(job.identity, None)
        self._placed_on[node].add(job.identity)

    def note_move(self, cluster: Cluster, command: Evict) -> None:
        if command.to_node and (pod := cluster.of(Pod).get(command.pod)) and (job := cluster.job(job_key(pod))):
            self.first_moves.setdefault(job.identity, cluster.now)

    def note_round(self, cluster: Cluster, command: Evict) -> int:
        """Returns how often a pod of that name has now been evicted for that job."""
        claimant = cluster.job(command.for_job)
        pair = (command.pod, claimant.identity if claimant else command.for_job)
        self._rounds[pair] += 1
        return self._rounds[pair]

    def _is_recovering(self, cluster: Cluster, job: Job) -> bool:
        return self._lost_a_node.get(job.identity, 0) + cluster.configuration.switches.recover_for > cluster.now

    def note_command(self, command: Command, now: Millis) -> None:
        if isinstance(command, Evict):
            self.evictions.append(now)
        elif isinstance(command, RevertVolumes):
            self.refusals[command.uid] += 1
            self._retry_at[command.uid] = command.retry_at
        elif isinstance(command, ClaimCommand):
            self._claim_writes[command.uid] = command

    def note_refusal(self, command: Command, now: Millis) -> None:
        self._retry_at[command.uid] = now + min(SECOND << self.refusals[command.uid], _LONGEST_BACKOFF)
        self.refusals[command.uid] += 1
        if isinstance(command, Bind):
            self.refused_binds[command.uid] = command

    def note_answer(self, answer: Answered, now: Millis) -> None:
        """A pod cannot be placed while its resource claim is being written, or has yet to be released."""
        write = self._claim_writes.get(answer.uid)
        if write is None or write.type != answer.type:
            return
        del self._claim_writes[answer.uid]
        if isinstance(write, ReleaseClaim) and answer.result == "refused":
            self.note_refusal(write, now)
            for consumer in write.consumers:
                self._retry_at[consumer.uid] = max(self._retry_at.get(consumer.uid, 0), self._retry_at[write.uid])

    def must_wait(self, job: Job, now: Millis) -> bool:
        """Whether the group or a pod backs off, or a pod's resource claim is being written."""
        writing = {consumer.uid for write in self._claim_writes.values() for consumer in write.consumers}
        return any(each.uid in writing or self._retry_at.get(each.uid, 0) > now for each in (job.group, *job.pods))

    def end_back_offs(self) -> None:
        """Call it if the scheduler will never wake again, since it then waits for none of them."""
        self._retry_at.clear()
        self._claim_writes.clear()

    def broken(self, cluster: Cluster) -> set[str]:
        """The identities of the gangs that a lost node has broken, and whose other nodes may still be held."""
        since = cluster.now - cluster.configuration.switches.recover_for
        return {identity for identity, at in self._broken.items() if at > since}

    def may_hold_for_restart(self, cluster: Cluster) -> bool:
        """Whether room may be kept for a gang that has lost a node and then its group, which may be made anew."""
        broken = self.broken(cluster)
        return bool(broken and broken - {job.identity for job in cluster.jobs()})

    def may_hold_room(self, cluster: Cluster, job: Job) -> bool:
        """Whether any rule lets the scheduler keep idle room for this job."""
        group, waiting = job.group, job.waiting
        lacks_minimum = shortfall(group, job.members) is not None
        if job.identity in self.first_moves and (waiting or any(pod.terminating for pod in job.pods)):
            return True
        if not waiting and not lacks_minimum:
            return bool(job.unused_minimum)  # Such as a driver, whose executors are still to come.
        if job.key in self.claimants or any(pod.uid in self.refusals for pod in waiting):
            return True
        lost_members = lacks_minimum and (bool(job.members) or self._is_recovering(cluster, job))
        pods_are_due = group.phase != "Pending" and len(job.pods) < group.min_member
        after = cluster.configuration.policy.action_arguments.get("allocate", {}).get("reserve-after", _RESERVE_AFTER)
        may_reserve = after is not None and cluster.now - group.created >= after
        return lost_members or pods_are_due or may_reserve
