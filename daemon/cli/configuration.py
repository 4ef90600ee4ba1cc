"""Reads a scheduler configuration for a command that goes on whatever Tephra lacks, and says so loudly."""

from ...events.policy import Policy
from ..config import Configuration, load_policy, read_policy
from .terminal import complain, warn


def policy_of_file(path: str) -> Policy:
    return _announced(load_policy(path))


def policy_of_text(text: str, file: str, first_line: int) -> Policy:
    return _announced(read_policy(text, file, first_line))


def _announced(configuration: Configuration) -> Policy:
    warn(configuration.warnings)
    for remark in configuration.unsupported:
        complain(f"WARNING: {remark}; going on without it, so results may differ from Volcano's")
    return configuration.policy
