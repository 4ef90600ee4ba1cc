"""What a leader reads again and again, for lack of a watch: measured load, and the vGPU device plugin's ConfigMap.

Both are read beside the loop, and reach it as listings, of which it logs only what has changed.
"""

import math
import time
from collections.abc import Mapping, Sequence
from typing import NoReturn

import anyio
import structlog
from msgspec.structs import replace

from ...adapters.prometheus import read_node_load
from ...events.backend import Backend, Listing
from ...events.cards import CardConfig, card_config_key
from ...events.cluster import Node, NodeUsage
from ...events.errors import BadInput
from ...events.policy import Policy
from ...events.time import MINUTE, SECOND, Millis
from ...projections.cache import Cache
from ..config.metrics import PROMETHEUS, MetricsSource
from ..journal import Journal
from ..scheduler.plugins.usage import thresholds_of
from .backends import Measuring, ReadingCardConfig
from .policies import Policies

log = structlog.get_logger()

STEP = 5
"""A load that has moved by fewer points than this is not logged, unless it has crossed a threshold."""
SAMPLE_LIFETIME: Millis = 5 * MINUTE
_ROUND_SECONDS = 60
_LOOK_SECONDS = 0.2
_CARD_CONFIG_SECONDS = 30


async def measure(source: MetricsSource, backend: Backend) -> dict[str, tuple[int, int]]:
    """Return each node's cpu and memory in percent, rounded up so that thresholds stay exact. Raises `BadInput`."""
    with anyio.move_on_after(_ROUND_SECONDS):
        if source.type == PROMETHEUS:
            cpu, memory = await read_node_load(source.address, verify=source.verify)
        elif isinstance(backend, Measuring):
            cpu, memory = await backend.read_node_load()
        else:
            raise BadInput("this backend has no custom metrics API")
        both = (name for name in cpu.keys() & memory.keys() if math.isfinite(cpu[name] + memory[name]))
        return {name: (_whole(cpu[name]), _whole(memory[name])) for name in both}
    raise BadInput(f"the source of metrics did not answer within {_ROUND_SECONDS} s")


def _whole(percent: float) -> int:
    return min(max(math.ceil(round(percent, 6)), 0), 100)


class Samples:
    """Keeps each node's last measured load, and tells which of them are worth logging."""

    def __init__(self) -> None:
        self._measured: dict[str, tuple[Millis, tuple[int, int]]] = {}

    def add(self, loads: Mapping[str, tuple[int, int]], now: Millis) -> None:
        self._measured.update((name, (now, load)) for name, load in loads.items())

    def listing(self, cache: Cache, thresholds: Sequence[int], now: Millis) -> Listing:
        """Return the samples that the log should hold. It only looks up keys, so any thread may call it."""
        self._measured = {name: each for name, each in self._measured.items() if now - each[0] <= SAMPLE_LIFETIME}
        samples = []
        for name, (_, (cpu, memory)) in sorted(self._measured.items()):
            if name not in cache.of(Node):
                continue
            logged = cache.of(NodeUsage).get(name)
            if logged is None:
                logged = NodeUsage(name=name, uid=f"{name}-{now}", cpu=cpu, memory=memory)
            elif any(map(_has_moved, (logged.cpu, logged.memory), (cpu, memory), thresholds)):
                logged = replace(logged, cpu=cpu, memory=memory)
            samples.append(logged)
        return Listing(NodeUsage.kind, samples)


def _has_moved(logged: int, measured: int, threshold: int) -> bool:
    return abs(measured - logged) >= STEP or (measured > threshold) != (logged > threshold)


class Polling:
    """Reads what cannot be watched, and keeps the latest listing of each kind until the loop takes it."""

    def __init__(self, backend: Backend, journal: Journal, policies: Policies) -> None:
        self._backend = backend
        self._journal = journal
        self._policies = policies
        self._news: dict[str, Listing] = {}
        self._problems: dict[str, str] = {}
        self._card_config = ""
        """The key of the ConfigMap that the policy in force names."""

    def take(self) -> list[Listing]:
        news, self._news = self._news, {}
        return list(news.values())

    async def follow_load(self) -> NoReturn:
        samples, source, last_round = Samples(), None, -math.inf
        while True:
            await anyio.sleep(_LOOK_SECONDS)
            policy, cache = self._policies.current, self._journal.cache
            if source != self._policies.metrics:
                samples, source, last_round = Samples(), self._policies.metrics, -math.inf
                self._news[NodeUsage.kind] = Listing(NodeUsage.kind)
            if source and cache.complete and time.monotonic() - last_round >= policy.sample_interval / SECOND:
                last_round = time.monotonic()
                await self._sample(source, samples, policy)

    async def _sample(self, source: MetricsSource, samples: Samples, policy: Policy) -> None:
        problem = ""
        try:
            samples.add(await measure(source, self._backend), self._backend.now())
        except BadInput as error:
            problem = str(error)
        listing = samples.listing(self._journal.cache, thresholds_of(policy), self._backend.now())
        self._news[NodeUsage.kind] = listing
        if not listing.objects and self._journal.cache.of(Node):
            problem = problem or "none of the samples bears the name of a node"
        self._report("the nodes' load", problem)

    async def follow_card_config(self) -> NoReturn:
        while True:
            await anyio.sleep(_CARD_CONFIG_SECONDS)
            await self._read_card_config(self._card_config)

    async def prepare_for(self, policy: Policy) -> None:
        """Read the ConfigMap that a policy names, if it is a new one. Without it a pod could be bound with no card."""
        if (key := card_config_key(policy)) != self._card_config:
            self._card_config = key
            while not await self._read_card_config(key):  # noqa: ASYNC110 - the API server is away, and tells nobody
                await anyio.sleep(1)

    async def _read_card_config(self, key: str) -> bool:
        """Returns whether the API server gave an answer, even a refusal."""
        if not (key and isinstance(self._backend, ReadingCardConfig)):
            return True
        try:
            listing = await self._backend.read_card_config(key)
        except BadInput as error:
            self._report(f"the ConfigMap {key}", str(error))
            return False
        self._report(f"the ConfigMap {key}", "Tephra's role may not get it" if listing.absent else "")
        if not listing.absent and key == self._card_config:
            self._news[CardConfig.kind] = listing
        return True

    def _report(self, what: str, problem: str) -> None:
        if problem != self._problems.get(what, ""):
            self._problems[what] = problem
            if problem:
                log.warning(f"cannot read {what}", cause=problem)
            else:
                log.info(f"{what} can be read again")
