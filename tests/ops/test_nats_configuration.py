"""ops/nats/nats.conf, on three real servers."""

import asyncio
import json
import os
import ssl
import subprocess
import urllib.request
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from unittest.mock import patch

import nats
import pytest

from tephra.adapters.logs import open_log
from tephra.events.errors import BadInput
from tests.support.certificates import Authority
from tests.support.logs import messages, persistently, read_all
from tests.support.nats import server_version
from tests.support.programs import require
from tests.support.servers import Process, free_ports, program

CONFIGURATION = Path(__file__).resolve().parents[2] / "ops" / "nats" / "nats.conf"
PASSWORDS = {"tephra": "1-writes", "reader": "2-reads", "system": "3-administers"}


class Servers:
    def __init__(self, folder):
        self.authority = Authority(folder)
        certificate, key = self.authority.issue("nats")
        ports = free_ports(9)
        self.ports, peers, self.monitors = ports[:3], ports[3:6], ports[6:]
        text = CONFIGURATION.read_text()
        if server_version() < (2, 10):
            text = text.replace("sync_interval: always", "")
        (folder / "nats.conf").write_text(text)
        self.processes = []
        self.environments = []
        for number in range(3):
            (home := folder / f"nats-{number}").mkdir()
            values = {
                "NATS_NAME": home.name,
                "NATS_LISTEN": f"127.0.0.1:{self.ports[number]}",
                "NATS_PEER_LISTEN": f"127.0.0.1:{peers[number]}",
                "NATS_MONITOR": f"127.0.0.1:{self.monitors[number]}",
                "NATS_ROUTES": [f"nats://127.0.0.1:{port}" for port in peers],
                "NATS_STORE": home,
                "NATS_CERT": certificate,
                "NATS_KEY": key,
                "NATS_PEER_CA": self.authority.certificate,
            } | {f"{user.upper()}_PASSWORD": password for user, password in PASSWORDS.items()}
            self.environments.append({name: json.dumps(value, default=str) for name, value in values.items()})
            self.processes.append(Process("nats-server", ["--config", folder / "nats.conf"], home))

    def start(self, *numbers):
        for number in numbers:
            with patch.dict(os.environ, self.environments[number]):
                self.processes[number].start()
        for number in numbers:
            self.processes[number].wait_until(lambda number=number: self.monitor(number, "/healthz"))

    def monitor(self, number, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.monitors[number]}{path}", timeout=10) as response:
            return json.load(response)

    def log(self, user, mode, cluster, password=None):
        hosts = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        address = f"tls://{user}:{password or PASSWORDS[user]}@{hosts}/{cluster}"
        return open_log(address, mode, ca=self.authority.certificate)

    @asynccontextmanager
    async def client(self, user):
        """With the complaints that the server sends it."""
        complaints = asyncio.Queue()
        client = await nats.connect(
            f"tls://127.0.0.1:{self.ports[0]}",
            user=user,
            password=PASSWORDS[user],
            tls=ssl.create_default_context(cafile=self.authority.certificate),
            error_cb=complaints.put,
        )
        try:
            yield client, complaints
        finally:
            await client.close()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    require("nats-server", "openssl")
    servers = Servers(tmp_path_factory.mktemp("nats"))
    with ExitStack() as stack:
        for process in servers.processes:
            stack.callback(process.kill)
        servers.start(0, 1, 2)
        yield servers


async def test_a_reader_reads_what_tephra_writes(servers):
    async with servers.log("tephra", "write", "shared") as log, servers.client("reader") as (client, _):
        live = await client.subscribe("tephra.shared.>")
        await client.request("$JS.API.STREAM.INFO.tephra-shared", timeout=10)
        await persistently(log.append, messages(1, 5))
        await log.drop_before(3)

        async with servers.log("reader", "read", "shared") as copy:
            assert await read_all(copy, 3) == messages(3, 5)
            assert await copy.bounds() == (3, 5)
        assert (await live.next_msg(10)).subject == "tephra.shared.pod"


async def test_a_reader_cannot_change_the_log(servers):
    async with servers.log("tephra", "write", "guarded") as log, servers.client("reader") as (client, complaints):
        await persistently(log.append, messages(1, 2))
        for subject in ("tephra.guarded.pod", *(f"$JS.API.STREAM.{v}.tephra-guarded" for v in ("PURGE", "DELETE"))):
            await client.publish(subject, b"{}")
            assert "permissions violation" in str(await asyncio.wait_for(complaints.get(), 10))
        answers = await client.subscribe("tephra.guarded.pod")
        await client.publish("$JS.API.STREAM.INFO.tephra-guarded", reply="tephra.guarded.pod")
        await answers.next_msg(10)

        await log.append(messages(3, 3))
        assert await read_all(log) == messages(1, 3)


async def test_a_wrong_password_is_refused(servers):
    with pytest.raises(BadInput, match=r"(?i)authorization") as refusal:
        async with servers.log("tephra", "write", "other", password="mistyped"):
            pass
    assert "mistyped" not in str(refusal.value)


def test_every_append_is_synced(servers):
    """A server that is too old for that, as Debian 12's is, must refuse the file rather than ignore the key."""
    if server_version() >= (2, 10):
        assert servers.monitor(0, "/jsz")["config"]["sync_always"]
    else:
        command = [program("nats-server"), "-t", "--config", CONFIGURATION]
        done = subprocess.run(command, env=servers.environments[0], capture_output=True, text=True)
        assert 'unknown field "sync_interval"' in done.stderr


async def test_the_log_outlives_the_server_that_leads_it(servers):
    async with servers.log("tephra", "write", "lasting") as log:
        await persistently(log.append, messages(1, 2))
        async with servers.client("reader") as (client, _):
            stream = json.loads((await client.request("$JS.API.STREAM.INFO.tephra-lasting", timeout=10)).data)
        assert stream["config"]["num_replicas"] == 3
        leader = int(stream["cluster"]["leader"].removeprefix("nats-"))
        servers.processes[leader].kill()

        await persistently(log.append, messages(3, 4))
        assert await persistently(read_all, log) == messages(1, 4)
    servers.start(leader)
