"""The real `tephra` command, as a process of its own."""

import http.client
import json
import os
import secrets
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from tests.support.kube import eventually

TEPHRA = (sys.executable, "-m", "tephra.daemon.cli")


def run_tephra(*arguments, **options):
    return subprocess.run([*TEPHRA, *map(str, arguments)], text=True, capture_output=True, timeout=120, **options)


def replayed(log):
    """The result of a replay that found no divergence."""
    done = run_tephra("replay", log, "--output", "json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


class Daemon:
    """`tephra run` in a folder. Entering waits until it listens; leaving kills it."""

    def __init__(self, folder, *arguments, environment=None, command=("run",)):
        # Left to itself, it would use whatever cluster this machine's own kubeconfig names.
        assert {"--kubeconfig", "--backend"} & set(map(str, arguments))
        self._output = Path(folder) / f"daemon-{secrets.token_hex(3)}.out"
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                [*TEPHRA, *command, *map(str, arguments)],
                cwd=folder,
                env=os.environ | (environment or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self):
        try:
            self.url = self.wait_for("listening")["url"]
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.output[-6000:])  # pytest shows it when a test fails.

    @property
    def output(self):
        return self._output.read_text()

    @property
    def status(self):
        return json.loads(self.get("/statusz")[1])

    @property
    def ready(self):
        return self.get("/readyz")[0] == 200

    @property
    def leads(self):
        status = self.status
        return status["role"] == "leader" and not status["problems"]

    def said(self, words):
        """Its lines whose event has these words."""
        lines = (json.loads(line) for line in self.output.split("\n")[:-1])
        return [line for line in lines if words in line["event"]]

    def wait_for(self, words):
        eventually(lambda: self.process.poll() is not None or self.said(words), timeout=60)
        assert words in self.output, self.output
        return self.said(words)[-1]

    def get(self, path, headers=None, url=None):
        """The status and the body."""
        port = urlsplit(url or self.url).port
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("GET", path, headers=headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The value of the one series that has these labels, or None."""
        found = [each.value for each in self.samples() if each.name == name and labels.items() <= each.labels.items()]
        assert len(found) <= 1
        return found[0] if found else None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """By SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(30)
