"""The embedded log: one SQLite file, one row a message."""

import os
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import aiosqlite
import structlog

from ...events.errors import BadInput
from ...events.log import DamagedLog, LogUnavailable, Message
from .stored import Mode, Ruined, StoredLog

_APPLICATION_ID = int.from_bytes(b"TPHR")
_SCHEMA_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS messages (position INTEGER PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS messages_by_kind ON messages (kind);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_SCHEMA_VERSION};
COMMIT;
"""
_ROWS_PER_STATEMENT = 1000
_WAL_BYTES = 64 * 1024 * 1024
_BEYOND_ALL = 2**63 - 1


class SqliteLog(StoredLog):
    """Every operation is one statement: a busy event loop makes each hop to SQLite's thread slow."""

    def __init__(self, db: aiosqlite.Connection, path: Path, mode: Mode) -> None:
        super().__init__(mode)
        self._db = db
        self._path = path

    async def bounds(self) -> tuple[int, int]:
        ((first, last),) = await self._run(
            "SELECT (SELECT min(position) FROM messages), (SELECT max(position) FROM messages)"
        )
        return first or 1, last or 0

    async def last_of(self, kind: str, before: int | None = None) -> int | None:
        rows = await self._run(
            "SELECT position FROM messages WHERE kind = ? AND position < ? ORDER BY position DESC LIMIT 1",
            (kind, _BEYOND_ALL if before is None else before),
        )
        return rows[0][0] if rows else None

    async def size(self) -> int:
        ((size,),) = await self._run(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(size)

    async def _store(self, messages: Sequence[Message]) -> int:
        group = messages[:_ROWS_PER_STATEMENT]
        expected = group[0].position - 1
        last_if_empty = expected if self._mode == "create" else 0
        values = [value for message in group for value in (message.position, message.kind, message.body)]
        stored = await self._run(
            f"INSERT INTO messages SELECT * FROM (VALUES {','.join(['(?,?,?)'] * len(group))})"
            " WHERE coalesce((SELECT max(position) FROM messages), ?) = ? RETURNING position",
            (*values, last_if_empty, expected),
            group[0].position,
        )
        return len(stored)

    async def _page(self, start: int, limit: int) -> list[Message]:
        # The casts leave it to the hash to judge a row that was edited into another type.
        rows = await self._run(
            "SELECT position, CAST(kind AS BLOB), CAST(body AS BLOB) FROM messages"
            " WHERE position >= ? ORDER BY position LIMIT ?",
            (start, limit),
            start,
        )
        return [Message(at, (kind or b"").decode(errors="replace"), body or b"") for at, kind, body in rows]

    async def _drop(self, position: int) -> None:
        await self._run("DELETE FROM messages WHERE position < ?", (position,))

    async def _run(self, statement: str, values: Sequence[object] = (), position: int = 1) -> list[Any]:
        try:
            return list(await self._db.execute_fetchall(statement, values))
        except sqlite3.OperationalError as error:
            raise LogUnavailable(f"{self._path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise DamagedLog(position, f"SQLite cannot read the file: {error}") from error


@asynccontextmanager
async def open_sqlite(path: Path, mode: Mode, durable: bool) -> AsyncIterator[StoredLog]:
    async with AsyncExitStack() as stack:
        try:
            new = _is_new(path, mode)
            _check_access(path, mode)
            if not new and await _is_foreign(path):
                raise BadInput("not a Tephra log", str(path))
            if mode == "write" and not new and await _is_ruined_log(path):
                _set_aside(path)
                new = True
            db = await stack.enter_async_context(_connect(path, mode))
            await db.execute_fetchall(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            if new:
                await db.executescript(_SCHEMA)
            await _check_identity(db, path)
            if mode != "read":
                await db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {_WAL_BYTES}")
                stack.push_async_callback(_make_self_contained, db)
        except sqlite3.Error as error:
            raise (Ruined if _is_ours_and_corrupt(path, error) else BadInput)(_cause(error), str(path)) from None
        except OSError as error:
            raise BadInput(error.strerror or str(error), str(path)) from None
        yield SqliteLog(db, path, mode)


def _connect(path: Path, mode: Mode, immutable: bool = False) -> aiosqlite.Connection:
    access = "ro" if mode == "read" else "rwc"
    address = f"{path.absolute().as_uri()}?mode={access}&immutable={immutable:d}"
    return aiosqlite.connect(address, uri=True, isolation_level=None)


def _check_access(path: Path, mode: Mode) -> None:
    """Before connecting, since aiosqlite's thread prints a traceback after a connection that failed.

    A log that exists is not opened here: closing it would drop every lock that this process has on it.
    """
    if not path.exists():
        path.touch(0o644)
    if not os.access(path, os.R_OK if mode == "read" else os.R_OK | os.W_OK):
        raise BadInput(f"no permission to {'read' if mode == 'read' else 'write'} it", str(path))


def _is_new(path: Path, mode: Mode) -> bool:
    """Whether the log is yet to be made. Refuses a path that this mode must not use."""
    if path.exists() and not path.is_file():
        raise BadInput("a log must be an ordinary file", str(path))
    if path.exists() and path.stat().st_size:
        if mode == "create":
            raise BadInput("already exists, and is never overwritten; choose another name", str(path))
        return False
    if mode == "read":
        raise BadInput("not a Tephra log: the file is empty" if path.exists() else "no such file", str(path))
    if not path.parent.is_dir():
        raise BadInput(f"there is no folder {path.parent}", str(path))
    return True


async def _is_foreign(path: Path) -> bool:
    """By the header alone: an ordinary connection would leave files beside a database in WAL mode."""
    with suppress(sqlite3.DatabaseError):
        async with _connect(path, "read", immutable=True) as db:
            ((application, has_schema),) = await db.execute_fetchall(
                "SELECT application_id, schema_version FROM pragma_application_id, pragma_schema_version"
            )
        mark_may_be_in_wal = not has_schema and _has_wal(path)
        return application != _APPLICATION_ID and not mark_may_be_in_wal
    return False


def _has_wal(path: Path) -> bool:
    return Path(f"{path.resolve()}-wal").exists()


async def _is_ruined_log(path: Path) -> bool:
    """Whether this is our file, and SQLite cannot reach its two ends. A full check would slow each start."""
    try:
        async with _connect(path, "read") as db:
            await _check_identity(db, path)
            await db.execute_fetchall("SELECT * FROM messages ORDER BY position LIMIT 1")
            await db.execute_fetchall("SELECT * FROM messages ORDER BY position DESC LIMIT 1")
            await db.execute_fetchall("SELECT max(kind) FROM messages")
    except sqlite3.DatabaseError as error:
        return _is_ours_and_corrupt(path, error)
    return False


def _is_ours_and_corrupt(path: Path, error: sqlite3.Error) -> bool:
    if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
        return False
    with path.open("rb") as file:
        return int.from_bytes(file.read(72)[68:]) == _APPLICATION_ID


def _set_aside(path: Path) -> None:
    """A ruined file costs history, not the scheduler: keep it under another name."""
    names = (Path(f"{path}.damaged-{number}") for number in count(1))
    kept = next(name for name in names if not name.exists())
    for suffix in ("-shm", "-wal", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{kept}{suffix}")
    structlog.get_logger().error("the log file is damaged; starting a new one", log=str(path), kept_as=str(kept))


async def _check_identity(db: aiosqlite.Connection, path: Path) -> None:
    ((application, version),) = await db.execute_fetchall(
        "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version"
    )
    if application != _APPLICATION_ID:
        raise BadInput("not a Tephra log", str(path))
    if version != _SCHEMA_VERSION:
        raise BadInput(f"file layout {version} is unknown; this Tephra reads {_SCHEMA_VERSION}", str(path))


def _cause(error: sqlite3.Error) -> str:
    if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
        return "not a Tephra log"
    if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
        return f"the file is damaged or cut short: {error}"
    return str(error)


async def _make_self_contained(db: aiosqlite.Connection) -> None:
    """Move all into the main file, and leave WAL mode, in which even a reader makes files beside it."""
    # While someone else has the file open only the first can succeed, and either way nothing is lost.
    with suppress(sqlite3.DatabaseError):
        await db.executescript("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
