"""The commands that the manual shows exist, and print what it says."""

import re
import shlex
from functools import cache

import pytest

from tephra.daemon.cli.commands import COMMANDS
from tests.support.cli import tephra
from tests.support.manual import PAGES, README, Page

FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")
# At the start of a line, or after a prompt, a pipe, `&&` or kubectl's `--`; up to the next command or a comment.
INVOCATION = re.compile(r"(?:^ *|[$|&] |-- )tephra ([a-z][\w-]*)([^|&#\n]*)", re.MULTILINE)


@cache
def flags_of(command):
    declarations = re.findall(r"^  (-.*?)(?:  |$)", tephra(command, "--help").out, re.MULTILINE)
    return set(FLAG.findall(" ".join(declarations)))


def invocations(page):
    texts = (*page.blocks("sh", "console", ""), *page.spans)
    return [found for text in texts for found in INVOCATION.findall(text.replace("\\\n", ""))]


def examples(page):
    """Each command of its console blocks, with the output shown."""
    shown = "".join(page.blocks("console"))
    return re.findall(r"^\$ tephra (.*)\n((?:(?!\$ ).*\n)*)", shown, re.MULTILINE)


def assert_prints(command, shown):
    """A page may wrap lines as it likes, and `...` stands for lines left out."""
    result = tephra(*shlex.split(command))
    parts = (" ".join(part.split()) for part in re.split(r"^\.\.\.$", shown, flags=re.MULTILINE))
    assert result.status == 0, result.err
    assert re.fullmatch(".*".join(map(re.escape, parts)), " ".join(result.out.split())), f"{command}\n{result.out}"


@pytest.mark.parametrize("page", PAGES, ids=repr)
def test_the_commands_and_flags_shown_exist(page):
    for command, arguments in invocations(page):
        assert command in COMMANDS
        assert set(FLAG.findall(arguments)) <= flags_of(command), command


def test_every_command_is_shown_somewhere():
    assert {command for page in PAGES for command, _ in invocations(page)} == set(COMMANDS)


def test_the_daemons_page_has_every_flag_of_run():
    described = {flag for span in Page("docs/daemon.md").spans for flag in FLAG.findall(span)}
    assert flags_of("run") - described == {"-h", "--help", "--v", "--version"}


def test_the_readmes_example_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(examples(README)) >= 2
    for command, shown in examples(README):
        assert_prints(command, shown)


def test_the_examples_on_the_recorded_incident_print_what_they_show(tmp_path, monkeypatch):
    """The debugging page records the incident and gives `patient.conf`; the others go on from there."""
    monkeypatch.chdir(tmp_path)
    assert_prints("demo reverted-volume-bind --log incident.db", "...")
    (tmp_path / "patient.conf").write_text(Page("docs/debugging.md").blocks("yaml")[0])
    shown = [*examples(Page("docs/whatif.md")), *examples(Page("docs/log-format.md"))]
    on_the_incident = [(command, output) for command, output in shown if re.search(r"(incident|report)\.db", command)]
    assert len(on_the_incident) >= 5
    for command, output in on_the_incident:
        assert_prints(command, output)
