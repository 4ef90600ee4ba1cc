"""The commands that the manual shows run, and print what it says."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from ops.benchmarks.__main__ import SCRIPTS, WORKS
from tephra.daemon.cli.commands import COMMANDS
from tests.support.cli import tephra
from tests.support.control_plane import PROGRAMS, ControlPlane
from tests.support.daemon import Daemon
from tests.support.kube import eventually, node
from tests.support.manual import PAGES, ROOT
from tests.support.programs import require
from tests.support.servers import program
from tests.support.ui import serving

FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")
# At the start of a line, or after a prompt, a pipe, `&&` or kubectl's `--`; up to the next command or a comment.
INVOCATION = re.compile(r"(?:^ *|[$|&] |-- )tephra ([a-z][\w-]*)([^|&#\n]*)", re.MULTILINE)
NEEDS_A_CLUSTER = re.compile(r"\b(kubectl|helm|tephra (run|preflight|snapshot))\b")
SHOWN_ADDRESS = "127.0.0.1:8080"

NOT_RUN = {
    r"docker build ": "needs a container engine",
    r"ops/(test|check)$": "is a step of .ci/run",
    r"pip install \./docs/example$|tephra .*(docs/example|rack\.db)": "is run by tests/ops/test_example.py",
    r"ops/benchmark packing ": "needs a trace from elsewhere; tests/ops/test_packing.py runs it on its own",
    r"\.venv/bin/python ops/reference\.py$": "writes to the checkout; test_reference.py compares what it would write",
}
"""The commands that are not run here, each with the reason."""


@cache
def flags_of(command):
    declarations = re.findall(r"^  (-.*?)(?:  |$)", tephra(command, "--help").out, re.MULTILINE)
    return set(FLAG.findall(" ".join(declarations)))


def invocations(page):
    texts = (*page.blocks("sh", "console", ""), *page.spans)
    return [found for text in texts for found in INVOCATION.findall(text.replace("\\\n", ""))]


@pytest.mark.parametrize("page", PAGES, ids=repr)
def test_the_commands_and_flags_that_are_mentioned_exist(page):
    for command, arguments in invocations(page):
        assert command in COMMANDS
        assert set(FLAG.findall(arguments)) <= flags_of(command), command


def test_the_benchmarks_that_are_mentioned_exist():
    texts = (text for page in PAGES for text in (*page.blocks("sh"), *page.spans))
    named = {name for text in texts for name in re.findall(r"ops/benchmark ([a-z][\w-]*)", text)}
    assert named
    assert named <= {*WORKS, *SCRIPTS}


def is_run(command):
    return not any(re.match(pattern, command) for pattern in NOT_RUN)


def test_every_command_of_tephra_is_run_on_some_page():
    shown = (command.split() for page in PAGES for command, _ in page.commands if is_run(command))
    assert {words[1] for words in shown if words[0] == "tephra"} == set(COMMANDS)


def test_every_exception_is_still_needed():
    shown = [command for page in PAGES for command, _ in page.commands]
    assert [pattern for pattern in NOT_RUN if not any(re.match(pattern, each) for each in shown)] == []


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """The files that the manual gives, the log of its incident, and the clone's `ops`."""
    folder = tmp_path_factory.mktemp("reader")
    for page in PAGES:
        for name, text in page.files.items():
            assert not (folder / name).exists(), f"{page} gives {name} a second time"
            (folder / name).write_text(text)
    (folder / "ops").symlink_to(ROOT / "ops")
    assert tephra("demo", "reverted-volume-bind", "--log", folder / "incident.db").status == 0
    return folder


@pytest.fixture(scope="module")
def volcanos_cluster(tmp_path_factory, readers_files):
    """A control plane with what the guides expect to find. It is their own, as they leave things in it."""
    require(*PROGRAMS, "helm")
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        plane.kubectl("create", "namespace", "volcano-system")
        create = ("--namespace=volcano-system", "create")
        configuration = f"--from-file=volcano-scheduler.conf={readers_files / 'scheduler.conf'}"
        plane.kubectl(*create, "configmap", "volcano-scheduler-configmap", configuration)
        plane.kubectl(*create, "deployment", "volcano-scheduler", "--image=volcano-scheduler")
        plane.apply(node("gpu-7", gpus=8))
        plane.kubectl("apply", "--filename", readers_files / "queues.yaml")
        yield plane


class Terminal:
    """Runs a page's commands one after another, in the present folder."""

    def __init__(self, servers):
        self._servers = servers
        self._address = SHOWN_ADDRESS

    def run(self, command):
        """Return what the command prints. It must succeed."""
        match shlex.split(command, comments=True):
            case ["tephra", "ui", log, *flags]:
                on_a_free_port = (flag.replace(SHOWN_ADDRESS, "127.0.0.1:0") for flag in flags)
                url = self._servers.enter_context(serving(log, *on_a_free_port))
                self._address = url.removeprefix("http://").rstrip("/")
                return ""
            case ["tephra", "run", *flags]:
                with Daemon(Path.cwd(), *flags, "--kubeconfig", os.environ["KUBECONFIG"]) as daemon:
                    eventually(lambda: daemon.ready)
                    assert daemon.stop() == 0
                return ""
            case ["tephra", *arguments] if not {">", "|", "&&"} & set(arguments):
                status, out, err = tephra(*arguments)
            case ["kubectl", "-n", namespace, "exec", deployment, "--", "tephra", *arguments]:
                return self._run_beside(namespace, deployment, arguments)
            case ["ops/test", *arguments]:
                # The script would first try to install programs on this machine, and then do this.
                return self.run(f"cd {shlex.quote(str(ROOT))} && python -m pytest {shlex.join(arguments)}")
            case _:
                line = command.replace("curl ", "curl --fail --noproxy '*' ").replace(SHOWN_ADDRESS, self._address)
                folder = ROOT if command.startswith(("ops/", ". .venv/")) else None
                done = subprocess.run(["sh", "-c", line], cwd=folder, capture_output=True, text=True, timeout=300)
                status, out, err = done.returncode, done.stdout, done.stderr
        assert status == 0, f"{command}\n{out}{err}"
        return out

    def _run_beside(self, namespace, deployment, arguments):
        """With no kubelet, the Deployment's daemon runs here, and a local file stands for the log on its volume."""
        found = json.loads(self.run(f"kubectl -n {namespace} get {deployment} --output json"))
        [container] = found["spec"]["template"]["spec"]["containers"]
        [log] = (each["value"] for each in container["env"] if each["name"] == "TEPHRA_LOG")
        self.run("tephra run --log volume.db" + " --shadow" * ("--shadow" in container["args"]))
        return self.run(shlex.join(["tephra", *("volume.db" if word == log else word for word in arguments)]))


IN_SENTENCES = sorted({span for page in PAGES for span in page.spans if re.match(r"tephra \S+ LOG\b", span)})
STAND_INS = {
    "LOG": "incident.db",
    "NEW_LOG": "copy.db",
    "NAME": "job/default/backlog-1",
    "NODE": "worker",
    "node/gpu-7": "node/worker",
}


@pytest.mark.parametrize("command", IN_SENTENCES)
def test_a_command_in_a_sentence_runs_on_the_incidents_log(command, readers_files, tmp_path, monkeypatch):
    shutil.copy(readers_files / "incident.db", tmp_path)
    monkeypatch.chdir(tmp_path)
    result = tephra(*(STAND_INS.get(word, word) for word in command.split()[1:]))
    assert result.status == 0, result.err


def matches(shown, printed):
    """A page may wrap lines as it likes, and `...` stands for lines left out."""
    parts = (" ".join(part.split()) for part in re.split(r"^\.\.\.$", shown, flags=re.MULTILINE))
    return re.fullmatch(".*".join(map(re.escape, parts)), " ".join(printed.split()))


@pytest.mark.parametrize("page", [page for page in PAGES if page.commands], ids=repr)
def test_a_pages_commands_run_and_print_what_it_shows(page, readers_files, tmp_path, monkeypatch, request):
    commands = [(command, shown) for command, shown in page.commands if is_run(command)]
    folder = shutil.copytree(readers_files, tmp_path / "reader", symlinks=True)
    if any("--log incident.db" in command for command, _ in commands):
        (folder / "incident.db").unlink()
    programs, kubeconfig = [Path(sys.executable).parent], os.devnull
    if any(NEEDS_A_CLUSTER.search(command) for command, _ in commands):
        kubeconfig = request.getfixturevalue("volcanos_cluster").kubeconfig
        programs += [Path(program(name)).parent for name in ("kubectl", "helm")]
    # No command may reach whatever cluster this machine's own kubeconfig names.
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "kube-cache"))
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, programs), os.environ["PATH"]]))
    monkeypatch.chdir(folder)

    with ExitStack() as servers:
        terminal = Terminal(servers)
        for command, shown in commands:
            printed = terminal.run(command)
            assert shown is None or matches(shown, printed), f"$ {command}\n{printed}"
