"""`tephra preflight`."""

import asyncio
from collections.abc import Sequence
from types import SimpleNamespace

import typer

from ...events.errors import BadInput
from ...events.policy import Flags
from ..service.preflight import run_checks
from .run_flags import DaemonCommand
from .run_settings import election_of, flags_of, settings_of, unsupported_in
from .terminal import Failed, counted, flush, print_json, say

_DESCRIPTION = """\
Check, without writing anything, that `tephra run` with the same flags would work on this cluster.

It looks for missing permissions, for features of the configuration or of live pods that Tephra lacks,
for flags of a running vc-scheduler that would be lost, and for another scheduler at work under the same name.
It exits 1 if a check fails.

Example:
  tephra preflight --leader-elect --scheduler-conf volcano-scheduler.conf"""


def _preflight(given: SimpleNamespace) -> None:
    findings = asyncio.run(run_checks(settings_of(given), election_of(given), _read_flags))
    failures = sum(finding.result == "failed" for finding in findings)
    if given.output == "json":
        print_json({"ok": not failures, "checks": findings})
    else:
        say(*(f"{finding.result:<9}{finding.check}: {finding.detail}" for finding in findings))
    flush()
    if failures:
        raise Failed(f"{counted(failures, 'check')} failed")


def _read_flags(arguments: Sequence[str]) -> tuple[Flags, Sequence[str]]:
    try:
        given = preflight.read(arguments)
    except typer.TyperException as misuse:
        raise BadInput(misuse.format_message()) from None
    return flags_of(given), unsupported_in(given)


def _format(written: str) -> str:
    if written not in ("text", "json"):
        raise ValueError(f"{written!r} is neither text nor json")
    return written


preflight = DaemonCommand(_preflight, _DESCRIPTION)
preflight.flag("output", "text|json", "with json, nothing else is written to stdout", _format, short=["-o"])
