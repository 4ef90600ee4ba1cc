"""The daemon's flags: Tephra's own and vc-scheduler's, in Go's syntax too.

Typer has no switch that takes `=false`, and Volcano's chart writes them all so; hence argparse.
"""

import argparse
import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from ...adapters.logs import is_url, redact
from ...events.errors import BadInput, suggest
from ...events.quantity import parse_amount
from ...events.time import format_duration, parse_duration
from ..service.settings import Address, Election, LogSettings, Ports, Settings
from .options import NATS_OPTIONS as NATS_OPTIONS

T = TypeVar("T")

_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")

IGNORED = (
    *("schedule-period", "resync-period", "resource-sync-timeout", "node-worker-threads"),
    *("minimum-feasible-nodes", "minimum-percentage-nodes-to-find", "percentage-nodes-to-find"),
    *("gate-removal-worker-num", "cache-dump-dir", "scheduler-sharding-name", "ca-cert-file"),
    *("leader-elect-resource-lock", "log-flush-frequency", "log-backtrace-at", "log-dir", "log-file"),
    *("log-file-max-size", "stderrthreshold", "alsologtostderrthreshold", "vmodule"),
)
"""vc-scheduler's tuning of what Tephra does not do: cycles, node sampling, worker pools, klog's files."""
IGNORED_SWITCHES = (
    *("enable-pprof", "cache-dumper", "disable-default-scheduler-config", "logtostderr", "alsologtostderr"),
    *("add-dir-header", "one-output", "skip-headers", "skip-log-headers", "legacy-stderr-threshold-behavior"),
)


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str) -> None:
        super().__init__(
            prog,
            usage="%(prog)s [OPTIONS] [FILE...]",
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self._switches: set[str] = set()
        self._names: list[str] = []
        self._section: Any = self
        self._declare_cluster()
        self._declare_log()
        self._declare_ports()
        self._declare_election()
        for name in IGNORED:
            self.flag(name, "", argparse.SUPPRESS)
        for name in IGNORED_SWITCHES:
            self.switch(name, argparse.SUPPRESS, default=None)
        self.epilog = "vc-scheduler's other flags are accepted, and have no effect. See docs/daemon.md."

    def error(self, message: str) -> NoReturn:
        place, _, cause = message.removeprefix("argument ").partition(": ")
        raise BadInput(cause, place) if cause else BadInput(message, self.prog)

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        # Volcano's chart passes `2>&1` as an argument, though no shell is there to read it.
        given, unknown = self.parse_known_intermixed_args([self._spelled(a) for a in arguments if a != "2>&1"])
        if unknown:
            name = unknown[0].partition("=")[0]
            raise BadInput(f"no flag {redact(name)}{suggest(name, self._names)}", self.prog)
        return given

    def section(self, title: str) -> None:
        self._section = self.add_argument_group(title)

    def flag(self, name: str, metavar: str, text: str, read: Callable[[str], Any] = str, **more: Any) -> None:
        self._names.append(f"--{name}")
        short = more.pop("short", ())
        self._section.add_argument(*short, f"--{name}", metavar=metavar or None, help=text, type=_told(read), **more)

    def switch(self, name: str, text: str, default: bool | None = False) -> None:
        self._switches.add(f"--{name}")
        self.flag(name, "BOOL", text, _boolean, default=default, nargs="?")

    def _spelled(self, argument: str) -> str:
        """As in Go, `_` is `-` in a name, and a switch never takes the next argument as its value."""
        if not argument.startswith("--"):
            return argument
        name, equals, value = argument.partition("=")
        name = name.replace("_", "-")
        return f"{name}=true" if name in self._switches and not equals else name + equals + value

    def _declare_cluster(self) -> None:
        self.add_argument("files", nargs="*", metavar="FILE", help="a scenario, for --backend fake")
        self.add_argument("--version", action="store_true", help="show the version and exit")
        self.flag("v", "LEVEL", "from 4 on, log every session", _count, default=0, short=["-v"])
        self.section("the cluster")
        self.flag("kubeconfig", "FILE", "by default $KUBECONFIG, the pod's account, or ~/.kube/config")
        self.flag("master", "URL", "the API server, in place of the kubeconfig's")
        self.flag("kube-api-qps", "N", "requests a second (2000)", _rate, default=Settings.qps)
        self.flag("kube-api-burst", "N", "requests at once (2000)", _count, default=Settings.burst)
        self.flag("backend", "NAME", "kubernetes, fake, or one that a package adds", default=Settings.backend)
        self.switch("shadow", "record and decide, but write nothing to the cluster")
        self.section("scheduling")
        self.flag("scheduler-conf", "FILE", "a volcano-scheduler.conf; reloaded when it changes")
        self.switch("allow-unsupported", "start even if a Volcano feature is asked for that Tephra lacks")
        self.flag("scheduler-name", "NAME", "whose pods to schedule (volcano); repeatable", _name, action="append")
        self.flag("default-queue", "NAME", "for groups that name none (default)", _name, default="default")
        self.flag("node-selector", "KEY:VALUE", "use only nodes with one of these labels", _labels, action="extend")
        self.flag("ignored-provisioners", "NAME,...", "whose volumes count against no limit", _names, action="extend")
        self.switch("priority-class", "read priority classes (true)", default=True)
        self.switch("csi-storage", "read CSI storage capacity (true)", default=True)
        self.flag("feature-gates", "", argparse.SUPPRESS, _gates, action="extend")
        self.flag("plugins-dir", "", argparse.SUPPRESS)
        self.flag("scheduler-sharding-mode", "", argparse.SUPPRESS, default="none")

    def _declare_log(self) -> None:
        self.section("the log")
        address = os.environ.get("TEPHRA_LOG") or LogSettings.address
        self.flag(
            "log", "LOG", "a file or nats://host:port/CLUSTER ($TEPHRA_LOG, else tephra.db)", _name, default=address
        )
        self.flag("log-fallback", "FILE", "through a long outage of the log, go on in this file", _file)
        after, age, size = LogSettings.fallback_after, LogSettings.retain_for, LogSettings.retain_bytes
        self.flag("log-fallback-after", "DURATION", "how long is long (30s)", parse_duration, default=after)
        self.flag("retain-for", "DURATION", "history to keep (30d); 0 for all", parse_duration, default=age)
        self.flag("retain-bytes", "SIZE", "the log's size (4Gi); 0 for no limit", _size, default=size)
        for name, text in NATS_OPTIONS.items():
            self.flag(f"nats-{name}", "FILE", text, Path, default=os.environ.get(f"TEPHRA_NATS_{name.upper()}") or None)
        self.flag("nats-replicas", "N", "of a new stream (3, or 1 on a lone server)", _count)

    def _declare_ports(self) -> None:
        self.section("ports")
        self.flag(
            "listen", "HOST:PORT", "API, page, health and metrics (127.0.0.1:0)", Address.parse, default=Ports.listen
        )
        self.flag("token-file", "FILE", "the token that --listen asks for; or set $TEPHRA_TOKEN")
        self.switch("enable-metrics", "also serve metrics on --listen-address, with no token")
        self.flag("listen-address", "HOST:PORT", "(:8080)", Address.parse, default=":8080")
        self.switch("enable-healthz", "also serve health checks on --healthz-address")
        self.flag("healthz-address", "HOST:PORT", "(:11251)", Address.parse, default=":11251")
        self.flag("tls-cert-file", "FILE", "serve --healthz-address over TLS", _optional_path)
        self.flag("tls-private-key-file", "FILE", "the key of that certificate", _optional_path)

    def _declare_election(self) -> None:
        self.section("leader election")
        self.switch("leader-elect", "schedule only while holding the Lease")
        self.flag("leader-elect-resource-namespace", "NAME", "(volcano-system)", _name, default=Election.namespace)
        self.flag("lock-object-namespace", "", argparse.SUPPRESS)
        self.flag("leader-elect-resource-name", "NAME", "(volcano)", _name, default=Election.name)
        times = {
            "lease-duration": Election.duration,
            "renew-deadline": Election.renew_deadline,
            "retry-period": Election.retry_period,
        }
        for name, default in times.items():
            self.flag(
                f"leader-elect-{name}", "DURATION", f"({format_duration(default)})", parse_duration, default=default
            )


def _told(read: Callable[[str], T]) -> Callable[[str], T]:
    """argparse replaces the cause in any other error with its own words."""

    def convert(written: str) -> T:
        try:
            return read(written)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def _boolean(written: str) -> bool:
    if written.lower() not in (*_TRUE, *_FALSE):
        raise ValueError(f"{written!r} is neither true nor false")
    return written.lower() in _TRUE


def _count(written: str) -> int:
    if not (written.isascii() and written.isdigit()):
        raise ValueError(f"{written!r} is not a whole number")
    return int(written)


def _rate(written: str) -> float:
    with suppress(ValueError):
        if math.isfinite(rate := float(written)):
            return rate
    raise ValueError(f"{written!r} is not a number")


def _size(written: str) -> int:
    return parse_amount("storage", written)


def _name(written: str) -> str:
    if not written.strip():
        raise ValueError("it cannot be empty")
    return written


def _names(written: str) -> list[str]:
    return [name.strip() for name in written.split(",") if name.strip()]


def _file(written: str) -> Path:
    if is_url(_name(written)):
        raise ValueError("it must be a local file")
    return Path(written)


def _optional_path(written: str) -> Path | None:
    return Path(written) if written else None


def _pairs(written: str, separator: str, form: str) -> list[tuple[str, str]]:
    pairs = [(key.strip(), value.strip()) for key, _, value in (name.partition(separator) for name in _names(written))]
    if not all(key and value for key, value in pairs):
        raise ValueError(f"write {written!r} as {form}")
    return pairs


def _labels(written: str) -> list[tuple[str, str]]:
    return _pairs(written, ":", "KEY:VALUE")


def _gates(written: str) -> list[tuple[str, bool]]:
    return [(name, _boolean(value)) for name, value in _pairs(written, "=", "NAME=true or NAME=false")]
