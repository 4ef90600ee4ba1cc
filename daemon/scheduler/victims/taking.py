"""Evicting on trial, one bundle after another."""

from collections.abc import Callable, Iterable

from ....projections.tasks import Task
from ..hooks import Bid
from ..session import Session, Step
from .rules import Bundle, Rules


def evict(session: Session, bundles: Iterable[Bundle]) -> None:
    for bundle in bundles:
        for task in bundle.tasks:
            session.take(Step.EVICT, task)


def evict_until(
    rules: Rules,
    bid: Bid,
    tier: int,
    victims: list[Task],
    helps: Callable[[Task], bool],
    done: Callable[[], bool],
    largest: int | None = None,
) -> list[Bundle] | None:
    """Evict those that help, in order, until done. Where gangs are kept whole, surplus pods go before any gang.

    A bundle of more than `largest` pods is passed over.
    """
    session = rules.session
    taken: list[Bundle] = []
    if done():
        return taken
    for may_break in (False, True) if rules.keeps_gangs_whole else (True,):
        for task in victims:
            if task.pod.uid in session.evicted or not helps(task):
                continue
            if not may_break and not session.job(task.job).can_spare(task):
                continue
            bundle = rules.bundle(bid, task, tier)
            if bundle and (largest is None or _joined_size(bundle) <= largest):
                evict(session, [bundle])
                taken.append(bundle)
                if done():
                    return taken
    return None


def _joined_size(bundle: Bundle) -> int:
    return len(bundle.tasks) + (len(bundle.job.evicted) if bundle.whole else 0)


def join_gangs(bundles: list[Bundle]) -> list[Bundle]:
    """A gang that is taken whole takes in its surplus pods that went earlier: it is spared whole or not at all."""
    wholes = {bundle.job.key for bundle in bundles if bundle.whole}
    joined = [bundle for bundle in bundles if not bundle.whole and bundle.job.key not in wholes]
    for whole in (bundle for bundle in bundles if bundle.whole):
        joined.append(whole._replace(tasks=tuple(t for b in bundles if b.job is whole.job for t in b.tasks)))
    return joined
