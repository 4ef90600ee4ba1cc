"""The address of a log on NATS, and how to show it without its credentials."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from ...events.errors import BadInput

_SCHEME = re.compile(r"\s*[A-Za-z][A-Za-z0-9+]*://")
_PLAIN_PATH = re.compile(r"\.{0,2}/(?!/)")
_LOGIN = re.compile(
    r"""
      .*(?::|//).*@           # user:password@, or what is left of a scheme
    | .*@[^/]*:\d+\s*(?:/|$)  # token@host:port
    | [^/]*@[^/]+/[\w-]+\s*$  # token@host/cluster
    """,
    re.VERBOSE | re.DOTALL,
)
_SERVER = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?", re.ASCII)
_CLUSTER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")


@dataclass(frozen=True)
class NatsOptions:
    credentials: Path | None = None
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    replicas: int | None = None


@dataclass(frozen=True)
class NatsAddress:
    shown: str
    servers: tuple[str, ...]
    cluster: str
    tls: bool
    login: dict[str, str] = field(repr=False)
    """A user and password, a token, or nothing."""


def is_url(address: str | Path) -> bool:
    return _SCHEME.match(str(address)) is not None


def is_mistyped_url(address: str | Path) -> bool:
    """Whether it seems to hold a login and lacks only a proper scheme. As a file's name it would be shown."""
    text = str(address)
    return not is_url(text) and not _PLAIN_PATH.match(text) and _LOGIN.match(text) is not None


def redact(address: str | Path) -> str:
    """The address without user, password, token or query, however malformed it is."""
    if is_mistyped_url(address):
        return _place(str(address).strip())
    if not is_url(address):
        return str(address)
    scheme, _, rest = str(address).strip().partition("://")
    return f"{scheme}://{_place(rest)}"


def _place(text: str) -> str:
    return text.rpartition("@")[2].partition("?")[0]


def parse_address(address: str) -> NatsAddress:
    shown = redact(address)
    scheme, _, rest = address.strip().partition("://")
    if scheme not in ("nats", "tls"):
        raise BadInput("a log is a file's path, or begins with nats:// or tls://", shown)
    login, _, rest = rest.rpartition("@")
    hosts, _, cluster = rest.partition("/")
    if "://" in login or "://" in rest:
        raise BadInput("name several servers as nats://host:port,host:port/<cluster>", shown)
    if not _CLUSTER.fullmatch(cluster):
        raise BadInput("the address must end in /<cluster>: up to 63 letters, digits, '-' and '_'", shown)
    for host in hosts.split(","):
        match = _SERVER.fullmatch(host)
        if not match or not 0 < int(match[1] or 4222) < 65536:
            raise BadInput("a server must be host or host:port", shown)
    servers = tuple(f"{scheme}://{host}" for host in hosts.split(","))
    return NatsAddress(shown, servers, cluster, scheme == "tls", _login(login))


def _login(text: str) -> dict[str, str]:
    user, colon, password = text.partition(":")
    if colon:
        return {"user": unquote(user), "password": unquote(password)}
    return {"token": unquote(text)} if text else {}
