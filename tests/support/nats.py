"""Real NATS servers with JetStream, on loopback."""

import http.client
import json
import re
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import nats

from .servers import Process, free_ports, program


def server_version():
    said = subprocess.run([program("nats-server"), "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", said).groups()))


class NatsServer:
    """One server. `config` is more of its configuration file, and `jetstream` more of that block."""

    def __init__(self, folder, config="", jetstream=""):
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port, self._monitor_port = free_ports(2)
        self.url = f"nats://127.0.0.1:{self.port}"
        self.configure(config, jetstream)
        self._process = Process("nats-server", ["--config", self.folder / "nats.conf"], self.folder)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def configure(self, config="", jetstream=""):
        """Takes effect at the next start."""
        (self.folder / "nats.conf").write_text(
            f"server_name: n{self.port}\n"
            f"listen: 127.0.0.1:{self.port}\n"
            f"http: 127.0.0.1:{self._monitor_port}\n"
            f'jetstream {{\nstore_dir: "{self.folder / "store"}"\n{jetstream}\n}}\n{config}\n'
        )

    def address(self, cluster="test"):
        """The address of a log on this server."""
        return f"{self.url}/{cluster}"

    async def create_stream(self, **settings):
        """Make the stream of the log `test` beforehand, as an administrator might."""
        config = {"name": "tephra-test", "subjects": ["tephra.test.*"], **settings}
        async with await nats.connect(self.url) as client:
            answer = await client.request("$JS.API.STREAM.CREATE.tephra-test", json.dumps(config).encode(), 10)
        assert "error" not in json.loads(answer.data), answer.data

    def start(self, wait=True):
        self._process.start()
        if wait:
            self.wait()

    def wait(self):
        self._process.wait_until(lambda: self.monitor("/healthz").get("status") == "ok")

    def kill(self):
        """As `kill -9`: nothing is flushed."""
        self._process.kill()

    def restart(self):
        """On the same port and store."""
        self.kill()
        self.start()

    def monitor(self, path):
        with closing(http.client.HTTPConnection("127.0.0.1", self._monitor_port, timeout=10)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())


class NatsCluster:
    """Three servers that replicate streams."""

    def __init__(self, folder):
        self.servers = [NatsServer(Path(folder) / f"nats-{number}") for number in range(3)]
        ports = free_ports(3)
        routes = ", ".join(f"nats://127.0.0.1:{port}" for port in ports)
        for server, port in zip(self.servers, ports, strict=True):
            server.configure(f"cluster {{ name: test, listen: 127.0.0.1:{port}, routes: [{routes}] }}")

    def __enter__(self):
        with ExitStack() as stack:
            for server in self.servers:
                server.start(wait=False)
                stack.callback(server.kill)
            for server in self.servers:
                server.wait()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def address(self, cluster="test"):
        return "nats://" + ",".join(f"127.0.0.1:{server.port}" for server in self.servers) + f"/{cluster}"

    def stream_leader(self):
        """The server that leads the cluster's only stream."""
        for server in self.servers:
            for account in server.monitor("/jsz?streams=true").get("account_details", ()):
                for stream in account.get("stream_detail", ()):
                    if stream["cluster"].get("leader") == f"n{server.port}":
                        return server
        raise LookupError("no stream has a leader")
