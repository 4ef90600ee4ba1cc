import asyncio
import time
from math import inf

import pytest

from tephra.events.commands import Bind
from tephra.events.errors import BadInput
from tephra.events.events import Answered
from tests.support.kube import manifest, pod
from tests.support.observer import until

BRIEF = {"duration": 1, "renew_deadline": 0.8, "retry_period": 0.05}


@pytest.fixture
def candidate(kube, connect):
    async def candidate(identity, **times):
        observer = await connect(synced=False)
        return observer.backend.lease(kube.namespace, "volcano", identity, **{"retry_period": 0.05, **times})

    return candidate


def record(kube):
    return kube.get("Lease", "volcano")["spec"]


async def test_a_standby_waits_while_the_leader_renews_and_takes_over_on_release(kube, candidate):
    leader, standby = await candidate("one"), await candidate("two")
    assert await standby.holder() == ""
    await leader.acquire()
    first = record(kube)
    assert (first["holderIdentity"], first["leaseDurationSeconds"], first["leaseTransitions"]) == ("one", 15, 0)

    holding, waiting = asyncio.create_task(leader.hold()), asyncio.create_task(standby.acquire())
    await until(lambda: record(kube)["renewTime"] > first["renewTime"])
    assert (await standby.holder(), waiting.done(), record(kube)["acquireTime"]) == ("one", False, first["acquireTime"])

    await leader.release()
    await asyncio.wait_for(asyncio.gather(holding, waiting), 10)
    assert (leader.held(), standby.held()) == (False, True)
    assert (record(kube)["holderIdentity"], record(kube)["leaseTransitions"]) == ("two", 1)


@pytest.mark.parametrize("renewed", ["2001-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"])
async def test_a_dead_holder_is_waited_out_whatever_its_clock_said(kube, candidate, renewed):
    spec = {"holderIdentity": "vc-scheduler", "leaseDurationSeconds": 1, "renewTime": renewed}
    kube.create(manifest("Lease", "volcano", spec=spec))
    standby = await candidate("two")
    started = time.monotonic()
    await asyncio.wait_for(standby.acquire(), 10)
    assert time.monotonic() - started >= 1


async def test_of_rivals_that_start_together_one_wins(candidate):
    rivals = [await candidate(name) for name in ("one", "two", "three")]
    attempts = [asyncio.create_task(rival.acquire()) for rival in rivals]
    await asyncio.wait(attempts, return_when=asyncio.FIRST_COMPLETED)
    await asyncio.sleep(0.2)
    assert sum(rival.held() for rival in rivals) == 1
    for attempt in attempts:
        attempt.cancel()


async def test_a_leader_that_cannot_renew_gives_up(proxy, candidate):
    leader = await candidate("one", **BRIEF)
    await leader.acquire()
    proxy.fail("/leases", status=500, times=inf)
    await asyncio.wait_for(leader.hold(), 10)
    assert not leader.held()


async def test_a_leader_whose_lease_was_taken_stops_and_leaves_it_alone(kube, candidate):
    leader = await candidate("one", duration=60, renew_deadline=50)
    await leader.acquire()
    kube.patch("Lease", "volcano", {"spec": {"holderIdentity": "other"}})
    await asyncio.wait_for(leader.hold(), 10)
    await leader.release()
    assert record(kube)["holderIdentity"] == "other"


async def test_a_deleted_lease_is_made_again_by_its_holder(kube, candidate):
    leader = await candidate("one")
    await leader.acquire()
    holding = asyncio.create_task(leader.hold())
    kube.delete("Lease", "volcano")
    await until(lambda: kube.get("Lease", "volcano"))
    assert (leader.held(), record(kube)["holderIdentity"]) == (True, "one")
    holding.cancel()


async def test_a_leader_that_wakes_from_a_pause_writes_nothing(kube, proxy, connect):
    kube.create(pod("a"))
    observer = await connect()
    lease = observer.backend.lease(kube.namespace, "volcano", "one", **BRIEF)
    await lease.acquire()
    observer.backend.submit([Bind(**observer.about("pod", "a"), node="n1")])
    proxy.requests.clear()
    time.sleep(BRIEF["renew_deadline"])  # noqa: ASYNC251 - the whole process stands still
    assert not lease.held()
    await lease.hold()
    await observer.idle(0.2)
    assert proxy.writes() == []

    await lease.acquire()
    await observer.until(lambda: observer.of_type(Answered))
    assert kube.placements() == {"a": "n1"}


async def test_closing_the_backend_hands_the_lease_over(kube, connect):
    backend = (await connect(synced=False)).backend
    await backend.lease(kube.namespace, "volcano", "one").acquire()
    await backend.close()
    assert not record(kube).get("holderIdentity")


async def test_times_that_could_give_two_leaders_are_refused(candidate):
    with pytest.raises(BadInput, match="duration must exceed"):
        await candidate("one", duration=5, renew_deadline=10)
