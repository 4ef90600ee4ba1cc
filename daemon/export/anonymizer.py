"""Rewrites a log's entries so that they hold no original name, and still replay."""

from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from ...events.batch import PodGroup
from ...events.devices import ResourceSlice
from ...events.events import SESSION, SNAPSHOT, Decided, Entry
from ...events.pods import Pod, Shape, interned
from ...projections.cache import Cache
from ...projections.run_times import family_of, name_pattern
from ...projections.snapshot import restore, take_snapshot
from ..scheduler.decide import decide
from .names import Names
from .rules import RULES, Rule

T = TypeVar("T")


class Anonymizer:
    """`study` every entry, then `rewrite` the same ones in the same order."""

    def __init__(self) -> None:
        self.unfaithful: list[int] = []
        """The positions of the sessions whose commands do not follow from the rewritten log."""
        self._names = Names()
        self._shapes: dict[str, Shape] = {}
        self._cache: Cache | None = None
        self._opened = False

    def study(self, entry: Entry) -> None:
        if entry.kind != SNAPSHOT or not self._opened:
            self._mapped(tuple(entry.events))
        self._opened = True

    def rewrite(self, entry: Entry) -> Entry:
        if self._cache is None:
            self._names.settle()
            self._shapes.clear()
            if entry.kind == SNAPSHOT:
                self._cache = self._opening(entry)
                return take_snapshot(self._cache)
            self._cache = Cache()
        if entry.kind == SNAPSHOT:
            self._cache.apply(entry)
            return take_snapshot(self._cache)
        events = self._mapped(tuple(entry.events))
        if entry.kind == SESSION and isinstance(recorded := events[0], Decided):
            events = (self._decided_again(self._cache, recorded, entry),)
        rewritten = Entry(entry.kind, entry.at, events)
        self._cache.apply(rewritten)
        return rewritten

    def _decided_again(self, state: Cache, recorded: Decided, entry: Entry) -> Decided:
        """Reasons are put into words from names, so only deciding again can give the new ones."""
        decided = decide(state, entry.at)
        if decided.commands == recorded.commands:
            return replace(decided, engine=recorded.engine)
        self.unfaithful.append(entry.position)
        return recorded

    def _opening(self, snapshot: Entry) -> Cache:
        state = restore(Entry(SNAPSHOT, snapshot.at, self._mapped(tuple(snapshot.events))))
        for job_state in decide(state, snapshot.at).job_states if state.complete else ():
            job = state.jobs[job_state.job]
            if job.state.reason and job_state.reason and job.state.reason.cause == job_state.reason.cause:
                job.state = replace(job.state, reason=job_state.reason)
        return restore(take_snapshot(state))

    def _mapped(self, value: T) -> T:
        if isinstance(value, tuple):
            return tuple(map(self._mapped, value))  # type: ignore[return-value]
        if isinstance(value, Shape):
            if value.key not in self._shapes:
                self._shapes[value.key] = interned(self._by_field(value))
            return self._shapes[value.key]  # type: ignore[return-value]
        if isinstance(value, ResourceSlice):
            return self._with_answers(value)  # type: ignore[return-value]
        # Aliases have no patterns, so a job takes the pattern of its name along, to be aliased as a whole.
        if isinstance(value, PodGroup):
            return self._by_field(replace(value, family=family_of(value)))  # type: ignore[no-any-return]
        if isinstance(value, Pod):
            return self._by_field(replace(value, family=value.family or name_pattern(value.name)))  # type: ignore[no-any-return]
        return self._by_field(value) if isinstance(value, msgspec.Struct) else value

    def _with_answers(self, original: ResourceSlice) -> ResourceSlice:
        mapped: ResourceSlice = self._by_field(original)
        answers = (self._names.device_selector.answers(original.driver, device) for device in original.devices)
        devices = zip(mapped.devices, answers, strict=True)
        return replace(mapped, devices=tuple(replace(each, attributes=(*each.attributes, *it)) for each, it in devices))

    def _by_field(self, struct: Any) -> Any:
        changes = {}
        for field, rule in plan_for(struct.__class__):
            if value := getattr(struct, field):
                changes[field] = rule(self._names, value, struct) if rule else self._mapped(value)
        return replace(struct, **changes)


@cache
def plan_for(struct: type[msgspec.Struct]) -> list[tuple[str, Rule | None]]:
    """Return the fields that hold text, with their rules, and those that hold other structs."""
    described = inspect.type_info(struct)
    assert isinstance(described, inspect.StructType)
    plan: list[tuple[str, Rule | None]] = []
    for field in described.fields:
        found = list(leaves(field.type))
        if any(isinstance(each, inspect.StrType | inspect.AnyType) for each in found):
            if field.name not in RULES.get(struct, ()):
                raise LookupError(f"{struct.__name__}.{field.name} holds text, and has no rule to anonymize it")
            plan.append((field.name, RULES[struct][field.name]))
        elif any(isinstance(each, inspect.StructType) for each in found):
            plan.append((field.name, None))
    return plan


def leaves(described: inspect.Type) -> Iterator[inspect.Type]:
    """Yield the types in a type, down to structs. What this cannot look into counts as any."""
    match described:
        case inspect.UnionType(types=inner) | inspect.TupleType(item_types=inner):
            for each in inner:
                yield from leaves(each)
        case inspect.VarTupleType():
            yield from leaves(described.item_type)
        case inspect.StructType() | inspect.StrType() | inspect.LiteralType() | inspect.EnumType():
            yield described
        case inspect.IntType() | inspect.BoolType() | inspect.FloatType() | inspect.NoneType():
            yield described
        case _:
            yield inspect.AnyType()
