"""The backend as the daemon's loop sees it: with reloaded policies among the news, and outcomes counted."""

from collections.abc import Sequence

import structlog

from ...events.backend import Backend, Observation
from ...events.commands import Command, Evict, RevertVolumes
from ...events.events import Answered, Configured
from ...events.status import Status
from ...events.time import Millis
from .meters import Meters
from .policies import Policies

log = structlog.get_logger()

_LONGEST_POLL: Millis = 500
"""A reload or a wanted snapshot waits no longer than this."""


class Feed:
    def __init__(self, backend: Backend, policies: Policies, meters: Meters) -> None:
        self._backend = backend
        self._policies = policies
        self._meters = meters
        self.policy = policies.current
        """The last that the loop was given."""

    def now(self) -> Millis:
        return self._backend.now()

    async def poll(self, until: Millis | None) -> Sequence[Observation]:
        soon = self.now() + _LONGEST_POLL
        news: list[Observation] = []
        for item in await self._backend.poll(soon if until is None else min(until, soon)):
            if isinstance(item, Configured):
                self._policies.offer(item.policy)
                continue
            if isinstance(item, Answered):
                self._meters.answered(item, self.now())
                if item.result == "refused":
                    log.warning("command refused", type=item.type, uid=item.uid, cause=item.detail)
            news.append(item)
        if self._policies.current is not self.policy:
            self.policy = self._policies.current
            news.append(Configured(self.policy))
        return news

    def submit(self, commands: Sequence[Command]) -> None:
        self._backend.submit(commands)
        for command in commands:
            if isinstance(command, Evict):
                log.info("evicting", pod=command.pod, node=command.node, action=command.action, job=command.for_job)
            elif isinstance(command, RevertVolumes):
                log.info("reverting volumes", pod=command.pod, node=command.node, cause=command.cause)

    def publish(self, statuses: Sequence[Status]) -> None:
        self._backend.publish(statuses)
