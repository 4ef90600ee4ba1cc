"""The address of a log on NATS, and how to show it without its credentials."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote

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
_OPTIONS = {"domain": re.compile(r"[\w-]+", re.ASCII), "handshake_first": re.compile("true|false")}


@dataclass(frozen=True)
class NatsOptions:
    credentials: Path | None = None
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    replicas: int | None = None
    max_bytes: int | None = None
    """The size of a new stream, in an account that demands one."""


@dataclass(frozen=True)
class NatsAddress:
    shown: str
    servers: tuple[str, ...]
    cluster: str
    tls: bool
    login: dict[str, str] = field(repr=False)
    """A user and password, a token, or nothing."""
    domain: str = ""
    """The JetStream domain, if the stream is behind a leaf node."""
    handshake_first: bool = False
    """The server expects TLS before it sends its greeting."""


def is_url(address: str | Path) -> bool:
    return _SCHEME.match(str(address)) is not None


def is_mistyped_url(address: str | Path) -> bool:
    """Return whether it seems to hold a login but lacks a scheme. Taken for a file's name, it would show the login."""
    text = str(address)
    return not is_url(text) and not _PLAIN_PATH.match(text) and _LOGIN.match(text) is not None


def redact(address: str | Path) -> str:
    """Return the address without user, password, token or query, however malformed it is."""
    if is_mistyped_url(address):
        return _place(str(address).strip())
    if not is_url(address):
        return str(address)
    scheme, _, rest = str(address).strip().partition("://")
    return f"{scheme}://{_place(rest)}"


def _place(text: str) -> str:
    return text.rpartition("@")[2].partition("?")[0]


def parse_address(address: str) -> NatsAddress:
    """Split a NATS address into its parts. Raises `BadInput`, whose text never holds the login."""
    shown = redact(address)
    scheme, _, rest = address.strip().partition("://")
    if scheme not in ("nats", "tls"):
        raise BadInput("a log is a file's path, or begins with nats:// or tls://", shown)
    login, _, rest = rest.rpartition("@")
    place, _, query = rest.partition("?")
    hosts, _, cluster = place.partition("/")
    if "://" in login or "://" in rest:
        raise BadInput("name several servers as nats://host:port,host:port/<cluster>", shown)
    if not _CLUSTER.fullmatch(cluster):
        raise BadInput("the address must end in /<cluster>: up to 63 letters, digits, '-' and '_'", shown)
    for host in hosts.split(","):
        match = _SERVER.fullmatch(host)
        if not match or not 0 < int(match[1] or 4222) < 65536:
            raise BadInput("a server must be host or host:port", shown)
    servers = tuple(f"{scheme}://{host}" for host in hosts.split(","))
    options = dict(parse_qsl(query, keep_blank_values=True))
    if not all(name in _OPTIONS and _OPTIONS[name].fullmatch(value) for name, value in options.items()):
        raise BadInput("only ?domain=NAME and ?handshake_first=true, joined by &, may follow /<cluster>", shown)
    handshake_first = options.get("handshake_first") == "true"
    tls = scheme == "tls" or handshake_first
    return NatsAddress(shown, servers, cluster, tls, _login(login), options.get("domain", ""), handshake_first)


def _login(text: str) -> dict[str, str]:
    user, colon, password = text.partition(":")
    if colon:
        return {"user": unquote(user), "password": unquote(password)}
    return {"token": unquote(text)} if text else {}
