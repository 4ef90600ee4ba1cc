"""From a scenario's files to the workload that the fake plays."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias, cast

from msgspec.structs import replace

from ...events.cluster import Node
from ...events.devices import ResourceSlice
from ...events.errors import BadInput, suggest
from ...events.objects import AnyObject
from ...events.pods import Pod
from ...events.policy import Policy
from ...events.storage import PVC, StorageClass
from ...events.time import LONGEST, Millis
from ...events.workload import EPOCH, JOB, Apply, Configure, Delete, Job, PodSet, PodSetKind, Step, Submit, Workload
from ..manifests import API_KINDS, Document, find, kind_of, parse_documents, read_documents
from ..manifests.cards import holds_card_config
from ..manifests.scheduler_conf import configuration_key
from .annotations import (
    COPY_NUMBER,
    OF_BATCH_JOBS,
    OF_PODS,
    OF_SERVICES,
    OF_VOLUMES,
    TIMING,
    Annotations,
    mentions,
    numbered,
)
from .expectations import Expectation, read_expectation
from .job_reader import read_job
from .objects import ObjectReader, looks_elsewhere, with_hostname
from .pod_set_reader import API_GROUPS, has_finished, read_pod_set
from .pods import renamed
from .world import playing_order

ReadPolicy: TypeAlias = Callable[[str, str, int], Policy]
_Timed: TypeAlias = tuple[Apply | Submit, Millis | None]
"""A step, and when its object is deleted."""

MOST_OBJECTS = 2_000_000
"""Of a whole scenario, counting every copy and every Job's pods."""

_MEANINGFUL = {
    **dict.fromkeys(API_GROUPS, OF_SERVICES),
    "Job": OF_BATCH_JOBS,
    **dict.fromkeys((Pod.kind, JOB), OF_PODS),
    **dict.fromkeys((PVC.kind, StorageClass.kind, ResourceSlice.kind), OF_VOLUMES),
}
_OPERATOR_HINT = (
    ", as their controller is not played. To simulate one, write it as a Volcano Job with one task for each pod"
    " template, or give the Pods and the PodGroup that its controller makes"
)
_KNOWN_KINDS = (*API_GROUPS, "RuntimeClass", "Expect", *(api.api_kind for api in API_KINDS.values()))


@dataclasses.dataclass(frozen=True)
class Scenario:
    workload: Workload
    policy: Policy | None
    """The configuration at time 0. Later ones are steps of the workload."""
    expectations: tuple[Expectation, ...]
    """Earliest first."""
    warnings: tuple[str, ...]


def load_scenario(paths: Sequence[str], read_policy: ReadPolicy, start: Millis = EPOCH) -> Scenario:
    """Read the manifests of these files and folders. Raises BadInput."""
    return _Loader(read_documents(paths), read_policy).scenario(start)


def parse_scenario(text: str, file: str, read_policy: ReadPolicy, start: Millis = EPOCH) -> Scenario:
    """Read the manifests of a text, which errors place in `file`. Raises BadInput."""
    return _Loader(parse_documents(text, file), read_policy).scenario(start)


def load_steps(paths: Sequence[str], read_policy: ReadPolicy) -> tuple[list[Step], list[str]]:
    """Return the steps in playing order, with their objects' own dates, and the warnings. Raises BadInput."""
    loader = _Loader(read_documents(paths), read_policy)
    return sorted(loader.steps, key=playing_order), list(loader.reader.warnings)


class _Loader:
    """Slims each document as it is read, so that a large dump is never held whole."""

    def __init__(self, documents: Iterable[Document], read_policy: ReadPolicy) -> None:
        self.steps: list[Step] = []
        self.reader = ObjectReader()
        self._read_policy = read_policy
        self._expectations: list[Expectation] = []
        self._postponed: list[tuple[str, Document]] = []
        self._owners: set[tuple[str, str, str]] = set()
        """The kind, namespace and name of each controller that has pods in the files."""
        self._deployments: set[tuple[str, str, str]] = set()
        self._skipped: set[str] = set()
        self._applied: set[tuple[str, str, Millis]] = set()
        self._size = 0
        self._unmade: list[tuple[int, Document, Iterator[_Timed]]] = []
        for document in documents:
            self._take(document)
        for kind, document in self._postponed:
            if kind not in API_GROUPS or self._makes_pods(kind, document):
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
        if api_kind == "ConfigMap" and not holds_card_config(body):
            self._add_policy(document)
        elif api := kind_of(version, api_kind):
            if api.kind == Pod.kind:
                self._note_owners(body)
            if looks_elsewhere(api.kind, body):
                self._postponed.append((api.kind, document))
            else:
                self._add(api.kind, document)
        elif api_kind == "Job" and (version.startswith("batch.volcano.sh/") or find(body, "spec", "tasks")):
            self._postponed.append((JOB, document))
        elif api_kind in API_GROUPS and version.partition("/")[0] in (API_GROUPS[api_kind], ""):
            self.reader.note_owner(document)
            if find(body, "spec", "template", "spec", "containers"):
                self._postponed.append((api_kind, document))
            else:
                self._skip(document, f"{api_kind}s without a pod template")
            if api_kind == "Deployment":
                self._deployments.add(_identity(api_kind, body))
        elif api_kind == "Expect":
            self._expectations.append(read_expectation(document))
        elif api_kind == "RuntimeClass":
            Annotations(document).warn_of_strays((), self.reader.warn)
            self.reader.note_runtime_class(document)
        else:
            self.reader.note_owner(document)
            what = f"objects of kind {api_kind}" + (f" ({version})" if version else "")
            self._skip(document, what, _why_skipped(api_kind, body))

    def _note_owners(self, pod: dict[str, Any]) -> None:
        for kind, namespace, name in _owners_of(pod):
            self._owners.add((kind, namespace, name))
            if kind == "ReplicaSet":  # A Deployment names its ReplicaSets after itself and a hash.
                self._owners.add(("Deployment", namespace, name.rpartition("-")[0]))

    def _makes_pods(self, kind: str, document: Document) -> bool:
        """In a dump of a cluster, a controller's pods are there already, and must not be made a second time."""
        body = document.body
        made_already = _identity(kind, body) in self._owners or has_finished(body)
        return not made_already and self._deployments.isdisjoint(_owners_of(body))

    def _skip(self, document: Document, what: str, why: str = "") -> None:
        if what not in self._skipped:
            self._skipped.add(what)
            self.reader.warn(document, f"{what} are skipped{why}", "kind")

    def _add_policy(self, document: Document) -> None:
        key = configuration_key(document.body.get("data"))
        if key is None:
            self._skip(document, "ConfigMaps without a scheduler configuration")
            return
        if not isinstance(text := document.body["data"][key], str):
            raise document.error(f"{key} must be text; put `|` after the colon", "data", key)
        annotations = Annotations(document)
        annotations.warn_of_strays(("at",), self.reader.warn)
        policy = self._read_policy(text, *document.embedded("data", key))
        self.steps.append(Configure(at=annotations.duration("at") or 0, policy=policy))

    def _add(self, kind: str, document: Document) -> None:
        document = self._with_name(document)
        annotations = Annotations(document)
        annotations.warn_of_strays(TIMING + _MEANINGFUL.get(kind, ()), self.reader.warn)
        replicas, every = annotations.replicas(), annotations.duration("every") or 0
        if replicas and (replicas - 1) * every > LONGEST:
            raise annotations.error("every", "the last copy would come after more than 100 years")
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
        is_controller = kind == JOB or kind in API_GROUPS
        # A selector that takes its value from the Job's name differs from copy to copy, as `$(i)` does.
        varies = mentions(document.body, COPY_NUMBER) or (is_controller and mentions(document.body, "LabelKeys"))
        for number in range(replicas):
            if varies or not number:
                step, delete_at = self._read(kind, _copy_of(document, number))
                name = _subject(step).name.rpartition("-")[0]
            yield _copy(step, f"{name}-{number}", step.at + number * every), delete_at

    def _make_copies(self) -> None:
        """Make the copies, each in its document's place. All are counted first, so too many are refused at once."""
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
        annotations = Annotations(document)
        at, delete_at = annotations.duration("at") or 0, annotations.duration("delete-at")
        if delete_at is not None and delete_at < at:
            raise annotations.error("delete-at", "it is before the object's `at`; both count from the start")
        if kind == JOB:
            return Submit(at=at, job=read_job(document, at, self.reader)), delete_at
        if kind in API_GROUPS:
            return Submit(at=at, job=read_pod_set(cast("PodSetKind", kind), document, at, self.reader)), delete_at
        read, behaviour = self.reader.read(kind, document, at)
        return Apply(at=at, object=read, behaviour=behaviour), delete_at

    def _count(self, step: Apply | Submit, copies: int, document: Document) -> None:
        pods = _pod_count(step.job) if isinstance(step, Submit) else 0
        self._size += copies * (1 + pods)
        if self._size > MOST_OBJECTS:
            raise document.error(f"with this, the scenario passes the limit of {MOST_OBJECTS:,} objects and pods")

    def _place(self, step: Apply | Submit, delete_at: Millis | None, document: Document) -> None:
        subject = _subject(step)
        kind, key = step.job.kind if isinstance(step, Submit) else subject.kind, subject.key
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


def _identity(kind: str, body: dict[str, Any]) -> tuple[str, str, str]:
    return kind, str(find(body, "metadata", "namespace") or "default"), str(find(body, "metadata", "name"))


def _owners_of(body: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    references = find(body, "metadata", "ownerReferences")
    for each in references if isinstance(references, list) else ():
        yield str(find(each, "kind")), _identity("", body)[1], str(find(each, "name"))


def _pod_count(job: Job | PodSet) -> int:
    if isinstance(job, Job):
        return sum(task.replicas for task in job.tasks)
    return (job.completion and job.completion.successes) or job.replicas


def _why_skipped(api_kind: str, body: dict[str, Any]) -> str:
    if api_kind in API_GROUPS:
        return f"; did you mean apiVersion {API_GROUPS[api_kind]}/v1?"
    if api := kind_of(None, api_kind):
        return f"; did you mean apiVersion {api.api_version}?"
    is_custom = "." in str(body.get("apiVersion")).partition("/")[0]
    misspelt = "" if api_kind in _KNOWN_KINDS else suggest(api_kind, _KNOWN_KINDS)
    makes_pods = mentions(body.get("spec"), "containers") and (is_custom or api_kind in ("CronJob", "DaemonSet"))
    return _OPERATOR_HINT if makes_pods else misspelt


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
