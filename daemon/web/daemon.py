"""The page as the daemon serves it."""

from aiohttp import web

from ..service.settings import LogSettings
from ..service.vitals import Vitals
from .api import Status
from .queries import QueryProcess
from .site import mount
from .wire import Source, nats_files


def mount_on_daemon(app: web.Application, log: LogSettings, vitals: Vitals) -> None:
    def source() -> Source:
        epoch = vitals.status().epoch
        if vitals.on_fallback:
            return Source(str(log.fallback), live=True, epoch=epoch)
        return Source(log.address, nats_files(log), live=True, epoch=epoch)

    def status() -> Status:
        now = vitals.status()
        return Status(role=now.role, log=now.log, problems=now.problems)

    mount(app, QueryProcess(source), status)
