"""The real process meets a full disk, and an API server that throttles it or forgets."""

import asyncio
import resource
from math import inf

import pytest

from tests.support.daemon import replayed
from tests.support.kube import eventually, gang, node
from tests.support.kube_proxy import Proxy


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux to limit another process's files")
def test_a_full_disk_stops_binds_until_there_is_room(kube, start, tmp_path):
    kube.create(node("a"))
    daemon = start()
    eventually(lambda: daemon.ready)
    full = ((tmp_path / "tephra.db-wal").stat().st_size, resource.RLIM_INFINITY)
    before = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, full)

    kube.create(*gang("train", pods=2))
    daemon.wait_for("out of reach")
    assert (daemon.get("/healthz")[0], daemon.ready, kube.placements()) == (200, False, {})

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (before[0], resource.RLIM_INFINITY))
    eventually(lambda: len(kube.placements()) == 2 and daemon.ready)
    assert daemon.status["epoch"] == 1
    assert daemon.stop() == 0
    assert replayed(tmp_path / "tephra.db")["sessions"]


async def test_throttling_and_an_expired_watch_only_delay_it(kube, start, control_plane, tmp_path):
    async def until(check):
        await asyncio.to_thread(eventually, check)

    kube.create(node("a", cpu=3), *gang("first", pods=3))
    async with Proxy(control_plane) as proxy:
        busy = {"status": 429, "body": "Too many requests", "headers": {"Retry-After": "1"}}
        throttled = [proxy.fail(r"/nodes\?limit", **busy), proxy.fail("/binding", times=2, **busy)]
        daemon = await asyncio.to_thread(start, "--master", proxy.url)
        await until(lambda: len(kube.placements()) == 3)
        assert [fault.hits for fault in throttled] == [1, 2]
        assert not daemon.said("command refused")

        # Only a new list can show that the first gang has made room for the second.
        proxy.fail(r"/pods\?watch", status=410, times=inf)
        relist = proxy.hold(r"/pods\?limit")
        proxy.cut_watches(r"/pods\?watch")
        await until(lambda: relist.hits)
        for index in range(3):
            kube.remove("Pod", f"first-{index}")
        kube.create(*gang("second", pods=3))
        relist.gate.set()
        await until(lambda: sorted(kube.placements()) == ["second-0", "second-1", "second-2"])
        assert await asyncio.to_thread(daemon.stop) == 0
    assert replayed(tmp_path / "tephra.db")["sessions"] >= 2
