"""What a queue has used of late and what is left of its budget, as the scheduler counts them, and in words."""

from collections.abc import Iterator

from ...events.annotations import BUDGET
from ...events.resources import Amounts
from ...events.time import HOUR, format_instant
from ...projections.past_use import FAIRSHARE, PARTS, use_of
from ..scheduler.framework.queues import QueueState
from ..scheduler.framework.session import Session
from ..scheduler.framework.verdicts import Standing
from ..scheduler.plugins.fairshare import FairShare
from .answers import Numbers
from .answers.queues import BudgetUse, NamespaceUse, QueueRow, RecentUse
from .figures import format_number, format_numbers, instant, numbers, seconds, span


def recent_use(session: Session, queue: QueueState, standing: Standing | None) -> RecentUse | None:
    if not (half_life := session.switches.usage_half_life):
        return None
    average = session.cache.past_use.average(queue.name, session.now)
    return RecentUse(
        half_life=seconds(half_life),
        hours=numbers(use_of(average, half_life, HOUR)),
        average=numbers({name: amount // PARTS for name, amount in average.items()}),
        share=standing.past_share if standing else 0,
    )


def namespace_uses(session: Session, queue: QueueState) -> list[NamespaceUse]:
    """Return the queue's namespaces in the order in which fairshare serves them."""
    plugin, past = session.tiers.named(FAIRSHARE), session.cache.past_use
    if not isinstance(plugin, FairShare) or (resource := plugin.resource_of(queue)) is None:
        return []

    def number(amounts: Amounts) -> float:
        return numbers(amounts, pods=True).get(resource, 0)

    rows = []
    for namespace in past.namespaces(queue.name):
        average = past.average(queue.name, session.now, namespace)
        hours, used = use_of(average, past.namespace_half_life or 0, HOUR), past.held(queue.name, namespace)
        if average or namespace in past.demands.get(queue.name, ()):
            rows.append(NamespaceUse(namespace=namespace, resource=resource, hours=number(hours), used=number(used)))
    return sorted(rows, key=lambda row: (row.hours, row.used))


def budget_use(session: Session, queue: QueueState) -> BudgetUse | None:
    past = session.cache.past_use
    if not (budget := past.budgets.get(queue.name)):
        return None
    term, spent = past.term(queue.name, session.now), past.spending(queue.name, session.now).spent
    return BudgetUse(
        hours=numbers(budget.hours, pods=True),
        period=budget.period,
        spent=numbers({name: spent.get(name, 0) // HOUR for name in budget.hours}, pods=True),
        is_spent=term.spent_at <= session.now,
        runs_out=instant(term.spent_at) if session.now < term.spent_at < term.end else None,
        renews=instant(term.end),
    )


def budget_warnings(session: Session, queue: QueueState) -> Iterator[str]:
    past = session.cache.past_use
    if fault := past.faults.get(queue.name):
        yield f"Its {BUDGET} annotation has no effect: {fault}."
    if budget := past.budgets.get(queue.name):
        for name in sorted(budget.hours.keys() - session.cache.nodes.total.keys()):
            yield f"Its budget names {name}, which no node has."
    for level in queue.lineage if queue.over_budget else ():
        if level.name in past.budgets and (term := past.term(level.name, session.now)).spent_at <= session.now:
            whose = "Its budget" if level is queue else f"The budget of queue {level.name}"
            yield f"{whose} is spent: until {format_instant(term.end)} it goes last and counts as borrowing."


def use_in_words(row: QueueRow, namespace: str | None = None) -> Iterator[str]:
    """Yield a sentence for each policy that is on. With a namespace, the other namespaces are only counted."""
    if recent := row.recent_use:
        average = format_numbers(_rounded(recent.average)) or "nothing"
        yield (
            f"Queue {row.name} has held {average} on average, with a half-life of {span(recent.half_life)}. "
            f"That adds {recent.share:.2f} to its share when queues are put in order."
        )
    if budget := row.budget:
        parts = (
            f"{format_number(name, budget.spent[name])} of {format_number(name, hours)} {name}-hours"
            for name, hours in budget.hours.items()
        )
        yield f"Queue {row.name} has spent {' and '.join(parts)} of its budget per {budget.period}."
    for place, each in enumerate(row.namespaces, 1):
        if namespace in (None, each.namespace):
            yield (
                f"Namespace {each.namespace} has used {format_number(each.resource, each.hours)} {each.resource}-hours "
                f"of late, and is number {place} of {len(row.namespaces)} in queue {row.name}."
            )
    yield from (f"Queue {row.name}: {warning}" for warning in row.warnings)


def _rounded(amounts: Numbers) -> Numbers:
    return {name: rounded for name, number in amounts.items() if (rounded := round(number, 2))}
