"""The session: a pure function from the cache and a clock reading to a decision."""

from . import hooks

hooks.install_old_names()
