"""From a scenario's files to the workload that the fake plays."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from msgspec.structs import replace

from ...events.cluster import Node
from ...events.errors import BadInput, suggest
from ...events.objects import AnyObject
from ...events.pods import Pod
from ...events.policy import Flags, Policy
from ...events.storage import Claim, StorageClass
from ...events.time import LONGEST, Millis
from ...events.workload import EPOCH, JOB, Apply, Configure, Delete, Step, Submit, Workload
from ..manifests import API_KINDS, Document, kind_of, parse_documents, read_documents
from .admission import Priorities, bare_namespace, built_in_objects
from .agenda import Agenda
from .directions import COPY_NUMBER, OF_PODS, OF_VOLUMES, TIMING, Directions, find, mentions, numbered
from .expectations import Expectation, read_expectation
from .job_reader import read_job
from .objects import ObjectReader, looks_elsewhere, with_hostname
from .pods import renamed
from .store import Store
from .world import playing_order

ReadPolicy: TypeAlias = Callable[[str, str, int], Policy]
_Timed: TypeAlias = tuple[Apply | Submit, Millis | None]
"""A step, and when its object is deleted."""

CONFIG_KEY = "volcano-scheduler.conf"
MOST_OBJECTS = 2_000_000
"""Of a whole scenario, counting every copy and every Job's pods."""

_MEANINGFUL = {Pod.kind: OF_PODS, JOB: OF_PODS, Claim.kind: OF_VOLUMES, StorageClass.kind: OF_VOLUMES}
_KNOWN_KINDS = ("Job", "RuntimeClass", "ConfigMap", "Expect", *(api.api_kind for api in API_KINDS.values()))


@dataclasses.dataclass(frozen=True)
class Scenario:
    workload: Workload
    policy: Policy | None
    """The configuration at time 0. Later ones are steps of the workload."""
    expectations: tuple[Expectation, ...]
    """Earliest first."""
    warnings: tuple[str, ...]


def load_scenario(paths: Sequence[str], read_policy: ReadPolicy, start: Millis = EPOCH) -> Scenario:
    """Raises BadInput."""
    return _Loader(read_documents(paths), read_policy).scenario(start)


def parse_scenario(text: str, file: str, read_policy: ReadPolicy, start: Millis = EPOCH) -> Scenario:
    """Raises BadInput."""
    return _Loader(parse_documents(text, file), read_policy).scenario(start)


def standing_objects(paths: Sequence[str], read_policy: ReadPolicy) -> tuple[list[AnyObject], Policy | None, list[str]]:
    """The last version of every object, with defaults but no controller played; the last policy; the warnings."""
    loader = _Loader(read_documents(paths), read_policy, plays_jobs=False)
    steps = sorted(loader.steps, key=playing_order)
    given = [step.object for step in steps if isinstance(step, Apply)]
    policy = next((step.policy for step in reversed(steps) if isinstance(step, Configure)), None)
    namespaces = map(bare_namespace, dict.fromkeys(each.namespace for each in given if each.namespace))
    store = Store(Agenda(EPOCH), (each.uid for each in given if each.uid))
    priorities = Priorities(store)
    for each in (*built_in_objects(Flags().default_queue), *namespaces, *given):
        store.remove(each.kind, each.key)
        store.apply(priorities.admit(each) if isinstance(each, Pod) else each)
    return ([each for table in store.tables.values() for each in table.values()], policy, list(loader.reader.warnings))


class _Loader:
    """Slims each document as it is read, so that a large dump is never held whole."""

    def __init__(self, documents: Iterable[Document], read_policy: ReadPolicy, plays_jobs: bool = True) -> None:
        self.steps: list[Step] = []
        self.reader = ObjectReader()
        self._read_policy = read_policy
        self._plays_jobs = plays_jobs
        self._expectations: list[Expectation] = []
        self._postponed: list[tuple[str, Document]] = []
        self._skipped: set[str] = set()
        self._applied: set[tuple[str, str, Millis]] = set()
        self._size = 0
        self._unmade: list[tuple[int, Document, Iterator[_Timed]]] = []
        for document in documents:
            self._take(document)
        for kind, document in self._postponed:
            self._add(kind, document)
        self._make_copies()
        self.reader.warn_of_missing_priorities()

    def scenario(self, start: Millis) -> Scenario:
        first = [step.policy for step in self.steps if isinstance(step, Configure) and not step.at]
        steps = [step for step in self.steps if step.at or not isinstance(step, Configure)]
        return Scenario(
            workload=Workload(steps=_in_virtual_time(steps, start), start=start),
            policy=first[-1] if first else None,
            expectations=tuple(sorted(self._expectations, key=lambda each: each.at)),
            warnings=tuple(self.reader.warnings),
        )

    def _take(self, document: Document) -> None:
        body = document.body
        api_kind, version = body.get("kind"), str(body.get("apiVersion") or "")
        if not isinstance(api_kind, str) or not api_kind:
            raise _no_kind(document)
        if api := kind_of(version, api_kind):
            if looks_elsewhere(api.kind, body):
                self._postponed.append((api.kind, document))
            else:
                self._add(api.kind, document)
        elif api_kind == "Job" and (version.startswith("batch.volcano.sh/") or find(body, "spec", "tasks")):
            if self._plays_jobs:
                self._postponed.append((JOB, document))
            else:
                self._skip(document, "Jobs", ": no controller is played, so only pods that are given count")
        elif api_kind == "Expect":
            self._expectations.append(read_expectation(document))
        elif api_kind == "RuntimeClass":
            Directions(document).warn_of_strays((), self.reader.warn)
            self.reader.note_runtime_class(document)
        elif api_kind == "ConfigMap":
            self._add_policy(document)
        else:
            self.reader.note_owner(document)
            what = f"objects of kind {api_kind}" + (f" ({version})" if version else "")
            self._skip(document, what, _kind_hint(api_kind))

    def _skip(self, document: Document, what: str, why: str = "") -> None:
        if what not in self._skipped:
            self._skipped.add(what)
            self.reader.warn(document, f"{what} are skipped{why}", "kind")

    def _add_policy(self, document: Document) -> None:
        text = find(document.body, "data", CONFIG_KEY)
        if text is None:
            self._skip(document, f"ConfigMaps without the key {CONFIG_KEY}")
            return
        if not isinstance(text, str):
            raise document.error(f"{CONFIG_KEY} must be text; put `|` after the colon", "data", CONFIG_KEY)
        directions = Directions(document)
        directions.warn_of_strays(("at",), self.reader.warn)
        policy = self._read_policy(text, *document.embedded("data", CONFIG_KEY))
        self.steps.append(Configure(at=directions.duration("at") or 0, policy=policy))

    def _add(self, kind: str, document: Document) -> None:
        document = self._with_name(document)
        directions = Directions(document)
        directions.warn_of_strays(TIMING + _MEANINGFUL.get(kind, ()), self.reader.warn)
        replicas, every = directions.replicas(), directions.duration("every") or 0
        if replicas and (replicas - 1) * every > LONGEST:
            raise directions.error("every", "the last copy would come after more than 100 years")
        if replicas is None:
            step, delete_at = self._read(kind, document)
            self._count(step, 1, document)
            self._place(step, delete_at, document)
        elif replicas:
            copies = self._copies(kind, document, replicas, every)
            first = next(copies)
            self._count(first[0], replicas, document)
            self._unmade.append((len(self.steps), document, chain([first], copies)))

    def _copies(self, kind: str, document: Document, replicas: int, every: Millis) -> Iterator[_Timed]:
        # A selector that takes its value from the Job's name differs from copy to copy, as `$(i)` does.
        varies = mentions(document.body, COPY_NUMBER) or (kind == JOB and mentions(document.body, "LabelKeys"))
        for number in range(replicas):
            if varies or not number:
                step, delete_at = self._read(kind, _copy_of(document, number))
                name = _subject(step).name.rpartition("-")[0]
            yield _copy(step, f"{name}-{number}", step.at + number * every), delete_at

    def _make_copies(self) -> None:
        """Only once all are counted, so that too many are refused at once. They keep their document's place."""
        singles, self.steps, taken = self.steps, [], 0
        for place, document, copies in self._unmade:
            self.steps += singles[taken:place]
            taken = place
            for step, delete_at in copies:
                self._place(step, delete_at, document)
        self.steps += singles[taken:]

    def _with_name(self, document: Document) -> Document:
        stem = find(document.body, "metadata", "generateName")
        if not isinstance(stem, str) or find(document.body, "metadata", "name"):
            return document
        metadata = document.body["metadata"] | {"name": f"{stem}{self._size:05d}"}
        return dataclasses.replace(document, body=document.body | {"metadata": metadata})

    def _read(self, kind: str, document: Document) -> _Timed:
        directions = Directions(document)
        at, delete_at = directions.duration("at") or 0, directions.duration("delete-at")
        if delete_at is not None and delete_at < at:
            raise directions.error("delete-at", "it is before the object's `at`; both count from the start")
        if kind == JOB:
            return Submit(at=at, job=read_job(document, at, self.reader)), delete_at
        read, behaviour = self.reader.read(kind, document, at)
        return Apply(at=at, object=read, behaviour=behaviour), delete_at

    def _count(self, step: Apply | Submit, copies: int, document: Document) -> None:
        pods = sum(task.replicas for task in step.job.tasks) if isinstance(step, Submit) else 0
        self._size += copies * (1 + pods)
        if self._size > MOST_OBJECTS:
            raise document.error(f"with this, the scenario passes the limit of {MOST_OBJECTS:,} objects and pods")

    def _place(self, step: Apply | Submit, delete_at: Millis | None, document: Document) -> None:
        subject = _subject(step)
        kind, key = JOB if isinstance(step, Submit) else subject.kind, subject.key
        if isinstance(step, Apply) and isinstance(subject, Node):
            step = replace(step, object=with_hostname(subject))
        if delete_at is not None:
            self.steps.append(Delete(at=delete_at, kind=kind, key=key))
            if step.at >= delete_at:
                self.reader.warn(document, "what is due at or after its delete-at is never applied")
                return
        if (kind, key, step.at) in self._applied:
            self.reader.warn(document, f"this replaces an earlier {document.body['kind']} of its name and time")
        self._applied.add((kind, key, step.at))
        self.steps.append(step)


def _no_kind(document: Document) -> BadInput:
    if "actions" in document.body or "tiers" in document.body:
        return document.error("this is a bare scheduler configuration; give it with --scheduler-conf")
    for key in document.body:
        if key != "kind" and suggest(key, ["kind"]):
            return document.error(f"this object has no kind, but has {key}; did you mean kind?", key)
    return document.error("this object has no kind", "kind")


def _kind_hint(api_kind: str) -> str:
    if api := kind_of(None, api_kind):
        return f"; did you mean apiVersion {api.api_version}?"
    return "" if api_kind in _KNOWN_KINDS else suggest(api_kind, _KNOWN_KINDS)


def _subject(step: Apply | Submit) -> AnyObject:
    return step.object if isinstance(step, Apply) else step.job.group


def _with_subject(step: Apply | Submit, **changes: object) -> Apply | Submit:
    if isinstance(step, Apply):
        return replace(step, object=replace(step.object, **changes))
    return replace(step, job=replace(step.job, group=replace(step.job.group, **changes)))


def _copy_of(document: Document, number: int) -> Document:
    body = numbered(document.body, str(number))
    if isinstance(name := find(body, "metadata", "name"), str | int) and name != "":
        body["metadata"]["name"] = f"{name}-{number}"
    return dataclasses.replace(document, body=body)


def _copy(step: Apply | Submit, name: str, at: Millis) -> Apply | Submit:
    if isinstance(step, Apply) and isinstance(step.object, Pod):
        return replace(step, at=at, object=renamed(step.object, name))
    return replace(_with_subject(step, name=name, uid="", created=0), at=at)


def _in_virtual_time(steps: list[Step], start: Millis) -> tuple[Step, ...]:
    """A dump's own dates give way to `at`. Those at time 0 keep their order, a millisecond apart."""
    dates = {_subject(step).created for step in steps if isinstance(step, Apply | Submit) and not step.at}
    created = {date: start - rank for rank, date in enumerate(sorted(dates - {0}, reverse=True))}

    def redated(step: Step) -> Step:
        if not isinstance(step, Apply | Submit):
            return step
        subject = _subject(step)
        if isinstance(subject, Pod) and subject.scheduled:
            step = _with_subject(step, scheduled=None)
        return _with_subject(step, created=0 if step.at else created[subject.created]) if subject.created else step

    return tuple(map(redated, steps))
