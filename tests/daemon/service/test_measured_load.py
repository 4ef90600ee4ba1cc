"""Samples of the nodes' load, from their source to the log."""

import json
import socket

import pytest

from tephra.adapters.kubernetes import open_backend
from tephra.daemon.config import KEY
from tephra.daemon.config.metrics import CUSTOM_METRICS, MetricsSource
from tephra.daemon.service.polling import SAMPLE_LIFETIME, Samples, measure
from tephra.events.backend import BackendOptions
from tephra.events.errors import BadInput
from tephra.events.events import Changed, Entry
from tests.support.daemon import replayed
from tests.support.kube import condition, eventually, group
from tests.support.kube_proxy import Proxy
from tests.support.programs import require
from tests.support.prometheus import prometheus
from tests.support.world import World, config, node, pod


def measuring(folder, address):
    text = config("enqueue, allocate, backfill", ["gang", "predicates", "usage"])["data"][KEY]
    (folder / "scheduler.conf").write_text(f"{text}metrics: {{type: prometheus, address: '{address}', interval: 1s}}")
    return ("--scheduler-conf", "scheduler.conf", "--log", folder / "log.db")


def test_pods_go_by_what_prometheus_measures_even_after_it_has_gone(kube, start, tmp_path):
    require("prometheus", "promtool")
    loads = {"a": (90, 10), "b": (10, 80.5), "c": (60, 60), "d": (30, 30), "no-node": (1, 1)}
    kube.create(*(node(name, cpu=1) for name in "abcd"))
    with prometheus(tmp_path, loads) as server:
        daemon = start(*measuring(tmp_path, server.url))
        eventually(lambda: daemon.metric("tephra_nodes_measured") == 4)
        position = daemon.status["position"]
    assert "cannot ask Prometheus" in daemon.wait_for("cannot read the nodes' load")["cause"]
    assert daemon.status["position"] == position

    for name, placements in (("first", {"first": "d"}), ("second", {"first": "d", "second": "c"})):
        kube.create(group(name), pod(name, cpu=1, group=name))
        eventually(lambda expected=placements: kube.placements() == expected)
    kube.create(group("third"), pod("third", cpu=1, group="third"))
    eventually(lambda: "measured memory" in condition(kube.get("Pod", "third"), "PodScheduled").get("message", ""))
    daemon.stop()
    replayed(tmp_path / "log.db")


def test_a_source_that_never_answers_holds_up_no_pod(kube, start, tmp_path):
    kube.create(node("a"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        start(*measuring(tmp_path, f"http://127.0.0.1:{silent.getsockname()[1]}"))
        silent.settimeout(60)
        with silent.accept()[0]:
            kube.create(group("p"), pod("p", group="p"))
            eventually(lambda: kube.placements() == {"p": "a"})


async def test_the_custom_metrics_api_gives_fractions(control_plane):
    source = MetricsSource(CUSTOM_METRICS)
    async with Proxy(control_plane) as proxy:
        options = BackendOptions(read_policy=None, kubeconfig=str(control_plane.kubeconfig), master=proxy.url)
        async with open_backend(options) as backend:
            with pytest.raises(BadInput, match="node_cpu_usage_avg"):
                await measure(source, backend)
            for resource, value in (("cpu", "801m"), ("memory", "0.25")):
                items = [{"describedObject": {"kind": "Node", "name": "a"}, "value": value}]
                proxy.fail(rf"/nodes/\*/node_{resource}_usage_avg", body=json.dumps({"items": items}))
            assert await measure(source, backend) == {"a": (81, 25)}


def test_only_a_step_or_a_crossed_threshold_is_logged_and_a_sample_lapses():
    world, samples = World(node("a")), Samples()
    world.settle()

    def logged(now, cpu=None):
        samples.add({} if cpu is None else {"a": (cpu, 0)}, now)
        listed = samples.listing(world.cache, (80, 80), now).objects
        world.cache.apply(Entry("nodeusage", 0, [Changed(each) for each in listed]))
        return [each.cpu for each in listed]

    assert [logged(0, cpu) for cpu in (74, 78, 70, 79, 80, 81, 80)] == [[74], [74], [74], [79], [79], [81], [80]]
    assert (logged(SAMPLE_LIFETIME), logged(SAMPLE_LIFETIME + 1)) == ([80], [])
