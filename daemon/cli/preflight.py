"""`tephra preflight`."""

import asyncio
from collections.abc import Sequence

from ..service.preflight import run_checks
from .run_flags import Parser
from .run_settings import election_of, settings_of
from .terminal import Failed, counted, flush, print_json, say

_DESCRIPTION = """\
Check, without writing anything, that `tephra run` with the same flags would work on this cluster.

It looks for missing permissions, for features of the configuration or of live pods that Tephra lacks,
and for another scheduler at work under the same name. It exits 1 if a check fails.

Example:
  tephra preflight --leader-elect --scheduler-conf volcano-scheduler.conf"""


class _Preflight:
    def main(self, arguments: Sequence[str], prog_name: str) -> None:
        parser = Parser(prog_name, _DESCRIPTION)
        parser.add_argument("--output", "-o", choices=("text", "json"), help="JSON goes alone to stdout")
        given = parser.read(arguments)
        findings = asyncio.run(run_checks(settings_of(given), election_of(given)))
        failures = sum(finding.result == "failed" for finding in findings)
        if given.output == "json":
            print_json({"ok": not failures, "checks": findings})
        else:
            say(*(f"{finding.result:<9}{finding.check}: {finding.detail}" for finding in findings))
        flush()
        if failures:
            raise Failed(f"{counted(failures, 'check')} failed")


preflight = _Preflight()
