"""A real Prometheus on loopback, whose store already holds what node-exporter would have reported."""

import subprocess
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from .servers import Process, free_ports, program


def _history(loads):
    """Twenty minutes of steady load, up to two minutes from now."""
    now = int(time.time())
    series = {
        "node_cpu_seconds_total": lambda cpu, _, age: age * (100 - cpu) / 100,
        "node_memory_MemAvailable_bytes": lambda _, memory, __: 100 - memory,
        "node_memory_MemTotal_bytes": lambda *_: 100,
    }
    for metric, value in series.items():
        mode = ',mode="idle"' if "cpu" in metric else ""
        for name, (cpu, memory) in loads.items():
            for age in range(0, 1320, 15):
                yield f'{metric}{{instance="{name}"{mode}}} {value(cpu, memory, age)} {now - 1200 + age}\n'
    yield "# EOF\n"


@contextmanager
def prometheus(folder, loads):
    """`loads` has each node's percent of cpu and of memory. Gives the process, which has a `url`."""
    history, store, configuration = folder / "history.txt", folder / "store", folder / "prometheus.yaml"
    history.write_text("".join(_history(loads)))
    configuration.write_text("{}")
    backfill = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", history, store]
    subprocess.run(backfill, check=True, capture_output=True)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    flags = (f"--config.file={configuration}", f"--storage.tsdb.path={store}", f"--web.listen-address={address}")
    server = Process("prometheus", flags, folder)
    server.url = f"http://{address}"

    def is_ready():
        with build_opener(ProxyHandler({})).open(f"{server.url}/-/ready", timeout=5):
            return True

    server.start()
    try:
        server.wait_until(is_ready)
        yield server
    finally:
        server.kill()
