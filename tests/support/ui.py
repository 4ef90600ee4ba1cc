"""`tephra ui` as a process of its own, and a small cluster's story for it to show."""

import http.client
import json
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support.cli import spawn
from tests.support.world import World, config, job, node, plugin, queue

GPU = "nvidia.com/gpu"


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        assert self.headers.get_content_type() == "application/json"
        return json.loads(self.text)


def fetch(url, path, method="GET", **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read().decode())


@contextmanager
def serving(log, *flags):
    """Gives its URL. It must say nothing more, and stop cleanly."""
    with spawn("ui", log, "--output", "json", *flags) as process:
        try:
            yield json.loads(process.stdout.readline() or process.stderr.read())["url"]
        finally:
            process.terminate()
            rest = process.communicate(timeout=30)
    assert (process.returncode, *rest) == (0, "", "")


def children_of(pid):
    return [int(each.name) for each in Path("/proc").glob("[0-9]*") if _parent_if_alive(each.name) == pid]


def is_alive(pid):
    return _parent_if_alive(pid) is not None


def _parent_if_alive(pid):
    try:
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if state == "Z" else int(parent)


def busy_morning(*more):
    """Vision borrows GPUs until speech reclaims some at 10m. From 20m, `pretrain` waits for 16 more."""
    nodes = [node(f"gpu-{index}", cpu=64, memory="512Gi", gpus=8) for index in range(4)]
    worker = {"cpu": 8, "memory": "64Gi", "gpus": 4}

    def share(gpus):
        return {GPU: gpus, "cpu": 8 * gpus, "memory": f"{64 * gpus}Gi"}

    world = World(
        config(
            "enqueue, allocate, reclaim, backfill",
            ["priority", "gang"],
            ["predicates", plugin("capacity", enableHierarchy=True), "nodeorder"],
        ),
        *nodes,
        queue("research", deserved=share(24)),
        queue("vision", parent="research", deserved=share(16), capability={GPU: 28}),
        queue("speech", parent="research", deserved=share(8), guarantee={"resource": {GPU: 4}}),
        job("segment", namespace="vision", queue="vision", pods=4, runtime="3h", **worker),
        job("sweep", namespace="vision", queue="vision", pods=3, min_available=1, at="1m", **worker),
        job("transcribe", namespace="speech", queue="speech", pods=2, at="10m", runtime="2h", **worker),
        job("pretrain", namespace="vision", queue="vision", pods=4, at="20m", **worker),
        job("report", cpu=2, at="44m", runtime="1m"),
        *more,
    )
    world.run_to("46m")
    return world
