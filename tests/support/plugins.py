"""Makes plugin classes available as another package would, through entry points."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from tephra.daemon.config import extensions
from tephra.daemon.scheduler.registry import PLUGINS


@contextmanager
def installed(*plugins):
    """On leaving, they are forgotten even if they were loaded."""
    entries = {
        plugin.name: SimpleNamespace(name=plugin.name, value=f"a_package:{plugin.__name__}", load=lambda p=plugin: p)
        for plugin in plugins
    }
    with patch.object(extensions, "_installed", return_value=entries), patch.dict(PLUGINS):
        yield
