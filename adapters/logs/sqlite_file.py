"""The file of a SQLite log: telling it from other files, creating it, and opening and closing it safely."""

import os
import shutil
import sqlite3
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path

import aiosqlite
import structlog

from ...events.errors import BadInput
from .stored import Mode, Ruined

PLAIN_LAYOUT, BLOCK_LAYOUT = 1, 2
"""The file's `user_version`. It rises when the first messages are compressed."""

_OLDEST_SQLITE = (3, 35)
_APPLICATION_ID = int.from_bytes(b"TPHR")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS messages (position INTEGER PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS messages_by_kind ON messages (kind);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {PLAIN_LAYOUT};
COMMIT;
"""
# Overwriting dropped history with zeros, as some builds do, would need as much free disk as it frees.
_WRITER_SETTINGS = "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864; PRAGMA secure_delete = OFF"
_RESERVE_BYTES = 16 * 1024 * 1024


class Reserve:
    """Disk space that a file beside the log holds, because SQLite needs free space even to delete."""

    def __init__(self, log: Path) -> None:
        self._path = Path(f"{log}-reserve")

    def hold(self) -> None:
        """Take the space, unless that would leave the log itself short."""
        with suppress(OSError):
            if not self._path.exists() and shutil.disk_usage(self._path.parent).free > 2 * _RESERVE_BYTES:
                self._path.write_bytes(bytes(_RESERVE_BYTES))

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()


@asynccontextmanager
async def open_file(path: Path, mode: Mode, durable: bool) -> AsyncIterator[aiosqlite.Connection]:
    """Connect to the log at this path, creating it if the mode allows. Raises `BadInput` with the cause."""
    _check_library(path)
    async with AsyncExitStack() as stack:
        try:
            new = _is_new(path, mode)
            _check_access(path, mode)
            if not new and await _is_foreign(path):
                raise BadInput("not a Tephra log", str(path))
            if mode == "write":
                Reserve(path).release()  # Opening needs a little space too.
                if not new and await _is_ruined_log(path):
                    _rename_damaged(path)
                    new = True
            db = await stack.enter_async_context(_connect(path, mode))
            await db.execute_fetchall(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            if new:
                await db.executescript(_SCHEMA)
            await _check_identity(db, path)
            if mode != "read":
                await db.executescript(_WRITER_SETTINGS)
                stack.push_async_callback(_make_self_contained, db)
        except sqlite3.Error as error:
            raise (Ruined if _is_ours_and_corrupt(path, error) else BadInput)(_cause(error), str(path)) from None
        except OSError as error:
            raise BadInput(error.strerror or str(error), str(path)) from None
        yield db


def _check_library(path: Path) -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed, found = (".".join(map(str, each)) for each in (_OLDEST_SQLITE, sqlite3.sqlite_version_info))
        raise BadInput(f"a log file needs SQLite {needed} or later, and this Python has {found}", str(path))


def _connect(path: Path, mode: Mode, immutable: bool = False) -> aiosqlite.Connection:
    access = "ro" if mode == "read" else "rwc"
    address = f"{path.absolute().as_uri()}?mode={access}&immutable={immutable:d}"
    return aiosqlite.connect(address, uri=True, isolation_level=None)


def _check_access(path: Path, mode: Mode) -> None:
    """Refuse a file that may not be used, before aiosqlite fails to connect and prints a traceback.

    A log that exists is not opened here: closing it would drop every lock that this process has on it.
    """
    if not path.exists():
        path.touch(0o644)
    if not os.access(path, os.R_OK if mode == "read" else os.R_OK | os.W_OK):
        raise BadInput(f"no permission to {'read' if mode == 'read' else 'write'} it", str(path))


def _is_new(path: Path, mode: Mode) -> bool:
    """Return whether the log is yet to be made. Refuses a path that this mode must not use."""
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
    """Return whether another program made the file. Only its header is read, so that nothing is left beside it."""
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
    """Return whether this is our file, and SQLite cannot reach its two ends. A full check would slow each start."""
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


def _rename_damaged(path: Path) -> None:
    """Keep a damaged file under another name, so that scheduling can go on with a new one."""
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
    if version not in (PLAIN_LAYOUT, BLOCK_LAYOUT):
        raise BadInput(f"file layout {version} is unknown; this Tephra reads up to {BLOCK_LAYOUT}", str(path))


def _cause(error: sqlite3.Error) -> str:
    if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
        return "not a Tephra log"
    if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
        return f"the file is damaged or cut short: {error}"
    return str(error)


async def _make_self_contained(db: aiosqlite.Connection) -> None:
    """Move everything into the main file, and leave WAL mode, in which even a reader makes files beside it."""
    # While someone else has the file open only the first can succeed, and either way nothing is lost.
    with suppress(sqlite3.DatabaseError):
        await db.executescript("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
