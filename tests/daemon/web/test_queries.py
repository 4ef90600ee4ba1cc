"""The query process. A stopped one stands for a query that takes as long as the test likes."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest

from tephra.daemon.web.queries import Limits, QueryProcess
from tephra.daemon.web.wire import Question, Source
from tests.support.daemon import Daemon
from tests.support.kube import eventually
from tests.support.ui import children_of, fetch, is_alive
from tests.support.world import as_yaml, job, node

INFO = Question("info")
CONF = "actions: enqueue, allocate\ntiers:\n- plugins: [{name: gang}, {name: predicates}]\n"

needs_proc = pytest.mark.skipif(not os.access("/proc/self/stat", os.R_OK), reason="processes are found in /proc")


@asynccontextmanager
async def running(source, **limits):
    queries = QueryProcess(source, Limits(**limits))
    task = asyncio.create_task(queries.run())
    try:
        yield queries
    finally:
        task.cancel()
        await asyncio.wait([task])


@needs_proc
def test_the_daemon_schedules_through_a_slow_query_and_takes_its_query_process_with_it(tmp_path, log):
    (tmp_path / "scenario.yaml").write_text(as_yaml(node("a"), job("train", pods=2)))
    (tmp_path / "conf").write_text(CONF + "tephra: {paused: true}\n")
    flags = ("--backend", "fake", "scenario.yaml", "--scheduler-conf", "conf")
    with Daemon(tmp_path, *flags) as daemon, ThreadPoolExecutor(1) as thread:
        eventually(lambda: daemon.leads)
        assert children_of(daemon.process.pid) == []
        assert fetch(daemon.url, "/api/v1/log").status == 200
        [worker] = children_of(daemon.process.pid)

        os.kill(worker, signal.SIGSTOP)
        try:
            slow = thread.submit(fetch, daemon.url, "/api/v1/queues")
            (tmp_path / "conf").write_text(CONF)
            eventually(lambda: daemon.metric("tephra_commands_total", type="bind") == 2)
            assert (daemon.ready, fetch(daemon.url, "/api/v1/status").json["role"]) == (True, "leader")
            assert not slow.done()
        finally:
            os.kill(worker, signal.SIGCONT)
        assert slow.result().status == 200
        eventually(lambda: fetch(daemon.url, "/api/v1/jobs?state=running").json["total"] == 1)

        daemon.kill()
        eventually(lambda: not is_alive(worker))


async def test_a_full_line_is_refused_and_a_dead_process_is_replaced(log):
    async with running(lambda: Source(str(log)), waiting=2) as queries:
        assert (await queries.ask(INFO)).status == 200
        os.kill(queries.pid, signal.SIGSTOP)
        under_way = asyncio.create_task(queries.ask(INFO))
        await asyncio.sleep(0.1)
        in_line = [asyncio.create_task(queries.ask(INFO)) for _ in range(2)]
        await asyncio.sleep(0)
        assert (await queries.ask(INFO)).status == 429

        os.kill(queries.pid, signal.SIGKILL)
        assert [reply.status for reply in await asyncio.gather(under_way, *in_line)] == [503, 200, 200]


async def test_an_answer_that_comes_too_late_goes_to_nobody_else(log):
    async with running(lambda: Source(str(log)), patience=0.1) as queries:
        assert (await queries.ask(INFO)).status == 504
        while (reply := await queries.ask(Question("idle"))).status != 200:
            assert reply.status in (429, 504)
            await asyncio.sleep(0.1)
        assert b'"resources"' in reply.body


async def test_it_follows_the_daemon_to_another_log_and_ends_when_nobody_asks(log, tmp_path):
    address = tmp_path / "not-yet.db"
    async with running(lambda: Source(str(address)), idle_after=0.2) as queries:
        missing = await queries.ask(INFO)
        assert (missing.status, b"not-yet.db" in missing.body) == (503, True)
        address = log
        assert (await queries.ask(INFO)).status == 200
        await asyncio.to_thread(eventually, lambda: queries.pid is None)
