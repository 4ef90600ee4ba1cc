"""From what a person typed to one object's life."""

import difflib
from bisect import bisect_left
from typing import NamedTuple

from ...adapters.history import HistoryStore
from ...events.errors import BadInput
from ...events.history import Life
from ...events.time import SECOND, Millis, format_instant
from ...projections.history.rows import subject_of
from .answers.log import Match
from .figures import has_come
from .past import ALWAYS, Past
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
_MOST_MATCHES = 20


class Found(NamedTuple):
    life: Life
    namesakes: list[Life]


def resolve_subject(past: Past, subject: str) -> tuple[str, str]:
    """Return the kind and the key that are meant. Raises `BadInput` if that is none, or more than one.

    The kind or the namespace may be left out where the rest is unique. The namespace `default` is tried first.
    """
    kind, key = split_subject(subject)
    parts = key.split("/")
    if not all(parts) or len(parts) > (1 if kind in _CLUSTER_WIDE else 2):
        raise BadInput(f"{subject!r} names no object; write {FORMS}")
    if kind in _CLUSTER_WIDE or (kind and len(parts) == 2):
        return kind, key
    if kind and _lives_called(past.store, kind, f"default/{key}"):
        return kind, f"default/{key}"
    meant = [match.subject for match in search(past, subject) if match.exact]
    if len(meant) > 1:
        raise BadInput(f"{subject!r} could be {' or '.join(meant[:5])}; write which")
    if not meant and not kind:
        raise BadInput(f"{subject!r} names no object; write {FORMS}")
    return split_subject(meant[0]) if meant else (kind, f"default/{key}")


def search(past: Past, text: str) -> list[Match]:
    """Return the objects whose names contain the text: those that it names exactly first, and jobs before pods."""
    kind, name = split_subject(text.strip().lower())
    matches = [
        Match(subject=f"{word}/{key}", kind=word, exact=f"/{key}".lower().endswith(f"/{name}"))
        for each in ([kind] if kind else ("group", "queue", "node", "claim", "pod"))
        for word in _SPELLINGS[each][:1]
        for key in past.store.search(each, name, past.at, _MOST_MATCHES)
    ]
    return sorted(matches, key=lambda match: not match.exact)[:_MOST_MATCHES]


def split_subject(subject: str) -> tuple[str, str]:
    """Return the kind that the text begins with, or an empty one, and the rest."""
    word, slash, key = subject.partition("/")
    return (_KINDS[word.lower()], key) if slash and word.lower() in _KINDS else ("", subject)


def _lives_called(store: HistoryStore, kind: str, key: str) -> list[Life]:
    return _jobs_called(store, key) if kind == "group" else store.named(kind, key)


def find(store: HistoryStore, kind: str, key: str, at: Millis, uid: str | None) -> Found:
    """Return the object that had the name then, or else the last that had it before."""
    word = _SPELLINGS[kind][0]
    lives = _lives_called(store, kind, key)
    if not lives and (unreadable := store.facts(subject_of(kind, key), ALWAYS, at, 1, "changed")):
        raise NotFound(f"{word} {key} is not scheduled, as it {unreadable[0].detail}")
    if not lives:
        raise NotFound(f"the log has no {word} {key}{_nearest(store, kind, key)}")
    # Each UID of a restarted job stands for the job.
    restarted = {life.key for life in lives if life.recurs and life.uid == uid}
    meant = [life for life in lives if not uid or life.uid == uid or life.key in restarted]
    if not meant:
        uids = ", ".join(life.uid for life in lives[-5:])
        raise NotFound(f"no {word} {key} has the UID {uid}; the latest have {uids}")
    earlier = [life for life in meant if life.seen <= at]
    if not earlier:
        asked, first = map(_exactly, (at, meant[0].seen))
        raise NotFound(f"{word} {key} did not exist at {asked}; it appears at {first}")
    life = max(earlier, key=lambda each: (not has_come(each.gone, at), each.id))
    return Found(life, [each for each in lives if each is not life and not (life.recurs and each.key == life.key)])


def _exactly(at: Millis) -> str:
    return format_instant(at).replace("Z", f".{at % SECOND:03}Z") if at % SECOND else format_instant(at)


def _jobs_called(store: HistoryStore, key: str) -> list[Life]:
    """Find jobs by a group's name or its owner's, and failing that by a pod's. A pod stands in for its group."""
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

    def similarity(each: str) -> float:
        same_namespace = each.rpartition("/")[0] == key.rpartition("/")[0]
        return difflib.SequenceMatcher(None, name, each.rpartition("/")[2]).ratio() + 0.01 * same_namespace

    scored = sorted((-similarity(each), each) for each in pool)
    near = [each for score, each in scored if -score >= 0.6 or each in containing][:3]
    if near:
        return f"; did you mean {' or '.join(f'{word}/{each}' for each in near)}?"
    if scored:
        return f"; the nearest of its {len(known):,}: {', '.join(f'{word}/{each}' for _, each in scored[:3])}"
    return f", nor any other {word}"
