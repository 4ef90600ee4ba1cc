"""All the runs that one `tephra whatif` asks for, and the result that they add up to."""

import asyncio
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from msgspec.structs import replace

from ...events.batch import Queue
from ...events.errors import BadInput, suggest
from ...events.time import Millis
from . import comparison
from .change import Change, node_names
from .estimates import Estimates
from .measures import Measures, percentile, pool_label_of
from .parallel import run_all
from .record import Record
from .report import report_of
from .rerun import Rerun
from .sizing import Search, Target, Trial, has_spare_nodes
from .workload import workload_of

Progress: TypeAlias = Callable[[float, int], None]
"""It is told how many runs' worth of work is done, and how many runs are known to be needed."""


class _Outcome(NamedTuple):
    """What is kept of a run once its process has ended."""

    comparison: dict[str, Any]
    report: dict[str, Any] | None
    fidelity: dict[str, Any] | None
    trial: Trial | None


class _Run(NamedTuple):
    change: Change
    with_report: bool = False
    copies: int = 0
    """Of the target's node, beside any that the change makes."""


class Experiment:
    """A record, and the questions that are put to it.

    `until` is the instant to which each run goes on. `pool_label` is the node label that tells pools apart.
    """

    def __init__(
        self,
        record: Record,
        *,
        until: Millis | None = None,
        target: Target | None = None,
        pool_label: str | None = None,
    ) -> None:
        self._record, self._until, self._target = record, until, target
        self._recorded = recorded = record.timeline
        self._estimates = Estimates()
        for life in recorded.evicted_by_others():
            life.evicted = True
            self._estimates.note("eviction-by-other", life.first.key)
        self._workload = workload_of(recorded, self._estimates)
        self._flags = replace(recorded.flags, shadow=False)
        self._pool_label = pool_label_of(recorded, pool_label)
        self._before = Measures(recorded, recorded.end, self._pool_label)
        self._queues = self._target_queues()
        self._runs_done = 0

    def run(
        self,
        change: Change,
        variants: Mapping[str, Change] | None = None,
        workers: int = 1,
        progress: Progress = lambda _done, _total: None,
    ) -> dict[str, Any]:
        """Return the result that `docs/whatif.md` describes. Each variant is made on top of `change`.

        Raises BadInput before anything is played, and `Livelock` or `RunLost` if a run fails.
        """
        variants = {name: change.then(variant) for name, variant in (variants or {}).items()}
        changes = [change, *variants.values()]
        for each in changes:
            self._check(each)
        runs = [_Run(change, with_report=True), *map(_Run, variants.values()), *([_Run(Change())] if change else [])]
        outcomes = self._play_all(runs, workers, progress)
        main, unchanged, outcomes = outcomes[0], outcomes[-1 if change else 0], outcomes[: len(changes)]
        answers = [{"comparison": outcome.comparison} for outcome in outcomes]
        if self._target:
            searches = [Search(self._target, {0: outcome.trial}) for outcome in outcomes if outcome.trial]
            self._search(list(zip(changes, searches, strict=True)), workers, progress)
            answers = [each | {"sizing": search.answer()} for each, search in zip(answers, searches, strict=True)]
        return {
            "recorded": report_of(self._recorded, self._record.cache, self._record.window.origin),
            "whatif": main.report,
            **answers[0],
            "variants": [{"name": name, **answer} for name, answer in zip(variants, answers[1:], strict=True)],
            "estimates": comparison.assumptions(self._estimates),
            "fidelity": unchanged.fidelity,
        }

    def _check(self, change: Change) -> None:
        names = node_names(replace(self._workload, steps=(*self._workload.steps, *change.steps)))
        change.applied_to(self._workload, self._flags.scheduler_names)
        if self._target and (node := self._target.node) not in names:
            raise BadInput(f"the log has no node {node!r}{suggest(node, names)}", "--fewest")

    def _search(self, searches: Sequence[tuple[Change, Search]], workers: int, progress: Progress) -> None:
        while trials := [(change, search, copies) for change, search in searches for copies in search.next_round()]:
            outcomes = self._play_all([_Run(change, copies=copies) for change, _, copies in trials], workers, progress)
            for (_, search, copies), outcome in zip(trials, outcomes, strict=True):
                assert outcome.trial
                search.trials[copies] = outcome.trial

    def _play_all(self, runs: Sequence[_Run], workers: int, progress: Progress) -> list[_Outcome]:
        earlier, self._runs_done = self._runs_done, self._runs_done + len(runs)
        tasks = [partial(self._outcome_of, run) for run in runs]
        return run_all(tasks, workers, lambda done: progress(earlier + done, self._runs_done))

    def _outcome_of(self, run: _Run, progress: Callable[[float], None]) -> _Outcome:
        return asyncio.run(self._play(run, progress))

    async def _play(self, run: _Run, progress: Callable[[float], None]) -> _Outcome:
        recorded, change = self._recorded, self._with_copies(run.change, run.copies)
        end = max(recorded.end, self._until or 0, *(recorded.start + step.at for step in change.steps))
        rerun = Rerun(
            change.applied_to(self._workload, self._flags.scheduler_names),
            replace(change.policy or recorded.policies[0][1], flags=self._flags),
            self._record.opening,
            lambda now: progress(min(1, (now - recorded.start) / max(1, end - recorded.start))),
        )
        await rerun.play(recorded.end)
        fidelity = None if change else comparison.fidelity(recorded, rerun.timeline)
        await rerun.play(end)
        # A what-if that has decided otherwise than the record is not cut off in the middle of what it does.
        if change and self._until is None and rerun.timeline.digest != recorded.digest:
            await rerun.play_out({life.first.key for life in recorded.pods if life.bound is not None})
        # A job that the record never saw start would otherwise seem to wait longer, the longer this run went on.
        horizons = {job: end for job, wait in self._before.waits.items() if not wait.started}
        after = Measures(rerun.timeline, recorded.end, self._pool_label, horizons)
        report = report_of(rerun.timeline, rerun.cache, self._record.window.origin) if run.with_report else None
        return _Outcome(comparison.compare(self._before, after), report, fidelity, self._trial(rerun, after, run))

    def _with_copies(self, change: Change, copies: int) -> Change:
        if not (self._target and copies):
            return change
        clones = change.cloned_nodes
        more = {self._target.node: clones.get(self._target.node, 0) + copies}
        return dataclasses.replace(change, cloned_nodes=clones | more)

    def _trial(self, rerun: Rerun, measures: Measures, run: _Run) -> Trial | None:
        if not self._target:
            return None
        waits = [each for each in measures.waits.values() if self._queues is None or each.queue in self._queues]
        saturated = has_spare_nodes(rerun.timeline, self._target.node, run.copies)
        return Trial(percentile(waits, self._target.percentile) or 0, saturated)

    def _target_queues(self) -> set[str] | None:
        """Return the target's queue and those below it, or None if all count."""
        if not (self._target and (name := self._target.queue)):
            return None
        parents = {life.last.name: life.last.parent for life in self._recorded.lives(Queue)}
        found = {name}
        while below := {queue for queue, parent in parents.items() if parent in found} - found:
            found |= below
        if not any(wait.queue in found for wait in self._before.waits.values()):
            raise BadInput(f"the log has no job in a queue {name!r}{suggest(name, parents.keys() - found)}", "--queue")
        return found
