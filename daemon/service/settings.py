"""All that the command line tells the daemon."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...events.policy import Flags
from ...events.time import DAY, SECOND, Millis


class Address(NamedTuple):
    host: str
    """Empty for every interface."""
    port: int

    @classmethod
    def parse(cls, written: str) -> "Address":
        """Read `HOST:PORT`, `[::1]:PORT` or `:PORT`. Raises ValueError with the cause."""
        host, colon, port = written.rpartition(":")
        if not (colon and port.isascii() and port.isdigit() and int(port) < 65536):
            raise ValueError(f"{written!r} is not an address; write it like 127.0.0.1:8080")
        return cls(host.removeprefix("[").removesuffix("]"), int(port))

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class Election:
    namespace: str = "volcano-system"
    name: str = "volcano"
    duration: Millis = 15 * SECOND
    renew_deadline: Millis = 10 * SECOND
    retry_period: Millis = 2 * SECOND


@dataclass(frozen=True, kw_only=True)
class LogSettings:
    address: str = field(default="tephra.db", repr=False)
    credentials: Path | None = None
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    replicas: int | None = None
    fallback: Path | None = None
    fallback_after: Millis = 30 * SECOND
    retain_for: Millis = 30 * DAY
    retain_bytes: int = 4 * 1024**3
    """For both limits, 0 means none."""
    usage_labels: tuple[str, ...] = ("team", "project", "cost-center")
    """The pod labels by which usage can still be added up after its history is dropped."""


@dataclass(frozen=True, kw_only=True)
class Ports:
    listen: Address = Address("127.0.0.1", 0)  # noqa: RUF009 - immutable
    token: str = field(default="", repr=False)
    metrics: Address | None = None
    health: Address | None = None
    health_tls: tuple[Path, Path] | None = None
    """A certificate and its key."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    backend: str = "kubernetes"
    files: tuple[str, ...] = ()
    kubeconfig: str | None = None
    master: str | None = field(default=None, repr=False)
    qps: float = 2000
    burst: int = 2000
    scheduler_conf: str | None = None
    allow_unsupported: bool = False
    flags: Flags = Flags()  # noqa: RUF009 - immutable
    election: Election | None = None
    log: LogSettings = LogSettings()
    ports: Ports = Ports()
    verbosity: int = 0
    warnings: tuple[str, ...] = ()
    """Flags that have no effect."""
    unsupported: tuple[str, ...] = ()
    """Flags that ask for something that Tephra lacks."""


def unsupported_in_environment(variables: Mapping[str, str]) -> tuple[str, ...]:
    """Return what vc-scheduler would take from these variables, and Tephra lacks."""
    if variables.get("MULTI_SCHEDULER_ENABLE") != "true":
        return ()
    return ("MULTI_SCHEDULER_ENABLE: Tephra does not support dividing the work among replicas by a hash",)
