"""The session: a pure function from the cache and a clock reading to a decision."""

from . import hooks

hooks.answer_to_old_module_names()
