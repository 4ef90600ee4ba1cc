"""The policy in force, and the file that it follows."""

from collections.abc import Sequence

import anyio
import structlog
from msgspec.structs import replace

from ...adapters.manifests import read_text
from ...events.errors import BadInput
from ...events.policy import Policy
from ..config import DEFAULT_POLICY, Configuration, load_policy, read_policy
from ..config.metrics import MetricsSource
from .settings import Settings
from .vitals import Vitals

log = structlog.get_logger()

_LOOK_EVERY = 0.5


class Policies:
    """Holds the policy in force as `current`, and reloads it when its file changes.

    A bad first configuration raises `BadInput`. A later bad one leaves the last good one in force.
    """

    def __init__(self, settings: Settings, vitals: Vitals) -> None:
        self._settings = settings
        self._vitals = vitals
        self._path = path = settings.scheduler_conf
        self._text: str | None = None
        self.metrics: MetricsSource | None = None
        self._accept_remarks(settings.warnings, settings.unsupported)
        if path is None:
            policy = DEFAULT_POLICY
        elif path == "-":
            policy = self._accept(load_policy(path))
        else:
            self._text = read_text(path)
            policy = self._accept(read_policy(self._text, path))
        self.current = replace(policy, flags=settings.flags)

    def read(self, text: str, file: str, first_line: int) -> Policy:
        """Parse a configuration that the backend comes across, unless `--scheduler-conf` overrides it."""
        return self.current if self._path else self._accept(read_policy(text, file, first_line))

    def offer(self, policy: Policy) -> None:
        """Take a policy that the backend brings, unless `--scheduler-conf` overrides it."""
        if self._path is None:
            self.current = replace(policy, flags=self._settings.flags)

    async def follow(self) -> None:
        """Reload the file whenever its content changes, as a mounted ConfigMap's does by the swap of a link."""
        if self._path is None or self._path == "-":
            return
        seen = self._text or ""
        while True:
            await anyio.sleep(_LOOK_EVERY)
            try:
                before, seen = seen, await anyio.to_thread.run_sync(read_text, self._path, abandon_on_cancel=True)
            except BadInput as error:
                self._text = None
                self._refuse(error)
                continue
            # Only what is seen twice counts: a file that is being written may be valid when cut short.
            if seen == before and seen != self._text:
                self._reload(self._path, seen)

    def _reload(self, path: str, text: str) -> None:
        self._text = text
        try:
            policy = self._accept(read_policy(text, path))
        except BadInput as error:
            self._refuse(error)
            return
        self.current = replace(policy, flags=self._settings.flags)
        self._vitals.config_problem = ""
        log.info("configuration reloaded", file=path)

    def _refuse(self, error: BadInput) -> None:
        if self._vitals.config_problem != str(error):
            self._vitals.config_problem = str(error)
            log.error("configuration not reloaded; the last good one stays", cause=str(error))

    def _accept(self, configuration: Configuration) -> Policy:
        self._accept_remarks(configuration.warnings, configuration.unsupported)
        self.metrics = configuration.metrics
        return configuration.policy

    def _accept_remarks(self, warnings: Sequence[object], unsupported: Sequence[object]) -> None:
        if unsupported and not self._settings.allow_unsupported:
            raise BadInput(f"{'; '.join(map(str, unsupported))} (--allow-unsupported goes on without)")
        for remark in (*warnings, *unsupported):
            log.warning(str(remark))
