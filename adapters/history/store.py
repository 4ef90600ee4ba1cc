"""The history index's tables. Several processes may share a file: whoever saves first wins, and the rest reload."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from ...events.history import Fact, Harvest, Life, Loan, Standpoint
from ...events.time import Millis

VERSION = 3
"""Part of the file's name. It rises with any change to these tables, or to what the fold puts in them."""

_TABLES = f"""
CREATE TABLE IF NOT EXISTS bookmark (id INTEGER PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS lives (id INTEGER PRIMARY KEY, {", ".join(Life.__struct_fields__[1:])});
CREATE TABLE IF NOT EXISTS facts ({", ".join(Fact._fields)});
CREATE TABLE IF NOT EXISTS loans (queue, at, rate, total, PRIMARY KEY (queue, at)) WITHOUT ROWID;
"""
_LOOKUPS = (
    "lives_by_key ON lives (kind, key)",
    "lives_by_alias ON lives (alias) WHERE alias != ''",
    "lives_by_job ON lives (job) WHERE job != ''",
    "lives_by_node ON lives (node, bound) WHERE node != ''",
    "lives_by_end ON lives (kind, gone)",
    "facts_by_subject ON facts (subject, position)",
)
_PUT_LIFE = f"INSERT OR REPLACE INTO lives VALUES ({','.join('?' * len(Life.__struct_fields__))})"
_PUT_FACT = f"INSERT INTO facts VALUES ({','.join('?' * len(Fact._fields))})"
_PATIENCE_SECONDS = 10
_encode, _decode = msgspec.json.encode, msgspec.json.decode


class Gap(msgspec.Struct):
    """Damage. Nothing is known from `since` until the snapshot at `until`, if there is one."""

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
    """Where each begins, and its time."""
    gaps: list[Gap] = []
    outages: list[Outage] = []
    standpoint: Standpoint = msgspec.field(default_factory=Standpoint)


class Overtaken(Exception):
    """Another process has saved since this one read the bookmark."""


class Run(NamedTuple):
    """How long the pods of one size ran, within a window."""

    queue: str
    namespace: str
    requests: str
    total: Millis
    lost: Millis


class HistoryStore:
    """Any method may raise `sqlite3.Error`; the file is then to be thrown away."""

    def __init__(self, path: Path | None) -> None:
        self._db = sqlite3.connect(path or ":memory:", _PATIENCE_SECONDS, isolation_level=None)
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
        row = self._db.execute("SELECT value FROM bookmark").fetchone()
        try:
            return _decode(row[0], type=Bookmark) if row else Bookmark()
        except msgspec.DecodeError as error:
            raise sqlite3.DatabaseError(str(error)) from None

    def save(self, harvest: Harvest, bookmark: Bookmark, after: str) -> None:
        """`after` is the digest of the bookmark that the harvest follows."""
        with self._writing(bookmark, after) as db:
            db.executemany(_PUT_LIFE, map(astuple, harvest.lives))
            db.executemany(_PUT_FACT, harvest.facts)
            loans = ((loan.queue, loan.at, _encode(loan.rate), _encode(loan.total)) for loan in harvest.loans)
            db.executemany("INSERT OR REPLACE INTO loans VALUES (?,?,?,?)", loans)

    def add_lookups(self) -> None:
        """Left until the rows are in: sorting once is much quicker than inserting in order."""
        for lookup in _LOOKUPS:
            self._db.execute(f"CREATE INDEX IF NOT EXISTS {lookup}")

    def clear(self, after: str) -> None:
        with self._writing(Bookmark(), after) as db:
            for lookup in _LOOKUPS:
                db.execute(f"DROP INDEX IF EXISTS {lookup.split()[0]}")
            for table in ("lives", "facts", "loans"):
                db.execute(f"DELETE FROM {table}")

    def forget_before(self, bookmark: Bookmark) -> None:
        """Drop what lies before the bookmark's new beginning."""
        with self._writing(bookmark, bookmark.digest) as db:
            db.execute("DELETE FROM lives WHERE gone_position < ?", (bookmark.first,))
            db.execute("DELETE FROM facts WHERE position < ?", (bookmark.first,))
            for loan in self.loans(bookmark.start):
                db.execute("DELETE FROM loans WHERE queue = ? AND at < ?", (loan.queue, loan.at))

    @contextmanager
    def _writing(self, bookmark: Bookmark, after: str) -> Iterator[sqlite3.Connection]:
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            if self.bookmark().digest != after:
                raise Overtaken
            yield db
            db.execute("INSERT OR REPLACE INTO bookmark VALUES (1, ?)", (_encode(bookmark),))

    def living(self) -> list[Life]:
        """With the groups that have gone before their pods."""
        return self._lives("gone IS NULL OR running")

    def named(self, kind: str, key: str) -> list[Life]:
        return self._lives("kind = ? AND key = ? ORDER BY id", kind, key)

    def owned_by(self, kind: str, alias: str) -> list[Life]:
        return self._lives("alias = ? AND alias != '' AND +kind = ? ORDER BY id", alias, kind)

    def pods_of(self, job: str) -> list[Life]:
        return self._lives("job = ? AND job != '' ORDER BY id", job)

    def bound_to(self, node: str, since: Millis, until: Millis, most: int, *, latest: bool) -> list[Life]:
        """The first or the latest pods that got this node within these times."""
        order = "DESC" if latest else "ASC"
        where = f"node = ? AND node != '' AND bound BETWEEN ? AND ? ORDER BY bound {order}, id {order} LIMIT ?"
        return self._lives(where, node, since, until, most)

    def groups_gone(
        self, at: Millis, page: range, *, search: str, queues: Sequence[str], namespace: str, finished: bool | None
    ) -> tuple[int, list[Life]]:
        """How many match, and one page of them, the last to go first."""
        terms: list[tuple[str, object]] = [("gone <= ?", at)]
        terms += [("instr(lower(key || ' ' || owner || ' ' || queue), ?)", search)] if search else []
        terms += [("queue IN (SELECT value FROM json_each(?))", _encode(queues).decode())] if queues else []
        terms += [("instr(key, ?) = 1", f"{namespace}/")] if namespace else []
        terms += [("(ended IS NOT NULL) = ?", finished)] if finished is not None else []
        where = " AND ".join(["kind = 'group'", *(term for term, _ in terms)])
        values = [value for _, value in terms]
        ((count,),) = self._db.execute(f"SELECT count(*) FROM lives WHERE {where}", values)
        order = "ORDER BY gone DESC, id DESC LIMIT ? OFFSET ?"
        return count, self._lives(f"{where} {order}", *values, len(page), page.start)

    def names(self, kind: str) -> list[str]:
        """The keys of one kind; for groups, the names that people know them by."""
        name = "substr(key, 1, instr(key, '/')) || known_as" if kind == "group" else "key"
        return [row[0] for row in self._db.execute(f"SELECT DISTINCT {name} FROM lives WHERE kind = ?", (kind,))]

    def facts(self, subject: str, positions: range, until: Millis, most: int, kind: str = "") -> list[Fact]:
        """The latest ones, oldest first."""
        rows = self._db.execute(
            "SELECT * FROM facts WHERE subject = ? AND position >= ? AND position < ? AND at <= ?"
            " AND ? IN ('', kind) ORDER BY position DESC, rowid DESC LIMIT ?",
            (subject, positions.start, positions.stop, until, kind, most),
        )
        return [Fact(*row) for row in rows][::-1]

    def runs(self, since: Millis, until: Millis) -> list[Run]:
        rows = self._db.execute(
            "SELECT queue, namespace, content, sum(span), sum(span * lost) FROM ("
            " SELECT queue, substr(key, 1, instr(key, '/') - 1) AS namespace, content,"
            "  min(coalesce(ended, ?2), ?2) - max(bound, seen, ?1) AS span, coalesce(evicted <= ?2, 0) AS lost"
            " FROM lives WHERE +kind = 'pod' AND queue != '' AND bound < ?2 AND coalesce(ended, ?2) > ?1"
            ") WHERE span > 0 GROUP BY 1, 2, 3",
            (since, until),
        )
        return [Run(*row) for row in rows]

    def loans(self, at: Millis) -> list[Loan]:
        """Each queue's latest by then."""
        found: list[Loan] = []
        queue: str | None = ""
        while queue := self._db.execute("SELECT min(queue) FROM loans WHERE queue > ?", (queue,)).fetchone()[0]:
            rows = self._db.execute(
                "SELECT * FROM loans WHERE queue = ? AND at <= ? ORDER BY at DESC LIMIT 1", (queue, at)
            )
            found += (Loan(name, since, _decode(rate), _decode(total)) for name, since, rate, total in rows)
        return found

    def _lives(self, where: str, *values: Any) -> list[Life]:
        return [Life(*row) for row in self._db.execute(f"SELECT * FROM lives WHERE {where}", values)]
