"""Plays one run. Replicas are coroutines that are stepped by hand, so their order follows from the seed alone."""

import asyncio
import traceback
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from ...adapters.fake import FakeCluster
from ...events.cluster import Node
from ...events.log import EventLog, Fenced
from ...events.pods import Pod
from ...events.policy import Policy
from ...events.time import DAY, HOUR, MINUTE, SECOND, Millis
from ...events.workload import Workload
from ...projections.cache import Cache
from ..collector import rare_collections
from .aftermath import cache_failures, log_failures
from .faults import Crash, Fault
from .replica import Replica
from .stage import Stage

_LONGEST_TAKEOVER: Millis = 15 * SECOND
_LONGEST_ABSENCE: Millis = MINUTE
_CLOCK_STEPS: tuple[Millis, ...] = (30 * SECOND, HOUR, 40 * DAY)
_FAULTS_AFTER_LAST_STEP: Millis = 2 * MINUTE
_PATIENCE: Millis = 2 * HOUR
"""How long the scheduler's wakes may go on changing nothing before the run counts as over."""
_STEPS_AT_ONE_INSTANT = 2000
_STEPS_PER_OBJECT = 10
_STEPS_BETWEEN_PAUSES = 256


@dataclass(frozen=True)
class ChaosResult:
    cluster: FakeCluster
    cache: Cache
    faults: dict[str, int]
    """How often each kind fired, for those that did."""
    violations: list[str]


async def run_chaos(
    workload: Workload, policy: Policy, seed: int, until: Millis | None = None, log: EventLog | None = None
) -> ChaosResult:
    """Play until nothing more happens, or to the first calm moment from `until` on. `log` gets a copy."""
    stage = Stage(workload, policy, seed)
    last_step = max((step.at for step in workload.steps), default=0)
    faults_for = last_step + _FAULTS_AFTER_LAST_STEP if until is None else until * 3 // 4
    director = _Director(stage, workload.start + faults_for, None if until is None else workload.start + until)
    with rare_collections():
        cache = await director.play()
        if not stage.referee.violations:
            for violation in [*cache_failures(stage, cache), *[each async for each in log_failures(stage)]]:
                stage.referee.note(violation)
    if log is not None:
        await log.append(stage.log.messages)
    faults = {fault.value: count for fault, count in stage.dice.fired.items() if count}
    return ChaosResult(stage.cluster, cache, faults, stage.referee.violations)


class _Director:
    def __init__(self, stage: Stage, faults_end: Millis, end: Millis | None) -> None:
        self._stage = stage
        self._faults_end = faults_end
        self._end = end
        self._replicas: list[Replica] = []
        self._started = 0
        self._cache = Cache()

    async def play(self) -> Cache:
        """Stops at the first violation. Returns the cache of the replica that last wrote."""
        stage = self._stage
        stage.spread_news()
        self._start_replica(standby=0)
        steps = 0
        try:
            while not stage.referee.violations:
                steps += 1
                if not steps % _STEPS_BETWEEN_PAUSES:
                    await asyncio.sleep(0)  # An interrupt must get its turn.
                if steps > _STEPS_AT_ONE_INSTANT + _STEPS_PER_OBJECT * len(stage.world.store):
                    stage.referee.note("virtual time is stuck: the scheduler does not settle")
                elif not (stage.fire_timer() or self._step_a_replica()):
                    if not self._advance():
                        break
                    steps = 0
                stage.spread_news()
        finally:
            for replica in self._replicas:
                replica.steps.close()
        return self._cache

    def _step_a_replica(self) -> bool:
        stage = self._stage
        ready = [each for each in self._replicas if each.due is not None and each.due <= stage.now]
        if not ready:
            return False
        replica = stage.dice.choice(ready)
        if replica.link.polling:
            self._make_things_vanish()
            self._upset_the_clock()
        try:
            replica.steps.send(None)
        except (Crash, Fenced) as end:
            replica.link.close()
            self._replicas.remove(replica)
            if isinstance(end, Crash) or not self._replicas:
                self._start_rival()
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            stage.referee.note(f"the scheduler raised {error!r} in {where.name}, line {where.lineno}")
        else:
            if stage.log.messages and replica.journal.position == stage.log.messages[-1].position:
                self._cache = replica.journal.cache
        return True

    def _advance(self) -> bool:
        """Move the clock to whatever is due next, or say that the run is over."""
        stage, world = self._stage, self._stage.world
        if stage.referee.endless and self._end is None:
            self._end = stage.now
        calm = stage.next_timer() is None and all(each.link.polling for each in self._replicas)
        dues = [world.next_due(), stage.next_timer(), *(each.due for each in self._replicas)]
        due = min((each for each in dues if each is not None), default=None)
        if calm:
            stage.referee.judge_calm(min((each for each in (due, self._end) if each is not None), default=None))
        if calm and self._end is not None and (due is None or due > self._end):
            world.advance(self._end)
            return False
        if due is None or (
            calm and self._end is None and not world.has_work and due > world.agenda.progressed + _PATIENCE
        ):
            return False
        world.advance(due)
        stage.dice.active = due < self._faults_end
        return True

    def _start_rival(self) -> None:
        self._start_replica(self._stage.dice.delay(_LONGEST_TAKEOVER))

    def _start_replica(self, standby: Millis) -> None:
        self._started += 1
        self._replicas.append(Replica(self._stage, f"replica-{self._started}", standby, self._start_rival))

    def _make_things_vanish(self) -> None:
        stage, dice, world = self._stage, self._stage.dice, self._stage.world
        if (pods := world.store.table(Pod)) and dice.fires(Fault.POD_VANISHES):
            world.delete(Pod.kind, dice.choice(list(pods)))
        if (nodes := world.store.table(Node)) and dice.fires(Fault.NODE_VANISHES):
            node = dice.choice(list(nodes.values()))
            world.delete(Node.kind, node.name)
            stage.after(dice.delay(_LONGEST_ABSENCE), partial(self._bring_back, node))

    def _upset_the_clock(self) -> None:
        """Most steps are taken back soon, and some last."""
        stage, dice = self._stage, self._stage.dice
        if dice.fires(Fault.CLOCK_STEP):
            step = dice.choice(_CLOCK_STEPS) * dice.choice((1, -1))
            stage.step_clock(step)
            if dice.random() < 0.7:
                stage.after(dice.delay(_LONGEST_ABSENCE), partial(stage.step_clock, -step))

    def _bring_back(self, node: Node) -> None:
        world = self._stage.world
        if node.name not in world.store.table(Node):
            world.apply(replace(node, uid="", created=0))
