"""The history index's tables. Several processes may share a file: whoever saves first wins, and the rest reload."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from ...events.history import Changes, Fact, FoldState, Life, QueueShare
from ...events.time import Millis

VERSION = 5
"""Part of the file's name. It rises with any change to these tables, or to what the fold puts in them."""

_TABLES = f"""
CREATE TABLE IF NOT EXISTS bookmark (id INTEGER PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS lives (id INTEGER PRIMARY KEY, {", ".join(Life.__struct_fields__[1:])});
CREATE TABLE IF NOT EXISTS facts ({", ".join(Fact._fields)});
CREATE TABLE IF NOT EXISTS shares (queue, at, value, PRIMARY KEY (queue, at)) WITHOUT ROWID;
"""
_LOOKUPS = (
    "lives_by_key ON lives (kind, key)",
    "lives_by_alias ON lives (alias) WHERE alias != ''",
    "lives_by_job ON lives (job) WHERE job != ''",
    "lives_by_node ON lives (node, bound) WHERE node != ''",
    "lives_by_end ON lives (kind, gone)",
    "lives_by_eviction ON lives (evicted) WHERE evicted IS NOT NULL",
    "facts_by_subject ON facts (subject, position)",
)
_PUT_LIFE = f"INSERT OR REPLACE INTO lives VALUES ({','.join('?' * len(Life.__struct_fields__))})"
_PUT_FACT = f"INSERT INTO facts VALUES ({','.join('?' * len(Fact._fields))})"
_KNOWN_AS = "substr(key, 1, instr(key, '/')) || known_as"
_LOCK_TIMEOUT_SECONDS = 10
_encode, _decode = msgspec.json.encode, msgspec.json.decode
_decode_share = msgspec.json.Decoder(QueueShare).decode


class Gap(msgspec.Struct):
    """A damaged stretch of the log. Nothing is known from `since` until the snapshot at `until`, if there is one."""

    position: int
    cause: str
    since: Millis
    until: Millis | None = None


class Outage(msgspec.Struct):
    """A writer that took over at `until` could not go on from the entry before, at `since`."""

    position: int
    cause: str
    since: Millis
    until: Millis
    listed: dict[str, Millis] = {}
    """When it had listed each kind again. What the lists brought to light happened at some time in the outage."""


class Bookmark(msgspec.Struct, kw_only=True):
    """How much of which log the index holds."""

    first: int = 0
    start: Millis = 0
    position: int = 0
    digest: str = ""
    """The last message's hash, which stands for the whole chain."""
    end: Millis = 0
    snapshots: list[tuple[int, Millis]] = []
    """The position at which each snapshot begins, and its time."""
    gaps: list[Gap] = []
    outages: list[Outage] = []
    state: FoldState = msgspec.field(default_factory=FoldState)


class Overtaken(Exception):
    """Another process has saved since this one read the bookmark."""


class Run(NamedTuple):
    """How long a set of like pods ran within a period, and how much of that was lost to eviction."""

    queue: str
    namespace: str
    model: str
    labels: str
    """The values of the labels that were asked for, as a JSON list."""
    amounts: str
    total: Millis
    lost: Millis


class JobFilter(NamedTuple):
    """Which jobs to list. A field that is empty or None lets every job through."""

    search: str = ""
    """Part of a name, an owner or a queue, in lower case."""
    queues: Sequence[str] = ()
    namespace: str = ""
    endings: Collection[str] | None = None
    """Of Succeeded, Failed and Deleted."""
    since: Millis | None = None
    until: Millis | None = None
    ended_in_period: bool = False
    """It is not enough that the job existed between `since` and `until`."""
    evicted: Collection[tuple[str, str]] | None = None
    """The key and UID of each job that lost pods. The UID is empty where all groups of the key are one job."""


class HistoryStore:
    """Reads and writes the index. Any method may raise `sqlite3.Error`, and the file must then be discarded."""

    def __init__(self, path: Path | None) -> None:
        self._db = sqlite3.connect(path or ":memory:", _LOCK_TIMEOUT_SECONDS, isolation_level=None)
        try:
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
                f"PRAGMA cache_size = -65536; PRAGMA journal_size_limit = {2**24}; {_TABLES}"
            )
        except sqlite3.Error:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def bookmark(self) -> Bookmark:
        row = self._db.execute("SELECT value FROM bookmark WHERE id = 1").fetchone()
        try:
            return _decode(row[0], type=Bookmark) if row else Bookmark()
        except msgspec.DecodeError as error:
            raise sqlite3.DatabaseError(str(error)) from None

    def save(self, changes: Changes, bookmark: Bookmark, after: str) -> None:
        """Store the changes and the new bookmark. Raises `Overtaken` unless the stored one has the digest `after`."""
        with self._writing(bookmark, after) as db:
            db.executemany(_PUT_LIFE, map(astuple, changes.lives))
            db.executemany(_PUT_FACT, changes.facts)

    def add_lookups(self) -> None:
        """Create the SQL indexes. It is left until the rows are in, as sorting once is much quicker."""
        for lookup in _LOOKUPS:
            self._db.execute(f"CREATE INDEX IF NOT EXISTS {lookup}")

    def clear(self, after: str) -> None:
        with self._writing(Bookmark(), after) as db:
            for lookup in _LOOKUPS:
                db.execute(f"DROP INDEX IF EXISTS {lookup.split()[0]}")
            for table in ("lives", "facts", "shares", "bookmark"):
                db.execute(f"DELETE FROM {table}")

    def forget_before(self, bookmark: Bookmark) -> None:
        """Drop what lies before the bookmark's new beginning."""
        with self._writing(bookmark, bookmark.digest) as db:
            db.execute("DELETE FROM lives WHERE gone_position < ?", (bookmark.first,))
            db.execute("DELETE FROM facts WHERE position < ?", (bookmark.first,))
            for share in self.shares_at(bookmark.start):
                db.execute("DELETE FROM shares WHERE queue = ? AND at < ?", (share.queue, share.at))

    @contextmanager
    def _writing(self, bookmark: Bookmark, after: str) -> Iterator[sqlite3.Connection]:
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            if self.bookmark().digest != after:
                raise Overtaken
            yield db
            db.execute("INSERT OR REPLACE INTO bookmark VALUES (1, ?)", (_encode(bookmark),))

    def living(self) -> list[Life]:
        """Return the objects that exist, and the groups that have gone before their pods."""
        return self._lives("gone IS NULL OR running")

    def named(self, kind: str, key: str) -> list[Life]:
        return self._lives("kind = ? AND key = ? ORDER BY id", kind, key)

    def owned_by(self, kind: str, alias: str) -> list[Life]:
        return self._lives("alias = ? AND alias != '' AND +kind = ? ORDER BY id", alias, kind)

    def pods_of(self, job: str) -> list[Life]:
        return self._lives("job = ? AND job != '' ORDER BY id", job)

    def bound_to(self, node: str, since: Millis, until: Millis, most: int, *, latest: bool) -> list[Life]:
        """Return the first or the latest pods that got this node within these times."""
        order = "DESC" if latest else "ASC"
        where = f"node = ? AND node != '' AND bound BETWEEN ? AND ? ORDER BY bound {order}, id {order} LIMIT ?"
        return self._lives(where, node, since, until, most)

    def on_node(self, node: str, since: Millis, until: Millis) -> list[Life]:
        """Return the pods that used this node at any time between these two, in the order of their binds."""
        where = "node = ? AND node != '' AND bound <= ? AND (ended IS NULL OR ended > ?) ORDER BY bound, id"
        return self._lives(where, node, until, since)

    def evicted_between(self, since: Millis, until: Millis) -> list[Life]:
        """Return the pods that Tephra evicted between these times, both included, the earliest first."""
        return self._lives("evicted BETWEEN ? AND ? ORDER BY evicted, id", since, until)

    def groups_named(self, keys: Iterable[str]) -> list[Life]:
        """Return every group that has had one of these keys, the earliest first."""
        where = "kind = 'group' AND key IN (SELECT value FROM json_each(?)) ORDER BY id"
        return self._lives(where, _encode(list(keys)).decode())

    def jobs_gone(self, at: Millis, wanted: JobFilter, page: range) -> tuple[int, list[Life]]:
        """Return how many of the jobs deleted by `at` match, and one page of them, the last to go first.

        A job that was restarted appears once, as its last group.
        """
        end = "coalesce(ended, gone)"
        began = "iif(recurs, (SELECT min(created) FROM lives b WHERE b.kind = 'group' AND b.key = lives.key), created)"
        optional: list[tuple[str, object]] = [
            ("instr(lower(key || ' ' || owner || ' ' || queue), ?)", wanted.search or None),
            ("queue IN (SELECT value FROM json_each(?))", _as_list(wanted.queues or None)),
            ("instr(key, ? || '/') = 1", wanted.namespace or None),
            ("iif(ended IS NULL, 'Deleted', outcome) IN (SELECT value FROM json_each(?))", _as_list(wanted.endings)),
            (f"{end} >= ?", wanted.since),
            (f"{end if wanted.ended_in_period else began} <= ?", wanted.until),
            (
                "key || ' ' || iif(recurs, '', uid) IN (SELECT value FROM json_each(?))",
                None if wanted.evicted is None else _as_list([f"{key} {uid}" for key, uid in wanted.evicted]),
            ),
        ]
        successor = "SELECT 1 FROM lives b WHERE b.kind = 'group' AND b.key = lives.key AND b.id > lives.id"
        terms = [("gone <= ?", at), (f"NOT (recurs AND EXISTS ({successor} AND b.seen <= ?))", at), *optional]
        where = " AND ".join(["kind = 'group'", *(term for term, value in terms if value is not None)])
        values = [value for _, value in terms if value is not None]
        ((count,),) = self._db.execute(f"SELECT count(*) FROM lives WHERE {where}", values)
        order = "ORDER BY gone DESC, id DESC LIMIT ? OFFSET ?"
        return count, self._lives(f"{where} {order}", *values, len(page), page.start)

    def job_namespaces(self) -> list[str]:
        """Return each namespace that has had a job. It skips through the index, one step to a namespace."""
        found = [""]
        step = "SELECT min(key) FROM lives WHERE kind = 'group' AND key >= ?"
        # "0" is the character after "/".
        while key := self._db.execute(step, (found[-1] and f"{found[-1]}0",)).fetchone()[0]:
            found.append(key.partition("/")[0])
        return sorted(found[1:])

    def queue_parents(self) -> dict[str, str]:
        """Return the latest parent of each queue that there has been."""
        return dict(self._db.execute("SELECT key, queue FROM lives WHERE kind = 'queue' ORDER BY id"))

    def search(self, kind: str, text: str, at: Millis, most: int) -> list[str]:
        """Return names of one kind, seen by `at`, that contain this lower-case text: exact ones first, then newest."""
        name = _KNOWN_AS if kind == "group" else "key"
        rows = self._db.execute(
            f"SELECT {name} AS name FROM lives WHERE kind = ?1 AND instr(lower({name}), ?2) AND seen <= ?3 GROUP BY 1"
            " ORDER BY substr('/' || lower(name), -length(?2) - 1) = '/' || ?2 DESC, max(id) DESC LIMIT ?4",
            (kind, text, at, most),
        )
        return [row[0] for row in rows]

    def names(self, kind: str) -> list[str]:
        """Return the keys of one kind; for groups, the names that people know them by."""
        name = _KNOWN_AS if kind == "group" else "key"
        return [row[0] for row in self._db.execute(f"SELECT DISTINCT {name} FROM lives WHERE kind = ?", (kind,))]

    def facts(self, subject: str, positions: range, until: Millis, most: int, kind: str = "") -> list[Fact]:
        """Return the latest `most` facts about a subject, oldest first."""
        rows = self._db.execute(
            "SELECT * FROM facts WHERE subject = ? AND position >= ? AND position < ? AND at <= ?"
            " AND ? IN ('', kind) ORDER BY position DESC, rowid DESC LIMIT ?",
            (subject, positions.start, positions.stop, until, kind, most),
        )
        return [Fact(*row) for row in rows][::-1]

    def runs(self, since: Millis, until: Millis, labels: Sequence[str], evicted_by: Millis) -> list[Run]:
        """Add up how long the pods of queues ran in a period. Pods that differ in one of `labels` are kept apart."""
        values = ", ".join(f"(SELECT value FROM json_each(labels) WHERE key = ?{4 + i})" for i in range(len(labels)))
        rows = self._db.execute(
            "SELECT queue, namespace, model, chosen, content, sum(span), sum(span * lost) FROM ("
            " SELECT queue, substr(key, 1, instr(key, '/') - 1) AS namespace, model, content,"
            f" json_array({values}) AS chosen,"
            "  min(coalesce(ended, ?2), ?2) - max(bound, seen, ?1) AS span, coalesce(evicted <= ?3, 0) AS lost"
            " FROM lives WHERE +kind = 'pod' AND queue != '' AND bound < ?2 AND coalesce(ended, ?2) > ?1"
            ") WHERE span > 0 GROUP BY 1, 2, 3, 4, 5",
            (since, until, evicted_by, *labels),
        )
        return [Run(*row) for row in rows]

    def shares_at(self, at: Millis) -> list[QueueShare]:
        """Return how each queue, and the cluster, stood at this time."""
        found: list[QueueShare] = []
        queue: str | None = ""
        latest = "SELECT value FROM shares WHERE queue = ? AND at <= ? ORDER BY at DESC LIMIT 1"
        while queue := self._db.execute("SELECT min(queue) FROM shares WHERE queue > ?", (queue,)).fetchone()[0]:
            found += (_decode_share(value) for (value,) in self._db.execute(latest, (queue, at)))
        return found

    def shares_between(self, queue: str, since: Millis, until: Millis) -> list[QueueShare]:
        """Return how one queue stood at `since`, and each change before `until`."""
        first = "coalesce((SELECT max(at) FROM shares WHERE queue = ?1 AND at <= ?2), ?2)"
        query = f"SELECT value FROM shares WHERE queue = ?1 AND at >= {first} AND at < ?3 ORDER BY at"
        return [_decode_share(value) for (value,) in self._db.execute(query, (queue, since, until))]

    def shares_reach(self) -> tuple[Millis, int]:
        """Return the time and the log position up to which shares are saved, or zeros."""
        row = self._db.execute("SELECT value FROM bookmark WHERE id = 2").fetchone()
        return _decode(row[0], type=tuple[Millis, int]) if row else (0, 0)

    def save_shares(self, shares: Iterable[QueueShare], since: Millis, reach: tuple[Millis, int]) -> None:
        """Replace all shares from `since` on. They follow from the log, so two processes save the same ones."""
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            for stale in self.shares_at(2**62):
                db.execute("DELETE FROM shares WHERE queue = ? AND at >= ?", (stale.queue, since))
            db.executemany(
                "INSERT OR REPLACE INTO shares VALUES (?,?,?)", ((s.queue, s.at, _encode(s)) for s in shares)
            )
            db.execute("INSERT OR REPLACE INTO bookmark VALUES (2, ?)", (_encode(reach),))

    def _lives(self, where: str, *values: Any) -> list[Life]:
        return [Life(*row) for row in self._db.execute(f"SELECT * FROM lives WHERE {where}", values)]


def _as_list(values: Collection[str] | None) -> str | None:
    return None if values is None else _encode(list(values)).decode()
