"""Runs of older messages, compressed together into one row of a SQLite log.

Most messages are a few hundred bytes, and would hardly shrink one by one.
"""

import zlib
from collections.abc import Sequence

import msgspec

from ...events.log import DamagedLog, Message

BLOCK_BYTES = 128 * 1024
"""How much a block holds before compression. More would save little, and slow the reading of one message."""

# The triggers make each change to both tables a single statement, which takes effect whole or not at all.
SCHEMA = (
    """CREATE TABLE IF NOT EXISTS blocks (
        last INTEGER PRIMARY KEY, first INTEGER NOT NULL, kinds TEXT NOT NULL, body BLOB NOT NULL
    )""",
    """CREATE TRIGGER IF NOT EXISTS move_into_block AFTER INSERT ON blocks BEGIN
        DELETE FROM messages WHERE position BETWEEN new.first AND new.last;
    END""",
    # `rest` is what remains of a block that the position divides.
    "CREATE VIEW IF NOT EXISTS drop_before AS SELECT NULL AS position, NULL AS rest",
    """CREATE TRIGGER IF NOT EXISTS drop_history INSTEAD OF INSERT ON drop_before BEGIN
        DELETE FROM messages WHERE position < new.position;
        DELETE FROM blocks WHERE last < new.position;
        UPDATE blocks SET first = new.position, body = coalesce(new.rest, body)
            WHERE last = (SELECT min(last) FROM blocks) AND first < new.position;
    END""",
)

_decode = msgspec.msgpack.Decoder(list[tuple[int, str, bytes]]).decode


def compress(messages: Sequence[Message]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode([(each.position, each.kind, each.body) for each in messages]))


def decompress(body: bytes, start: int) -> list[Message]:
    """Return the block's messages from `start` on. Raises `DamagedLog` at `start` if the block cannot be read."""
    try:
        return [Message(*row) for row in _decode(zlib.decompress(body)) if row[0] >= start]
    except (zlib.error, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedLog(start, f"the compressed block that holds the message cannot be read: {error}") from None


def kinds_of(messages: Sequence[Message]) -> str:
    """Return the kinds in a block, as a JSON list."""
    return msgspec.json.encode(sorted({message.kind for message in messages})).decode()
