"""The schedulers that are compared, each started as its users would."""

import http.client
import json
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from prometheus_client.parser import text_string_to_metric_families

from tests.support.nats import NatsServer
from tests.support.servers import free_ports, program

from .results import Setting, Spoilt
from .stage import Stage
from .usage import TEPHRA, cpu_seconds, wait_until_quiet

CONTENDERS = ("bare", "kube-scheduler", "sqlite", "jetstream", "release")
BARE, PEER, ON_SQLITE, ON_JETSTREAM, RELEASE = CONTENDERS


class Scheduler:
    def __init__(self, stage: Stage, command: Sequence[str]) -> None:
        self._stage = stage
        self._output = stage.folder / "scheduler.log"
        self.started = time.time()
        defaults = {name: value for name, value in os.environ.items() if not name.startswith("TEPHRA_")}
        with self._output.open("wb") as output:
            self._child = subprocess.Popen(command, env=defaults, stdout=output, stderr=output)
        self.pid = self._child.pid

    def close(self) -> None:
        self._child.kill()
        self._child.wait()

    def check(self) -> None:
        if self._child.poll() is not None:
            raise Spoilt(f"the scheduler exited:\n{self._output.read_text()[-2000:]}")

    def cpu(self) -> float:
        return cpu_seconds(self.pid)

    def finish_writing(self) -> None:
        """Wait for the statuses and Events that follow the binds."""
        wait_until_quiet(self.pid, self._stage.api_server.pid)
        self.check()

    def dropped(self) -> int | None:
        """How many of those it gave up, if it counts them."""
        return None


class Tephra(Scheduler):
    def __init__(self, stage: Stage, command: Sequence[str], log: str, *flags: str) -> None:
        (self._port,) = free_ports(1)
        places = [f"--kubeconfig={stage.kubeconfig}", f"--log={log}", f"--listen=127.0.0.1:{self._port}"]
        super().__init__(stage, [*command, "run", *places, *flags])

    def finish_writing(self) -> None:
        super().finish_writing()
        while self._metric("tephra_statuses_queued"):
            super().finish_writing()

    def dropped(self) -> int:
        return int(self._metric("tephra_statuses_dropped_total"))

    def _metric(self, name: str) -> float:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        (value,) = (sample.value for family in families for sample in family.samples if sample.name == name)
        return value


@contextmanager
def scheduling(name: str, stage: Stage, setting: Setting, *flags: str) -> Iterator[Scheduler]:
    """The flags are for `tephra run`. The release keeps its log in SQLite."""
    with ExitStack() as stack:
        if name == PEER:
            scheduler = _kube_scheduler(stage)
        elif name == ON_JETSTREAM:
            scheduler = Tephra(stage, TEPHRA, stack.enter_context(NatsServer(stage.folder / "nats")).address(), *flags)
        else:
            command = [str(setting.release)] if name == RELEASE else TEPHRA
            scheduler = Tephra(stage, command, str(stage.folder / "tephra.db"), *flags)
        yield stack.enter_context(closing(scheduler))


def _kube_scheduler(stage: Stage) -> Scheduler:
    """Its default plugins, under the name that the pods ask for, with its client's limit out of the way."""
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(stage.kubeconfig), "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": "volcano"}],
    }
    path = stage.folder / "kube-scheduler.json"
    path.write_text(json.dumps(configuration))
    return Scheduler(stage, [program("kube-scheduler"), f"--config={path}", "--secure-port=0"])
