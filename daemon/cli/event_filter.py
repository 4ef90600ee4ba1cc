"""Picks out the events that concern one object."""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from ...adapters.manifests.kinds import API_KINDS
from ...events.batch import PodGroup, Queue
from ...events.cluster import Node
from ...events.commands import Admit, BindVolumes, Command, Evict, RevertVolumes
from ...events.errors import BadInput, suggest
from ...events.events import Answered, Changed, Decided, Deleted, Event, FoundUnreadable
from ...events.objects import AnyObject
from ...events.pods import Pod
from ...events.storage import PVC

_JOB = "job"
_MOST_SUGGESTIONS = 20_000
_SPELLINGS = {
    **{name.lower(): api.kind for api in API_KINDS.values() for name in (api.kind, api.api_kind, api.plural)},
    "pvc": PVC.kind,
    "pv": "volume",
    _JOB: _JOB,
}


class ObjectFilter:
    """Keeps the events that concern one object, or the objects that match a glob.

    It must see every event from the log's start, to learn which pods, groups and answers belong.
    """

    def __init__(self, written: str) -> None:
        spelling, _, name = written.partition("/")
        kind = _SPELLINGS.get(spelling.lower())
        if kind is None or not name:
            hint = suggest(spelling, _SPELLINGS) if name else ""
            raise BadInput(f"expected pod/NS/NAME, job/NS/NAME, node/NAME or the like{hint}", written)
        namespaced = kind == _JOB or API_KINDS[kind].namespaced
        self._kind = kind
        self._glob = f"default/{name}" if namespaced and "/" not in name else name
        self._uids: set[str] = set()
        self._jobs: set[str] = set()
        self._awaited: set[tuple[str, str]] = set()
        self._others: set[str] = set()
        self._found = False

    def check_found(self) -> None:
        """Raises BadInput, with the nearest name, if no event so far was about the object."""
        if not self._found:
            hint = suggest(f"{self._kind}/{self._glob}", (f"{self._kind}/{key}" for key in self._others))
            raise BadInput(f"the log has no {self._kind} {self._glob}{hint}", "--object")

    def keep(self, event: Event) -> Event | None:
        """Return the event if it concerns the object, or else None. Of a session, return the part that does."""
        match event:
            case Changed(object=changed) if self._concerns(changed):
                self._uids.add(changed.uid)
                return event
            case Deleted() | FoundUnreadable() if event.uid in self._uids or self._is(event.kind, event.key):
                return event
            case Answered() if (event.type, event.uid) in self._awaited:
                self._awaited.remove((event.type, event.uid))
                return event
            case Decided():
                commands = tuple(filter(self._touches, event.commands))
                job_states = tuple(each for each in event.job_states if each.job in self._jobs)
                self._awaited.update((each.type, each.uid) for each in commands)
                return replace(event, commands=commands, job_states=job_states) if commands or job_states else None
        return None

    def _is(self, kind: str, key: str) -> bool:
        if kind != self._kind:
            return False
        if matches := fnmatchcase(key, self._glob):
            self._found = True
        elif not self._found and len(self._others) < _MOST_SUGGESTIONS:
            self._others.add(key)
        return matches

    def _concerns(self, changed: AnyObject) -> bool:
        named = self._is(changed.kind, changed.key)
        if isinstance(changed, PodGroup):
            named = named or self._is(Queue.kind, changed.queue) or self._names_job(changed)
            if named:
                self._jobs.add(changed.key)
        elif isinstance(changed, Pod):
            job = f"{changed.namespace}/{changed.group}"
            if named:
                self._jobs.add(job)
            member = self._kind == _JOB and (job in self._jobs or self._is(_JOB, job))
            return named or member or self._is(Node.kind, changed.node)
        return named

    def _names_job(self, group: PodGroup) -> bool:
        names = (group.name, group.owner.name) if group.owner else (group.name,)
        return any(self._is(_JOB, f"{group.namespace}/{name}") for name in names)

    def _touches(self, command: Command) -> bool:
        if command.uid in self._uids:
            return True
        match command:
            case Admit():
                return command.job in self._jobs
            case Evict() if command.for_job in self._jobs:
                return True
            case BindVolumes() if any(self._is(PVC.kind, each.claim.key) for each in command.volumes):
                return True
            case RevertVolumes() if any(self._is(PVC.kind, each.key) for each in command.claims):
                return True
        return self._is(Node.kind, command.node)
