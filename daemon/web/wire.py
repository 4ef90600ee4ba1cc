"""What the server and its query process tell each other over a pipe.

The server writes lines of JSON: a `Source`, and then one `Question` at a time.
Each reply is a `HEAD` and the body of the HTTP response, which the server passes on unread.
"""

import json
import struct
from typing import NamedTuple

import msgspec

HEAD = struct.Struct("!HI")
"""The HTTP status, and the length of the body."""


class Source(msgspec.Struct, frozen=True):
    """The log to read. Its address may hold a password, so it is never put on a command line."""

    address: str
    nats_files: dict[str, str] = {}
    """By their names in `open_log`."""
    live: bool = False
    """The server is the daemon."""
    epoch: int = 0
    """A new epoch may be in a new file of the same name."""


class Question(msgspec.Struct, frozen=True):
    method: str
    """The name of a method of `Query`."""
    arguments: dict[str, str | int | bool] = {}


class Reply(NamedTuple):
    status: int
    body: bytes

    @classmethod
    def error(cls, status: int, cause: object) -> "Reply":
        # Questions are checked on input, but a cause may hold the name of a log file, which need not be UTF-8.
        return cls(status, json.dumps({"error": str(cause)}).encode())


def nats_files(settings: object) -> dict[str, str]:
    """Return the NATS credential files that the settings of `run` or of `ui` name."""
    names = ("credentials", "ca", "certificate", "key")
    return {name: str(path) for name in names if (path := getattr(settings, name))}
