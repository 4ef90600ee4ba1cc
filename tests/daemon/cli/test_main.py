import re
import signal
import subprocess
import sys

import pytest

from tephra.daemon.cli.commands import COMMANDS
from tests.support.cli import spawn, tephra
from tests.support.world import job, node

LISTED = [name for name in COMMANDS if re.search(rf"^  {name} ", tephra("--help").out, re.MULTILINE)]


@pytest.mark.parametrize("name", LISTED)
def test_every_help_has_an_example(name):
    result = tephra(name, "--help")
    assert result.status == 0
    assert re.search(rf"Examples?:\n(.*\n)*? +.*tephra {name}", result.out)


def test_the_version_names_the_engine_and_the_log_format():
    assert re.fullmatch(r"tephra \d\S+ \(engine \S+, log format \d+\)\n", tephra("--version").out)


def test_a_misspelt_command_or_option_gets_the_likely_spelling():
    assert tephra("simulte") == (2, "", "tephra: no command 'simulte'; did you mean simulate?\n")
    result = tephra("simulate", "--untill", "1m")
    assert result.status == 2
    assert "--until" in result.err.partition("--untill")[2]


@pytest.mark.parametrize("arguments", [[], ["simulate"], ["verify", "one.db"], ["demo"]])
def test_an_address_in_the_wrong_place_is_repeated_without_its_password(arguments):
    result = tephra(*arguments, "nats://me:hunter2@127.0.0.1/prod")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "nats://127.0.0.1/prod" in result.err


def test_a_simulation_loads_no_network_client(write):
    program = "import sys; from tephra.daemon.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    arguments = ["simulate", write("cluster.yaml", node("a"), job("train")), "--log", "run.db"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert "tephra.daemon.loop" in loaded
    assert not loaded & {"aiohttp", "nats", "kubernetes_asyncio", "prometheus_client"}


def test_the_daemon_reads_its_flags_without_loading_pydantic():
    program = "import sys; from tephra.daemon.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    arguments = ["run", "--leader_elect", "-v=3", "--version"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("tephra ")
    assert "pydantic" not in done.stdout.split()


def test_a_closed_pipe_ends_it_quietly(demo_log):
    with spawn("events", demo_log) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 128 + signal.SIGPIPE)


def test_ctrl_c_ends_it_quietly(demo_log):
    with spawn("events", demo_log, "--follow") as process:
        assert "took over" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=30)[1], process.returncode) == ("", 128 + signal.SIGINT)


def test_a_help_shows_arguments_as_they_are_typed():
    shown = tephra("simulate", "--help").out
    assert shown.startswith("Usage: tephra simulate [OPTIONS] FILE...\n")
    assert "\n  FILE...  Manifests" in shown
