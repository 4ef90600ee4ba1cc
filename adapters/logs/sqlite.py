"""The embedded log: one SQLite file, with a row for each recent message and compressed blocks of older ones."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiosqlite

from ...events.log import DamagedLog, LogFull, LogUnavailable, Message
from . import blocks
from .blocks import BLOCK_BYTES
from .sqlite_file import BLOCK_LAYOUT, Reserve, open_file
from .stored import Mode, StoredLog

_ROWS_PER_STATEMENT = 1000
_BYTES_PER_STATEMENT = 4 * 1024 * 1024
_BEYOND_ALL = 2**63 - 1
# The last message is never compressed, so that an append can check its position against `messages` alone.
_END_OF_NEXT_BLOCK = """
SELECT position FROM (SELECT position, sum(length(body)) OVER (ORDER BY position) AS total FROM messages)
WHERE total >= ? AND position < (SELECT max(position) FROM messages) LIMIT 1
"""
_IS_SPARSE = "SELECT 1 FROM pragma_freelist_count, pragma_page_count WHERE freelist_count * 10 > page_count"


@asynccontextmanager
async def open_sqlite(path: Path, mode: Mode, durable: bool) -> AsyncIterator[StoredLog]:
    async with open_file(path, mode, durable) as db, aclosing(SqliteLog(db, path, mode)) as log:
        await log.hold_reserve()
        yield log


class SqliteLog(StoredLog):
    """A log in an open SQLite file.

    Every change is one statement, because a busy event loop makes each hop to SQLite's thread slow.

    Messages move from `messages` to `blocks` and never back, so a reader that looks in that order misses none. A
    daemon's log compresses in the background, and one that is being created does so as it goes.
    """

    def __init__(self, db: aiosqlite.Connection, path: Path, mode: Mode) -> None:
        super().__init__(mode)
        self._db = db
        self._path = path
        self._reserve = Reserve(path)
        self._blocks_seen = False
        self._bytes_since_compression = 0
        self._compression: asyncio.Task[None] | None = None
        self._rearranging = asyncio.Lock()

    async def bounds(self) -> tuple[int, int]:
        ((first, last),) = await self._run(
            "SELECT (SELECT min(position) FROM messages), (SELECT max(position) FROM messages)"
        )
        for (first_in_block,) in await self._ask_blocks("SELECT first FROM blocks ORDER BY last LIMIT 1"):
            first = first_in_block
        return first or 1, last or 0

    async def last_of(self, kind: str, before: int | None = None) -> int | None:
        before = _BEYOND_ALL if before is None else before
        if rows := await self._run(
            "SELECT position FROM messages WHERE kind = ? AND position < ? ORDER BY position DESC LIMIT 1",
            (kind, before),
        ):
            return int(rows[0][0])
        while rows := await self._ask_blocks(
            "SELECT first, CAST(body AS BLOB) FROM blocks"
            " WHERE last <= coalesce((SELECT min(last) FROM blocks WHERE last >= ?1), ?1)"
            " AND first < ?1 AND instr(kinds, ?2) ORDER BY last DESC LIMIT 1",
            (before, f'"{kind}"'),
        ):
            ((first, body),) = rows
            # Damage is for whoever reads the block to report.
            with suppress(DamagedLog):
                for message in reversed(blocks.decompress(body, first)):
                    if message.kind == kind and message.position < before:
                        return message.position
            before = first
        return None

    async def size(self) -> int:
        ((size,),) = await self._run(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(size)

    async def hold_reserve(self) -> None:
        if self._mode == "write":
            await asyncio.to_thread(self._reserve.hold)

    async def aclose(self) -> None:
        if self._compression:
            self._compression.cancel()
            await asyncio.wait([self._compression])
        if self._mode == "write":
            self._reserve.release()
        elif self._mode == "create" and self._compression:
            await self._compress()
            # Compression leaves free pages, which can be much of a small file.
            with suppress(LogUnavailable):
                if await self._run(_IS_SPARSE):
                    await self._run("VACUUM")

    async def _store(self, messages: Sequence[Message]) -> int:
        creating = self._mode == "create"
        group = _first_few(messages, BLOCK_BYTES if creating else _BYTES_PER_STATEMENT)
        expected = group[0].position - 1
        values = [value for message in group for value in (message.position, message.kind, message.body)]
        stored = await self._run(
            f"INSERT INTO messages SELECT * FROM (VALUES {','.join(['(?,?,?)'] * len(group))})"
            " WHERE coalesce((SELECT max(position) FROM messages), ?) = ? RETURNING position",
            (*values, expected if creating else 0, expected),
            group[0].position,
        )
        self._bytes_since_compression += sum(len(message.body) for message in group[: len(stored)])
        if self._bytes_since_compression >= BLOCK_BYTES and (self._compression is None or self._compression.done()):
            self._bytes_since_compression = 0
            self._compression = asyncio.create_task(self._compress())
            if creating:
                await self._compression
        return len(stored)

    async def _page(self, start: int, limit: int) -> list[Message]:
        if block := await self._block_from(start):
            return block
        rows = await self._rows(start, _BEYOND_ALL, limit)
        if rows and rows[0].position > start:
            return await self._block_from(start) or rows  # They may have been compressed just now.
        return rows

    async def _drop(self, position: int) -> None:
        async with self._rearranging:
            try:
                await self._delete_before(position)
            except LogFull:
                self._reserve.release()
                await self._delete_before(position)
            # The write-ahead file can be used again only once all of it is in the main file.
            with suppress(LogUnavailable):
                await self._run("PRAGMA wal_checkpoint(PASSIVE)")
            await self.hold_reserve()

    async def _delete_before(self, position: int) -> None:
        if not await self._has_blocks():
            await self._run("DELETE FROM messages WHERE position < ?", (position,))
            return
        rest = None
        with suppress(DamagedLog):
            rest = blocks.compress(await self._block_from(position))
        await self._run("INSERT INTO drop_before VALUES (?, ?)", (position, rest))

    async def _compress(self) -> None:
        """Move the oldest plain messages into blocks. After a failure they stay as they are, until the next try."""
        with suppress(LogUnavailable, DamagedLog):
            while ends := await self._run(_END_OF_NEXT_BLOCK, (BLOCK_BYTES,)):
                async with self._rearranging:
                    if messages := await self._rows(0, ends[0][0]):
                        await self._add_block(messages)

    async def _add_block(self, messages: Sequence[Message]) -> None:
        if not await self._has_blocks():
            for statement in (*blocks.SCHEMA, f"PRAGMA user_version = {BLOCK_LAYOUT}"):
                await self._run(statement)
        body = await asyncio.to_thread(blocks.compress, messages)
        # The condition fails if another process has compressed or dropped them meanwhile.
        await self._run(
            "INSERT INTO blocks SELECT ?1, ?2, ?3, ?4 WHERE ?2 = (SELECT min(position) FROM messages)",
            (messages[-1].position, messages[0].position, blocks.kinds_of(messages), body),
        )

    async def _rows(self, first: int, last: int, limit: int = -1) -> list[Message]:
        # The casts leave it to the hash to judge a row that was edited into another type.
        rows = await self._run(
            "SELECT position, CAST(kind AS BLOB), CAST(body AS BLOB) FROM messages"
            " WHERE position BETWEEN ? AND ? ORDER BY position LIMIT ?",
            (first, last, limit),
            first,
        )
        return [Message(at, (kind or b"").decode(errors="replace"), body or b"") for at, kind, body in rows]

    async def _block_from(self, start: int) -> list[Message]:
        """Return the messages from `start` to the end of their block, or none if they are not compressed."""
        query = "SELECT first, CAST(body AS BLOB) FROM blocks WHERE last >= ? ORDER BY last LIMIT 1"
        for first, body in await self._ask_blocks(query, (start,), start):
            return blocks.decompress(body, max(first, start))
        return []

    async def _has_blocks(self) -> bool:
        if not self._blocks_seen:
            self._blocks_seen = await self._run("PRAGMA user_version") == [(BLOCK_LAYOUT,)]
        return self._blocks_seen

    async def _ask_blocks(self, query: str, values: Sequence[object] = (), position: int = 1) -> list[Any]:
        return await self._run(query, values, position) if await self._has_blocks() else []

    async def _run(self, statement: str, values: Sequence[object] = (), position: int = 1) -> list[Any]:
        """Run one statement and return its rows. Damage to the file is reported at `position`."""
        try:
            return list(await self._db.execute_fetchall(statement, values))
        except sqlite3.OperationalError as error:
            full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
            raise (LogFull if full else LogUnavailable)(f"{self._path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise DamagedLog(position, f"SQLite cannot read the file: {error}") from error


def _first_few(messages: Sequence[Message], enough_bytes: int) -> Sequence[Message]:
    """Return as many of the first messages as one statement is to store."""
    count = size = 0
    while count < min(len(messages), _ROWS_PER_STATEMENT) and size < enough_bytes:
        size += len(messages[count].body)
        count += 1
    return messages[:count]
