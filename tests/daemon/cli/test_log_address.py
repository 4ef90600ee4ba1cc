"""An address that is slightly wrong keeps its password to itself."""

from pathlib import Path

import pytest

from tests.support.cli import spawn, tephra
from tests.support.world import node

MISTYPED = [
    "tephra:s3cret@{}/prod",
    "tephra:s3/cret@{}",
    "nats:/tephra:s3cret@{}/prod",
    "nats//s3cret@{}/prod",
    "//tephra:s3cret@{}/prod",
    "'nats://tephra:s3cret@{}/prod'",
    "s3cret@{}/prod",
    "s3cret@localhost/prod",
]


@pytest.mark.parametrize("address", MISTYPED)
def test_a_login_without_its_scheme_is_refused_unshown(write, address):
    address, scenario = address.format("127.0.0.1:1"), write("n.yaml", node("a"))
    for command in (("verify", address), ("jobs", address), ("simulate", scenario, "--log", address)):
        result = tephra(*command)
        assert result.status == 2
        assert "must begin with nats://" in result.err
        assert "s3" not in result.out + result.err
    assert [path.name for path in Path().iterdir()] == [scenario]


def test_the_daemon_does_not_show_it_either(write):
    with spawn("run", "--backend", "fake", write("n.yaml", node("a")), "--log", "me:s3cret@127.0.0.1:1/a") as daemon:
        said = "".join(filter(None, daemon.communicate(timeout=60)))
    assert daemon.returncode == 2
    assert "must begin with nats://" in said
    assert "s3cret" not in said


def test_nor_is_it_shown_when_given_in_the_wrong_place():
    assert tephra("simulate", "me:s3cret@127.0.0.1:1/prod").err == "127.0.0.1:1/prod: no such file\n"


def test_space_around_an_address_is_ignored(nats_server, write):
    address = f"{nats_server.url}/test"
    spaced = f" {address.replace('://', '://me:s3cret@')}\n"
    assert tephra("simulate", write("n.yaml", node("a")), "--log", spaced).status == 0
    assert tephra("verify", spaced).out.startswith(f"{address} is intact")


@pytest.mark.parametrize("name", ["me@home.db", "./10:00@home.db"])
def test_a_file_may_have_an_at_sign_in_its_name(write, name):
    assert tephra("simulate", write("n.yaml", node("a")), "--log", name).status == 0
    assert tephra("verify", name).out.startswith(f"{name} is intact")
