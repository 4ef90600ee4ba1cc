"""The daemon's flags: Tephra's own and vc-scheduler's, in Go's syntax too."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import typer
from typer.core import TyperCommand, TyperOption

from ...adapters.logs import is_url, redact
from ...events.errors import BadInput, suggest
from ...events.quantity import parse_amount
from ...events.time import format_duration, parse_duration
from ..service.settings import Address, Election, LogSettings, Ports, Settings
from .commands import show_version, verbatim_examples
from .options import NATS_OPTIONS as NATS_OPTIONS
from .terminal import say

HIDDEN = ""
"""The help text of a flag that `--help` leaves out."""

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


class _Flag(TyperOption):
    """An option whose value a plain function reads, raising ValueError with the cause.

    Typer's own conversion would import pydantic, which delays the start of a daemon by a fifth of a second.
    """

    def __init__(self, read: Callable[[str], Any], action: str, **declaration: Any) -> None:
        declaration.update(type_descriptor=None, multiple=True)
        super().__init__(**declaration)
        self._read, self._action = read, action

    def consume_value(self, ctx: Any, opts: Any) -> tuple[Any, Any]:
        return opts.get(self.name), None

    def process_value(self, ctx: Any, value: Any) -> Any:
        if value is None:
            return self.default
        try:
            values = [self._read(written) for written in value]
        except ValueError as error:
            raise BadInput(str(error), self.opts[-1]) from None
        if self._action == "extend":
            return [item for items in values for item in items]
        return values if self._action == "append" else values[-1]


class DaemonCommand(TyperCommand):
    """A command that takes the daemon's flags. It calls `action` with their values, and with the `files` named."""

    allow_extra_args = True

    def __init__(self, action: Callable[[SimpleNamespace], None], description: str) -> None:
        super().__init__(
            action.__name__,
            help=verbatim_examples(description),
            epilog="vc-scheduler's tuning flags are accepted, and have no effect. See docs/daemon.md.",
            options_metavar="[OPTIONS] [FILE...]",
            add_help_option=False,
            rich_markup_mode=None,
        )
        self._action = action
        self._switches: set[str] = set()
        self._section = "Options"
        self._declare_cluster()
        self._declare_log()
        self._declare_ports()
        self._declare_election()
        for name in IGNORED:
            self.flag(name, "", HIDDEN)
        for name in IGNORED_SWITCHES:
            self.switch(name, HIDDEN)
        self.section("Options")

    def read(self, arguments: Sequence[str]) -> SimpleNamespace:
        """Return what the action would be given for these arguments."""
        return _given(self.make_context(self.name, list(arguments)))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            # Volcano's chart passes `2>&1` as an argument, though no shell is there to read it.
            return super().parse_args(ctx, [self._spelled(argument) for argument in args if argument != "2>&1"])
        except typer.TyperException as misuse:
            name, known = getattr(misuse, "option_name", None), [flag.opts[-1] for flag in self.params]
            if name is None or name in known:
                raise
            raise BadInput(f"no flag {redact(name)}{suggest(name, known)}", ctx.command_path) from None

    def invoke(self, ctx: Any) -> None:
        given = _given(ctx)
        if given.help:
            say(*self.get_help(ctx).splitlines())
        elif given.version:
            show_version()
        else:
            self._action(given)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for flag in self.params:
            if record := flag.get_help_record(ctx):
                sections.setdefault(getattr(flag, "rich_help_panel", ""), []).append(record)
        for title, records in sections.items():
            with formatter.section(title[0].upper() + title[1:]):
                formatter.write_dl(records, col_max=40)

    def section(self, title: str) -> None:
        """List the flags that are declared next under this title in `--help`."""
        self._section = title

    def flag(
        self,
        name: str,
        metavar: str,
        text: str,
        read: Callable[[str], Any] = str,
        *,
        default: Any = None,
        action: Literal["store", "append", "extend"] = "store",
        short: Sequence[str] = (),
    ) -> None:
        """Declare a flag. Of one that is repeated, `action` keeps the last value, lists all, or joins their lists."""
        flag = _Flag(
            read,
            action,
            param_decls=[*short, f"--{name}"],
            default=read(default) if isinstance(default, str) else default,
            metavar=metavar,
            help=text,
            hidden=text == HIDDEN,
            rich_help_panel=self._section,
        )
        self.params.append(flag)

    def switch(self, name: str, text: str, default: bool = False, short: Sequence[str] = ()) -> None:
        self._switches.update((f"--{name}", *short))
        self.flag(name, "", text, _boolean, default=default, short=short)

    def _spelled(self, argument: str) -> str:
        """As in Go, `_` is `-` in a name, a letter may be followed by `=`, and a bare switch is true."""
        name, equals, value = argument.partition("=")
        if not name.startswith("-") or name == "-":
            return argument
        name = name.replace("_", "-")
        if name in self._switches and not equals:
            equals, value = "=", "true"
        return name + value if len(name) == 2 else name + equals + value

    def _declare_cluster(self) -> None:
        self.switch("help", "Show this message and exit.", short=["-h"])
        self.switch("version", "Show the version and exit.")
        self.flag("v", "LEVEL", "From 4 on, print a line for each session that acts.", _count, default=0, short=["-v"])
        self.section("the cluster")
        self.flag("kubeconfig", "FILE", "The cluster. By default $KUBECONFIG, the pod's account, or ~/.kube/config.")
        self.flag("master", "URL", "The API server, in place of the kubeconfig's.")
        self.flag("kube-api-qps", "N", "API requests a second. [default: 2000]", _rate, default=Settings.qps)
        self.flag("kube-api-burst", "N", "API requests in a burst. [default: 2000]", _count, default=Settings.burst)
        backends = (
            "The kind of cluster. `fake` plays FILE... in real time. A package can add others. [default: kubernetes]"
        )
        self.flag("backend", "NAME", backends, default=Settings.backend)
        self.switch("shadow", "Record and decide, but write nothing to the cluster.")
        self.section("scheduling")
        self.flag(
            "scheduler-conf", "FILE", "The configuration, its ConfigMap, or a folder with either. It is reloaded."
        )
        self.switch("allow-unsupported", "Start even if a Volcano feature is asked for that Tephra lacks.")
        self.flag(
            "scheduler-name",
            "NAME",
            "The schedulerName of the pods to schedule. Repeatable. [default: volcano]",
            _name,
            action="append",
        )
        self.flag(
            "default-queue", "NAME", "The queue of jobs that name none. [default: default]", _name, default="default"
        )
        self.flag("node-selector", "KEY:VALUE", "Use only nodes with one of these labels.", _labels, action="extend")
        self.flag("ignored-provisioners", "", HIDDEN, _names, action="extend")
        self.switch("priority-class", "Use priority classes. [default: true]", default=True)
        self.switch("csi-storage", HIDDEN, default=True)
        self.flag("feature-gates", "", HIDDEN, _gates, action="extend")
        self.flag("plugins-dir", "", HIDDEN)
        self.flag("scheduler-sharding-mode", "", HIDDEN, default="none")

    def _declare_log(self) -> None:
        self.section("the log")
        address = os.environ.get("TEPHRA_LOG") or LogSettings.address
        self.flag(
            "log",
            "LOG",
            "A file, or nats://host:port/CLUSTER. [default: $TEPHRA_LOG, else tephra.db]",
            _name,
            default=address,
        )
        self.flag("log-fallback", "FILE", "Go on in this file during a long outage of the log.", _file)
        after, age, size = LogSettings.fallback_after, LogSettings.retain_for, LogSettings.retain_bytes
        self.flag(
            "log-fallback-after", "DURATION", "Fall back after this long. [default: 30s]", parse_duration, default=after
        )
        self.flag("retain-for", "DURATION", "History to keep; 0 for all. [default: 30d]", parse_duration, default=age)
        self.flag(
            "retain-bytes", "SIZE", "The most history to keep; 0 for no limit. [default: 4Gi]", _size, default=size
        )
        labels = LogSettings.usage_labels
        self.flag(
            "usage-labels",
            "KEYS",
            f"Pod labels to bill by once history is dropped. [default: {','.join(labels)}]",
            _names,
            default=labels,
        )
        for name, text in NATS_OPTIONS.items():
            self.flag(f"nats-{name}", "FILE", text, Path, default=os.environ.get(f"TEPHRA_NATS_{name.upper()}") or None)
        self.flag("nats-replicas", "N", "Replicas of a new stream. [default: 3, or 1 on a lone server]", _count)

    def _declare_ports(self) -> None:
        self.section("ports")
        self.flag(
            "listen",
            "HOST:PORT",
            "Where to serve the page, API, health and metrics. [default: 127.0.0.1:0, a free port]",
            Address.parse,
            default=Ports.listen,
        )
        self.flag("token-file", "FILE", "The token that --listen asks for; or set $TEPHRA_TOKEN.")
        self.switch("enable-metrics", "Also serve metrics on --listen-address, with no token.")
        self.flag("listen-address", "HOST:PORT", "The port for that. [default: :8080]", Address.parse, default=":8080")
        self.switch("enable-healthz", "Also serve health checks on --healthz-address.")
        self.flag(
            "healthz-address", "HOST:PORT", "The port for that. [default: :11251]", Address.parse, default=":11251"
        )
        self.flag("tls-cert-file", "FILE", "Serve --healthz-address over TLS.", _optional_path)
        self.flag("tls-private-key-file", "FILE", "The key of that certificate.", _optional_path)

    def _declare_election(self) -> None:
        self.section("leader election")
        self.switch("leader-elect", "Schedule only while holding the Lease.")
        self.flag(
            "leader-elect-resource-namespace",
            "NAME",
            "The Lease's namespace. [default: volcano-system]",
            _name,
            default=Election.namespace,
        )
        self.flag("lock-object-namespace", "", HIDDEN)
        self.flag("leader-elect-resource-name", "NAME", "Its name. [default: volcano]", _name, default=Election.name)
        times = {
            "lease-duration": (Election.duration, "How long the Lease lasts"),
            "renew-deadline": (Election.renew_deadline, "How long a leader goes on without renewing it"),
            "retry-period": (Election.retry_period, "The time between tries to take or renew it"),
        }
        for name, (default, text) in times.items():
            self.flag(
                f"leader-elect-{name}",
                "DURATION",
                f"{text}. [default: {format_duration(default)}]",
                parse_duration,
                default=default,
            )


def _given(ctx: Any) -> SimpleNamespace:
    return SimpleNamespace(files=ctx.args, **ctx.params)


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
