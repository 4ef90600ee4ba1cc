"""Where a log is kept: a SQLite file, a JetStream stream, or memory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from ...events.errors import BadInput
from ...events.log import EventLog
from .address import NatsOptions, is_mistyped_url, is_url, parse_address, redact
from .buffered import BufferedLog
from .memory import MemoryLog
from .sqlite import open_sqlite
from .stored import Mode, OutOfReach, Ruined

__all__ = ["MemoryLog", "Mode", "OutOfReach", "Ruined", "is_url", "open_log", "redact"]


@asynccontextmanager
async def open_log(
    address: str | Path,
    mode: Mode,
    *,
    durable: bool = True,
    credentials: Path | None = None,
    ca: Path | None = None,
    certificate: Path | None = None,
    key: Path | None = None,
    replicas: int | None = None,
    max_bytes: int | None = None,
) -> AsyncIterator[EventLog]:
    """Open a file's path, or `nats://[user:password@]host:port[,host:port]/<cluster>`; `tls://` demands TLS.

    `read` creates and changes nothing, `write` creates or continues, and `create` refuses what exists.
    Without `durable`, appends are stored in large groups and on leaving, and are not synced to disk.
    The other options are for NATS; a new stream has three replicas unless the server stands alone,
    and is limited to `max_bytes` only if its account demands a limit.
    Raises `BadInput` when the log cannot be opened: an `OutOfReach` if a later try may succeed.
    """
    if is_url(address):
        # Imported late, so that commands on a file do not pay for loading the client.
        from .jetstream import open_jetstream

        options = NatsOptions(credentials, ca, certificate, key, replicas, max_bytes)
        opening = open_jetstream(parse_address(str(address)), mode, options)
    elif is_mistyped_url(address):
        cause = "an address with a login must begin with nats:// or tls://; if this is a file, put ./ before it"
        raise BadInput(cause, redact(address))
    elif str(address) in ("", "-"):
        raise BadInput("a log cannot be standard input or output" if address else "the log's name is empty")
    else:
        opening = open_sqlite(Path(address), mode, durable)
    async with opening as log:
        if durable:
            yield log
            return
        buffered = BufferedLog(log)
        try:
            yield buffered
        finally:
            await buffered.flush()
