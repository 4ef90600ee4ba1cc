"""Reads `volcano-scheduler.conf` into a policy, and says what in it will have no effect."""

from ...adapters.manifests.scheduler_conf import KEY
from .extensions import load_plugins
from .reader import Configuration, load_policy, read_policy
from .remarks import Remark
from .volcano import DEFAULT_POLICY
from .writer import write_policy

__all__ = [
    "DEFAULT_POLICY",
    "KEY",
    "Configuration",
    "Remark",
    "load_plugins",
    "load_policy",
    "read_policy",
    "write_policy",
]
