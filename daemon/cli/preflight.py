"""`tephra preflight`."""

import asyncio
from types import SimpleNamespace

from ..service.preflight import run_checks
from .run_flags import DaemonCommand
from .run_settings import election_of, settings_of
from .terminal import Failed, counted, flush, print_json, say

_DESCRIPTION = """\
Check, without writing anything, that `tephra run` with the same flags would work on this cluster.

It looks for missing permissions, for features of the configuration or of live pods that Tephra lacks,
and for another scheduler at work under the same name. It exits 1 if a check fails.

Example:
  tephra preflight --leader-elect --scheduler-conf volcano-scheduler.conf"""


def _preflight(given: SimpleNamespace) -> None:
    findings = asyncio.run(run_checks(settings_of(given), election_of(given)))
    failures = sum(finding.result == "failed" for finding in findings)
    if given.output == "json":
        print_json({"ok": not failures, "checks": findings})
    else:
        say(*(f"{finding.result:<9}{finding.check}: {finding.detail}" for finding in findings))
    flush()
    if failures:
        raise Failed(f"{counted(failures, 'check')} failed")


def _format(written: str) -> str:
    if written not in ("text", "json"):
        raise ValueError(f"{written!r} is neither text nor json")
    return written


preflight = DaemonCommand(_preflight, _DESCRIPTION)
preflight.flag("output", "text|json", "JSON goes alone to stdout", _format, short=["-o"])
