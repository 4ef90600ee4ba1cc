"""How the provisioners behaved, as the claims' histories show it."""

from dataclasses import dataclass, field
from statistics import median_low

from msgspec.structs import replace

from ...adapters.fake.volumes import NO_PROVISIONER
from ...events.storage import PVC, StorageClass, Volume
from ...events.time import SECOND, Millis
from ...events.workload import USUAL, Behaviour
from .estimates import Estimates
from .lives import Life
from .timeline import Timeline


@dataclass
class _Attempts:
    """Of one claim, or of all in a class."""

    succeeded: list[Millis] = field(default_factory=list)
    failed: list[Millis] = field(default_factory=list)
    good_nodes: set[str] = field(default_factory=set)
    bad_nodes: set[str] = field(default_factory=set)
    unanswered: Millis | None = None
    """The longest wait that ended with no answer."""

    @property
    def usual_time(self) -> Millis | None:
        answers = self.succeeded or self.failed
        return median_low(answers) if answers else None

    @property
    def fails_on(self) -> set[str]:
        return self.bad_nodes - self.good_nodes


class Provisioning:
    """Works out how long each claim and each storage class took to provision, and on which nodes that failed."""

    def __init__(self, timeline: Timeline, estimates: Estimates) -> None:
        self.volumes: set[str] = set()
        """The names of those that were made during the record. The fake makes its own."""
        self._estimates = estimates
        self._end = timeline.end
        self._classes = {life.last.name: life.last for life in timeline.lives(StorageClass)}
        self._by_claim: dict[str, _Attempts] = {}
        self._by_class: dict[str, _Attempts] = {}
        self._withdrawn = {
            (claim.uid, done.command.node)
            for done in timeline.commands
            if getattr(done.command, "cause", "") == "node-gone"
            for claim in getattr(done.command, "claims", ())
        }
        self._static = {life.first.name for life in timeline.lives(Volume) if life.opening or not life.first.claim}
        self._under_way = {
            life.first.uid
            for life in timeline.lives(PVC)
            if life.opening and life.first.selected_node and life.first.created < timeline.start
        }
        for life in timeline.lives(PVC):
            self._follow(life)

    def of_class(self, name: str) -> Behaviour:
        attempts = self._by_class.get(name)
        if attempts is None:
            return USUAL
        silent = attempts.usual_time is None and (attempts.unanswered or 0) >= SECOND
        return Behaviour(
            provision_time="never" if silent else attempts.usual_time, fails_on=tuple(sorted(attempts.fails_on))
        )

    def of_claim(self, life: Life[PVC]) -> Behaviour:
        claim = life.first
        own, usual = self._by_claim.get(claim.uid), self._by_class.get(claim.storage_class)
        if own is None or usual is None:
            if not life.last.volume and self._provisions(claim):
                self._estimates.note("provision-time", claim.key)
            return USUAL
        fails_on = (own.fails_on | usual.fails_on) - own.good_nodes
        behaviour = Behaviour(provision_time=own.usual_time, fails_on=tuple(sorted(fails_on)))
        if own.usual_time is not None:
            return behaviour
        if (own.unanswered or 0) >= (SECOND if usual.usual_time is None else usual.usual_time):
            self._estimates.note("provision-never", claim.key)
            return replace(behaviour, provision_time="never")
        self._estimates.note("provision-time", claim.key)
        return behaviour

    def _provisions(self, claim: PVC) -> bool:
        storage_class = self._classes.get(claim.storage_class)
        return storage_class is not None and storage_class.provisioner not in NO_PROVISIONER

    def _follow(self, life: Life[PVC]) -> None:
        if life.first.volume or not self._provisions(life.first) or life.last.volume in self._static:
            return
        at_once = not self._classes[life.first.storage_class].waits_for_consumer
        asked, node = life.seen if at_once else None, ""
        for at, claim in life.versions:
            if claim.volume:
                self.volumes.add(claim.volume)
                # A provisioner that answers in no time shows no request before its answer.
                self._note(claim, "made", claim.selected_node, 0 if asked is None else at - asked)
                return
            if claim.selected_node != node and not at_once:
                if asked is not None:
                    self._note(claim, "" if (claim.uid, node) in self._withdrawn else "failed", node, at - asked)
                asked, node = at if claim.selected_node else None, claim.selected_node
        if asked is not None:
            self._note(life.last, "", node, (life.gone or self._end) - asked)

    def _note(self, claim: PVC, answer: str, node: str, waited: Millis) -> None:
        own = self._by_claim.setdefault(claim.uid, _Attempts())
        usual = self._by_class.setdefault(claim.storage_class, _Attempts())
        # Of a request that was made before the record began, only the rest of the wait is known.
        began_earlier = claim.uid in self._under_way
        self._under_way.discard(claim.uid)
        for attempts in (own,) if began_earlier and answer else (own, usual):
            if answer == "made":
                attempts.succeeded.append(waited)
                attempts.good_nodes.add(node)
            elif answer == "failed":
                attempts.failed.append(waited)
                attempts.bad_nodes.add(node)
            else:
                attempts.unanswered = max(attempts.unanswered or 0, waited)
