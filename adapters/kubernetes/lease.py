"""Leader election on a Kubernetes Lease, by client-go's rules, so that Volcano's scheduler is a fair rival."""

import asyncio
import math
import random
import time
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import quote

import structlog

from ...events.errors import BadInput
from ...events.time import SECOND, parse_instant
from . import clock
from .api import Api, Json, Refused, Retry

log = structlog.get_logger()

_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def _elapsed() -> float:
    """Return seconds on a clock that also runs while the machine is suspended."""
    return time.clock_gettime(_CLOCK)


class KubernetesLease:
    """No other machine's clock is trusted: a lease has run out once we have seen it unchanged for its duration."""

    def __init__(
        self,
        api: Api,
        namespace: str,
        name: str,
        identity: str,
        *,
        duration: float,
        renew_deadline: float,
        retry_period: float,
    ) -> None:
        self._api = api
        self._name = name
        self._key = f"{namespace}/{name}"
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{quote(namespace, safe='')}/leases"
        self._path = f"{self._collection}/{quote(name, safe='')}"
        self._identity = identity
        self._duration = duration
        self._renew_deadline = renew_deadline
        self._retry_period = retry_period
        self._turn = asyncio.Lock()
        self._seen: Json | None = None
        self._seen_at = 0.0
        self._safe_until = -math.inf
        self._problem = ""

    def held(self) -> bool:
        return _elapsed() < self._safe_until

    async def acquire(self) -> None:
        while True:
            async with self._turn:
                await self._try(_elapsed() + self._renew_deadline)
            if self.held():
                return
            # Look again the moment it could run out, so that a dead leader costs no more than its lease.
            pause, left = self._retry_period * random.uniform(0.5, 1), self._rivals_time_left()
            await asyncio.sleep(min(pause, left) if left > 0 else pause)

    async def hold(self) -> None:
        while self.held():
            await asyncio.sleep(min(self._retry_period, self._safe_until - _elapsed()))
            async with self._turn:
                if self.held():
                    await self._try(self._safe_until)

    async def release(self) -> None:
        async with self._turn:
            self._safe_until = -math.inf
            with suppress(Retry, Refused, TimeoutError):
                async with asyncio.timeout(self._renew_deadline):
                    await self._vacate()

    async def holder(self) -> str:
        try:
            lease = await self._fetch() or {}
        except (Retry, Refused) as failure:
            raise BadInput(str(failure), f"lease {self._key}") from None
        spec = lease.get("spec") or {}
        # One look cannot tell whether it is being renewed, so here the holder's clock has to be trusted.
        renewed = parse_instant(spec["renewTime"]) if spec.get("renewTime") else 0
        expired = renewed + 2 * SECOND * int(spec.get("leaseDurationSeconds") or 0) < clock.now()
        return "" if expired else str(spec.get("holderIdentity") or "")

    @property
    def _spec(self) -> Json:
        return (self._seen or {}).get("spec") or {}

    def _rivals_time_left(self) -> float:
        if self._spec.get("holderIdentity") in (None, "", self._identity):
            return 0
        return self._seen_at + float(self._spec.get("leaseDurationSeconds") or 0) - _elapsed()

    async def _try(self, deadline: float) -> None:
        """Take or renew the lease. Its time counts from before the request, however long that takes."""
        started = _elapsed()
        try:
            async with asyncio.timeout(deadline - started):
                won = await self._claim()
        except (Retry, Refused, TimeoutError) as failure:
            problem = str(failure) or "no answer in time"
            if problem != self._problem:
                log.warning("lease not written; retrying", lease=self._key, cause=problem)
            self._problem = problem
        else:
            self._problem = ""
            in_time = _elapsed() < deadline
            self._safe_until = started + self._renew_deadline if won and in_time else -math.inf

    async def _claim(self) -> bool:
        if self.held() and await self._store({"renewTime": _micro_time()}):
            return True
        for _ in range(2):  # Whoever beats us to a write may be a rival, or a late request of our own.
            await self._observe()
            if self._rivals_time_left() > 0:
                return False
            if await self._store(self._our_claim()):
                return True
        raise Retry("the lease keeps changing")

    def _our_claim(self) -> Json:
        now = _micro_time()
        spec: Json = {"leaseDurationSeconds": math.ceil(self._duration), "renewTime": now}
        if self._spec.get("holderIdentity") != self._identity:
            transitions = self._spec.get("leaseTransitions", 0) + 1 if self._seen else 0
            spec |= {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        return spec

    async def _vacate(self) -> None:
        while True:
            await self._observe()
            if self._spec.get("holderIdentity") != self._identity:
                return
            if await self._store({"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _micro_time()}):
                return

    async def _fetch(self) -> Json | None:
        reply = await self._api.get(self._path)
        return None if reply.status == 404 else reply.json()

    async def _observe(self) -> None:
        before, lease = self._spec, await self._fetch()
        # A rival whose lease was deleted still believes in it, so it is given the rest of its time.
        if lease is not None or self._rivals_time_left() <= 0:
            self._seen = lease
        if self._spec != before:
            self._seen_at = _elapsed()

    async def _store(self, changes: Json) -> bool:
        """Write the lease. Return False if the lease is no longer as we last saw it."""
        if self._seen:
            reply = await self._api.write("PUT", self._path, self._seen | {"spec": self._spec | changes})
        else:
            reply = await self._api.write("POST", self._collection, {"metadata": {"name": self._name}, "spec": changes})
        if reply.status == 409 or (reply.status == 404 and self._seen):
            return False
        self._seen = reply.json()
        return True


def _micro_time() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
