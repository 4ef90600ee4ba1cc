"""Standing in for the scheduling loop in tests of a backend: polling, and remembering what came."""

import asyncio
import time

from tephra.adapters.kubernetes import Tuning
from tephra.events.backend import BackendOptions, Listing
from tephra.events.events import Answered, Changed, Deleted
from tephra.events.objects import REQUIRED_KINDS
from tephra.events.policy import Policy

PATIENCE = 30
QUICK = Tuning(first_retry=0.01, longest_retry=0.2, longest_relist=0.2, absent_recheck=0.1, exit_grace=0.2)


def options(**given):
    return BackendOptions(read_policy=lambda *_: Policy(), **given)


async def until(check):
    """The first true result of `check`, while the event loop runs on."""
    deadline = time.monotonic() + PATIENCE
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {PATIENCE} s"
        await asyncio.sleep(0.01)
    return result


class Observer:
    def __init__(self, backend, namespace):
        self.backend = backend
        self.namespace = namespace
        self.news = []
        self._objects = {}

    def key(self, name):
        return f"{self.namespace}/{name}"

    def find(self, kind, name):
        known = self._objects.get(kind, {})
        return known.get(self.key(name)) or known.get(name)

    def about(self, kind, name):
        """The fields by which a command names its object."""
        found = self.find(kind, name)
        return {"job" if kind == "group" else kind: found.key, "uid": found.uid}

    def of_type(self, observation):
        return [item for item in self.news if isinstance(item, observation)]

    def listings(self, kind):
        return [listing for listing in self.of_type(Listing) if listing.kind == kind]

    async def sync(self):
        await self.until(lambda: self._objects.keys() >= REQUIRED_KINDS)
        return self

    async def until(self, check):
        """Poll until `check` is true, and return its result."""
        deadline = self.backend.now() + PATIENCE * 1000
        while not (result := check()):
            assert self.backend.now() < deadline, f"still {result!r}; the last news was {self.news[-3:]}"
            for item in await self.backend.poll(self.backend.now() + 20):
                self._apply(item)
        return result

    async def idle(self, seconds):
        end = self.backend.now() + seconds * 1000
        await self.until(lambda: self.backend.now() >= end)

    async def carry_out(self, *commands):
        """Submit, and return the answers in the order they came."""
        before = len(self.of_type(Answered))
        self.backend.submit(commands)
        await self.until(lambda: len(self.of_type(Answered)) >= before + len(commands))
        return self.of_type(Answered)[before:]

    async def results(self, *commands):
        return [answer.result for answer in await self.carry_out(*commands)]

    def _apply(self, item):
        self.news.append(item)
        match item:
            case Listing():
                self._objects[item.kind] = {each.key: each for each in item.objects}
            case Changed():
                self._objects[item.object.kind][item.object.key] = item.object
            case Deleted():
                self._objects[item.kind].pop(item.key, None)
