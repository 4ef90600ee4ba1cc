"""The few calls of JetStream's JSON API that a log needs.

They are sent directly, so that one place turns every error code into the log's own terms.
"""

from typing import Any

import msgspec

from ...events.log import LogFull, LogUnavailable
from .connection import Connection

NO_MESSAGE = 10037
NO_STREAM = 10059
WRONG_LAST_SEQUENCE = 10071
NOT_CLUSTERED = 10074
MAX_BYTES_REQUIRED = 10113
WRONG_LAST_SEQUENCE_IN_FLIGHT = 10164
_NO_SPACE = (10002, 10023, 10047)
"""The account, the server or its storage has reached a limit."""
_STREAM_AT_LIMIT = ("maximum bytes exceeded", "maximum messages exceeded")
"""These share their code with every other failure to store."""


class Refused(LogUnavailable):
    """JetStream answered with an error."""

    def __init__(self, code: int, description: str) -> None:
        super().__init__(f"JetStream: {description} ({code})")
        self.code = code
        self.no_space = code in _NO_SPACE or description in _STREAM_AT_LIMIT


class _Error(msgspec.Struct):
    err_code: int = 0
    description: str = ""


class State(msgspec.Struct, frozen=True):
    first_seq: int = 0
    last_seq: int = 0
    size: int = msgspec.field(default=0, name="bytes")


class Stored(msgspec.Struct):
    subject: str
    seq: int
    data: bytes = b""


class Reply(msgspec.Struct):
    """Whatever any of the calls answers."""

    error: _Error | None = None
    config: dict[str, Any] = {}
    state: State = State()
    message: Stored | None = None
    seq: int = 0


class Stream:
    """One stream, which may not exist yet. Calls raise `Refused`, or another `LogUnavailable`."""

    def __init__(self, connection: Connection, name: str, domain: str = "") -> None:
        self._connection = connection
        self._api = f"$JS.{domain}.API" if domain else "$JS.API"
        self.name = name

    async def info(self) -> Reply | None:
        return await self._find("INFO", {}, NO_STREAM)

    async def get(self, **query: int | str) -> Stored | None:
        reply = await self._find("MSG.GET", query, NO_MESSAGE)
        return reply.message if reply else None

    async def call(self, verb: str, request: dict[str, Any]) -> Reply:
        body = msgspec.json.encode(request) if request else b""
        return _parse(await self._connection.request(f"{self._api}.STREAM.{verb}.{self.name}", body))

    async def publish(self, subject: str, body: bytes, sequence: int) -> bool:
        """Store the message if it would get this sequence number, and return whether it did."""
        headers = {"Nats-Expected-Stream": self.name, "Nats-Expected-Last-Sequence": str(sequence - 1)}
        try:
            return _parse(await self._connection.request(subject, body, headers)).seq == sequence
        except Refused as refusal:
            if refusal.code in (WRONG_LAST_SEQUENCE, WRONG_LAST_SEQUENCE_IN_FLIGHT):
                return False
            if refusal.no_space:
                raise LogFull(f"the store is full: {refusal}") from None
            raise

    async def _find(self, verb: str, request: dict[str, Any], absent: int) -> Reply | None:
        try:
            return await self.call(verb, request)
        except Refused as refusal:
            if refusal.code == absent:
                return None
            raise


def _parse(data: bytes) -> Reply:
    try:
        reply = msgspec.json.decode(data, type=Reply)
    except msgspec.DecodeError:
        raise LogUnavailable("something other than JetStream answered") from None
    if reply.error:
        raise Refused(reply.error.err_code, reply.error.description)
    return reply
