"""Arguments and options that several commands share."""

import functools
import inspect
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from ...adapters.logs import Mode, Ruined, open_log, redact
from ...events.errors import BadInput
from ...events.log import DamagedLog, EventLog, LogUnavailable, Overtaken, UnknownFormat
from ...events.time import Millis, parse_duration
from .terminal import Failed


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output: TypeAlias = Annotated[
    Format, typer.Option("--output", "-o", help="With json, nothing else is written to stdout.")
]
LogAddress: TypeAlias = Annotated[
    str, typer.Argument(metavar="LOG", help="A log file, or nats://host:port/CLUSTER.", show_default=False)
]
Source: TypeAlias = Annotated[
    str,
    typer.Argument(
        metavar="LOG", help="A log file, nats://host:port/CLUSTER, or the daemon's URL.", show_default=False
    ),
]
TokenFile: TypeAlias = Annotated[
    str | None,
    typer.Option("--token-file", metavar="FILE", help="A file with the daemon's token; or set $TEPHRA_TOKEN."),
]
SchedulerConf: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--scheduler-conf",
        metavar="FILE",
        help="A volcano-scheduler.conf, its ConfigMap, or a folder with either, to use in place of any other.",
    ),
]


def duration(written: str | None, flag: str) -> Millis | None:
    try:
        return None if written is None else parse_duration(written)
    except ValueError as error:
        raise BadInput(str(error), flag) from None


def is_daemon_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def read_token(path: str | None) -> str:
    """Return the token in the file, or else $TEPHRA_TOKEN. As a flag's value it would show in the process list."""
    if not path:
        return os.environ.get("TEPHRA_TOKEN", "").strip()
    # Imported late, so that commands on a log do not pay for loading the manifest readers.
    from ...adapters.manifests import read_text

    if not (token := read_text(path).strip()):
        raise BadInput("the token file is empty", path)
    return token


class DamageFound(Failed):
    def __init__(self, address: str, damage: DamagedLog) -> None:
        super().__init__(f"{redact(address)}: the log is damaged at {damage}")
        self.damage = damage


@dataclass(frozen=True)
class LogAccess:
    """What it takes to be let in to a log on NATS. A file needs none of it."""

    credentials: Path | None = None
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None

    def open(self, address: str, mode: Mode = "read", durable: bool = True) -> AbstractAsyncContextManager[EventLog]:
        """Open a file or a stream. Whatever goes wrong with the log is told with its address."""
        return self._naming(address, open_log(address, mode, durable=durable, **vars(self)))

    def read(self, source: str, token_file: str | None) -> AbstractAsyncContextManager[EventLog]:
        """Open a file, a stream, or the log behind a daemon's URL, for reading."""
        return self._naming(source, _remote_log(source, token_file)) if is_daemon_url(source) else self.open(source)

    @asynccontextmanager
    async def _naming(self, address: str, opening: AbstractAsyncContextManager[EventLog]) -> AsyncIterator[EventLog]:
        try:
            async with opening as log:
                yield log
        except (UnknownFormat, LogUnavailable) as error:
            raise BadInput(str(error), redact(address)) from None
        except Overtaken as error:
            raise BadInput(f"{error.cause}; try again, or begin later with --from", redact(address)) from None
        except DamagedLog as error:
            raise DamageFound(address, error) from None
        except Ruined as error:
            raise DamageFound(address, DamagedLog(1, error.cause)) from None


@asynccontextmanager
async def _remote_log(url: str, token_file: str | None) -> AsyncIterator[EventLog]:
    # Imported late, so that commands on a file do not pay for loading the HTTP client.
    from ..query.remote import RemoteLog, open_remote

    async with open_remote(url, read_token(token_file)) as remote:
        yield RemoteLog(remote)


NATS_OPTIONS = {
    "credentials": "A NATS credentials file (JWT and seed).",
    "ca": "The CA certificate to verify the NATS server with.",
    "certificate": "A client certificate for NATS.",
    "key": "The key of that certificate.",
}


def with_log_access(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the `--nats-*` options, and hands them to its parameter `access` as a `LogAccess`."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        access = LogAccess(**{name: arguments.pop(f"nats_{name}") for name in NATS_OPTIONS})
        command(**arguments, access=access)

    own = [each for each in inspect.signature(command).parameters.values() if each.name != "access"]
    parameters = own + [_nats_parameter(name, text) for name, text in NATS_OPTIONS.items()]
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def _nats_parameter(name: str, text: str) -> inspect.Parameter:
    option = typer.Option(metavar="FILE", envvar=f"TEPHRA_NATS_{name.upper()}", help=text)
    annotation: object = Annotated[Path | None, option]
    return inspect.Parameter(f"nats_{name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
