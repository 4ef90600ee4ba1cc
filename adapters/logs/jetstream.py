"""The production log: one JetStream stream for each cluster.

Messages are read by sequence number and not through a consumer, so a reader leaves nothing on the server,
and has nothing to restore after an outage.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

from ...events.errors import BadInput
from ...events.log import MAX_MESSAGE_BYTES, Fenced, LogUnavailable, Message
from .address import NatsAddress, NatsOptions
from .connection import Connection, NobodyListens
from .stored import PAGE, Mode, OutOfReach, StoredLog
from .stream import MAX_BYTES_REQUIRED, NOT_CLUSTERED, Refused, Reply, Stored, Stream

_PAYLOAD_BYTES = MAX_MESSAGE_BYTES + 1024
# NATS 2.9 starts every stream at 1, so a copy that begins later says where in its description.
_BEGINS_AT = "Tephra log, begun at position {}"
_PAGE_SECONDS = 1.5
"""How long a page should take to arrive, so that on a slow link it still does before its requests time out."""


class JetStreamLog(StoredLog):
    def __init__(self, stream: Stream, prefix: str, mode: Mode, info: Reply) -> None:
        super().__init__(mode)
        self._stream = stream
        self._prefix = prefix
        self._offset = _offset(info)
        """A message's position less its sequence number."""
        self._may_begin_anywhere = mode == "create"
        self._page_size = PAGE

    async def bounds(self) -> tuple[int, int]:
        info = await self._info()
        if not info.state.last_seq:
            return 1, 0
        self._offset = _offset(info)
        return info.state.first_seq + self._offset, info.state.last_seq + self._offset

    async def last_of(self, kind: str, before: int | None = None) -> int | None:
        low, _ = await self.bounds()
        last = await self._stream.get(last_by_subj=self._prefix + kind)
        if last is None:
            return None
        if before is None or self._position(last) < before:
            return self._position(last)
        # JetStream searches only forwards, so bisect.
        found, high = None, before
        while low < high:
            middle = (low + high) // 2
            following = await self._stream.get(seq=middle - self._offset, next_by_subj=self._prefix + kind)
            if following and self._position(following) < before:
                found = self._position(following)
                low = found + 1
            else:
                high = middle
        return found

    async def size(self) -> int:
        return (await self._info()).state.size

    async def _store(self, messages: Sequence[Message]) -> int:
        # One at a time: if a rival took this position, those sent behind it would pass the fence.
        message = messages[0]
        if self._may_begin_anywhere:
            await self._begin_at(message.position)
        sequence = message.position - self._offset
        try:
            return sequence > 0 and await self._stream.publish(self._prefix + message.kind, message.body, sequence)
        except NobodyListens:
            if await self._stream.info() is None:
                raise Fenced(f"the stream {self._stream.name} is gone") from None
            raise LogUnavailable(f"the stream {self._stream.name} has no leader") from None

    async def _begin_at(self, position: int) -> None:
        if position > 1 and not (info := await self._info()).state.last_seq:
            await self._stream.call("UPDATE", info.config | {"description": _BEGINS_AT.format(position)})
            self._offset = position - 1
        self._may_begin_anywhere = False

    async def _page(self, start: int, limit: int) -> list[Message]:
        first, last = await self.bounds()
        start = max(start, first)
        while positions := range(start, min(start + min(limit, self._page_size), last + 1)):
            try:
                if page := await self._fetch(positions):
                    return page
                start = positions.stop
            except LogUnavailable:
                if len(positions) == 1:
                    raise
                self._page_size = 1  # The link may only be too slow for so many at once.
        return []

    async def _fetch(self, positions: range) -> list[Message]:
        """Ask for these messages at once, and size the next page by how long they took."""
        started = time.monotonic()
        requests = (self._stream.get(seq=position - self._offset) for position in positions)
        page = []
        for answer in await asyncio.gather(*requests, return_exceptions=True):
            if isinstance(answer, BaseException):
                raise answer
            if answer:
                page.append(self._message(answer))
        affordable = int(len(positions) * _PAGE_SECONDS / max(time.monotonic() - started, 0.001))
        self._page_size = max(1, min(affordable, 2 * self._page_size, PAGE))
        return page

    async def _drop(self, position: int) -> None:
        await self._stream.call("PURGE", {"seq": position - self._offset})

    async def _info(self) -> Reply:
        return await self._stream.call("INFO", {})

    def _position(self, stored: Stored) -> int:
        return stored.seq + self._offset

    def _message(self, stored: Stored) -> Message:
        return Message(self._position(stored), stored.subject.removeprefix(self._prefix), stored.data)


def _offset(info: Reply) -> int:
    match = re.fullmatch(_BEGINS_AT.format(r"(\d+)"), info.config.get("description", ""))
    return int(match[1]) - 1 if match else 0


@asynccontextmanager
async def open_jetstream(address: NatsAddress, mode: Mode, options: NatsOptions) -> AsyncIterator[StoredLog]:
    async with aclosing(Connection(address, options)) as connection:
        stream = Stream(connection, f"tephra-{address.cluster}", address.domain)
        prefix = f"tephra.{address.cluster}."
        try:
            if mode != "read" and await connection.max_payload() < _PAYLOAD_BYTES:
                raise BadInput(f"the server's max_payload must be at least {_PAYLOAD_BYTES} bytes")
            info = await _find_or_create(stream, prefix + "*", mode, options)
        except LogUnavailable as outage:
            raise OutOfReach(str(outage), address.shown) from None
        except BadInput as error:
            raise BadInput(str(error), address.shown) from None
        yield JetStreamLog(stream, prefix, mode, info)


async def _find_or_create(stream: Stream, subjects: str, mode: Mode, options: NatsOptions) -> Reply:
    info = await stream.info()
    if info is None:
        if mode == "read":
            raise BadInput(f"no such log: the server has no stream {stream.name}")
        return await _create(stream, subjects, options)
    if mode == "create":
        raise BadInput("already exists, and is never overwritten; choose another name")
    if info.config.get("subjects") not in ([subjects], [subjects.replace("*", ">")]):
        raise BadInput(f"not a Tephra log: the stream {stream.name} must have the one subject {subjects}")
    if _offset(info) and not info.state.last_seq:
        raise BadInput(f"the stream {stream.name} is a copy that holds no message yet")
    if mode == "write" and (setting := _lossy_setting(info.config)):
        raise BadInput(f"the stream {stream.name} would drop history unseen because of its {setting}")
    if mode == "write" and (setting := _volatile_setting(info.config)):
        raise BadInput(f"the stream {stream.name} would acknowledge what is not on disk because of its {setting}")
    if mode == "write" and (setting := _shifting_setting(info.config)):
        raise BadInput(f"the stream {stream.name} would change kinds or positions because of its {setting}")
    if mode == "write" and (setting := _blocking_setting(info.config)):
        raise BadInput(f"appends to the stream {stream.name} would fail because of its {setting}")
    return info


async def _create(stream: Stream, subjects: str, options: NatsOptions) -> Reply:
    """Create the stream, with one replica if the server stands alone, and a size if the account demands one."""
    config = {
        "name": stream.name,
        "subjects": [subjects],
        "storage": "file",
        "compression": "s2",  # NATS 2.9 ignores it.
        "discard": "new",
        "deny_delete": True,
        "num_replicas": options.replicas or 3,
    }
    while True:
        try:
            return await stream.call("CREATE", config)
        except Refused as refusal:
            if refusal.code == NOT_CLUSTERED and not options.replicas and config["num_replicas"] != 1:
                config["num_replicas"] = 1
            elif refusal.code == MAX_BYTES_REQUIRED and options.max_bytes and "max_bytes" not in config:
                config["max_bytes"] = options.max_bytes
            elif refusal.code == MAX_BYTES_REQUIRED or "max_bytes" in config:
                size = f"refused {options.max_bytes} bytes" if options.max_bytes else "none is known"
                raise BadInput(
                    f"the NATS account demands a size for each stream, and {size}: {refusal}. Run with a "
                    f"--retain-bytes of at most half of what it allows, or create the stream {stream.name} first"
                ) from None
            else:
                raise


def _lossy_setting(config: dict[str, Any]) -> str | None:
    """Return a setting that lets the server drop messages, though only Tephra knows what a snapshot covers."""
    if config["retention"] != "limits":
        return "retention"
    limits = ["max_age", "max_msgs_per_subject"]
    if config["discard"] != "new":
        limits += ["max_bytes", "max_msgs"]
    return next((limit for limit in limits if config.get(limit, 0) > 0), None)


def _volatile_setting(config: dict[str, Any]) -> str | None:
    if config["storage"] == "memory":
        return "storage: memory"
    return "persist_mode: async" if config.get("persist_mode") == "async" else None


def _shifting_setting(config: dict[str, Any]) -> str | None:
    if config.get("first_seq", 0) > 1:
        return "first_seq"
    return next((setting for setting in ("subject_transform", "sources") if config.get(setting)), None)


def _blocking_setting(config: dict[str, Any]) -> str | None:
    """Return a setting that makes appends fail, which would look like an outage that never ends."""
    if 0 < config.get("max_msg_size", 0) < _PAYLOAD_BYTES:
        return "max_msg_size"
    return next((switch for switch in ("no_ack", "sealed") if config.get(switch)), None)
