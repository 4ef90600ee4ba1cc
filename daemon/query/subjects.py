"""From what a person typed to one object's life."""

import difflib
from bisect import bisect_left
from typing import NamedTuple

from ...adapters.history import HistoryStore
from ...events.errors import BadInput
from ...events.history import Life
from ...events.time import SECOND, Millis, format_instant
from ...projections.history.rows import subject_of
from .figures import has_come
from .past import ALWAYS
from .questions import FORMS, NotFound

_SPELLINGS = {
    "pod": ("pod", "po"),
    "group": ("job", "vcjob", "vj", "podgroup", "pg", "group", "pytorchjob", "raycluster"),
    "claim": ("claim", "pvc", "persistentvolumeclaim"),
    "queue": ("queue", "q"),
    "node": ("node", "no"),
}
_KINDS = {word + plural: kind for kind, words in _SPELLINGS.items() for word in words for plural in ("", "s")}
_CLUSTER_WIDE = ("queue", "node")
_NEIGHBOURS = 300


class Found(NamedTuple):
    life: Life
    namesakes: list[Life]


def parse_subject(subject: str) -> tuple[str, str]:
    """The kind and the key. Without a namespace it is `default`."""
    word, _, key = storable(subject).partition("/")
    kind, parts = _KINDS.get(word.lower()), key.split("/")
    if kind is None or not all(parts) or len(parts) > (1 if kind in _CLUSTER_WIDE else 2):
        raise BadInput(f"{subject!r} names no object; write {FORMS}")
    return kind, key if kind in _CLUSTER_WIDE or len(parts) == 2 else f"default/{key}"


def storable(text: str) -> str:
    """An argument that is not UTF-8 reaches Python as halves of surrogate pairs, which SQLite refuses."""
    return text.encode(errors="replace").decode()


def find(store: HistoryStore, kind: str, key: str, at: Millis, uid: str | None) -> Found:
    """The object that had the name then, or else the last that had it before."""
    word = _SPELLINGS[kind][0]
    lives = _jobs_called(store, key) if kind == "group" else store.named(kind, key)
    if not lives and (unreadable := store.facts(subject_of(kind, key), ALWAYS, at, 1, "changed")):
        raise NotFound(f"{word} {key} is not scheduled, as it {unreadable[0].detail}")
    if not lives:
        raise NotFound(f"the log has no {word} {key}{_nearest(store, kind, key)}")
    meant = [life for life in lives if not uid or life.uid == uid]
    if not meant:
        uids = ", ".join(life.uid for life in lives[-5:])
        raise NotFound(f"no {word} {key} has the UID {uid}; the latest have {uids}")
    earlier = [life for life in meant if life.seen <= at]
    if not earlier:
        asked, first = map(_exactly, (at, meant[0].seen))
        raise NotFound(f"{word} {key} did not exist at {asked}; it appears at {first}")
    life = max(earlier, key=lambda each: (not has_come(each.gone, at), each.id))
    return Found(life, [each for each in lives if each is not life])


def _exactly(at: Millis) -> str:
    return format_instant(at).replace("Z", f".{at % SECOND:03}Z") if at % SECOND else format_instant(at)


def _jobs_called(store: HistoryStore, key: str) -> list[Life]:
    """By the group's name or its owner's; else by a pod's or its owner's. A pod stands in for a missing group."""
    if groups := {life.id: life for life in store.named("group", key) + store.owned_by("group", key)}:
        return [groups[each] for each in sorted(groups)]
    pods = store.owned_by("pod", key) or store.named("pod", key) or store.pods_of(key)
    jobs = dict.fromkeys(pod.job for pod in pods if pod.job)
    return [life for job in jobs for life in store.named("group", job)] or [p for p in pods if p.key == pods[0].key]


def _nearest(store: HistoryStore, kind: str, key: str) -> str:
    word, name = _SPELLINGS[kind][0], key.rpartition("/")[2]
    known = store.names(kind)
    latest = known[-_NEIGHBOURS:]
    known.sort()
    # Comparing with each of a million names would take minutes.
    place = bisect_left(known, key)
    containing = [each for each in known if name.lower() in each.rpartition("/")[2]][:_NEIGHBOURS]
    pool = {*latest, *known[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS], *containing}

    def likeness(each: str) -> float:
        same_namespace = each.rpartition("/")[0] == key.rpartition("/")[0]
        return difflib.SequenceMatcher(None, name, each.rpartition("/")[2]).ratio() + 0.01 * same_namespace

    scored = sorted((-likeness(each), each) for each in pool)
    near = [each for score, each in scored if -score >= 0.6 or each in containing][:3]
    if near:
        return f"; did you mean {' or '.join(f'{word}/{each}' for each in near)}?"
    if scored:
        return f"; the nearest of its {len(known):,}: {', '.join(f'{word}/{each}' for _, each in scored[:3])}"
    return f", nor any other {word}"
