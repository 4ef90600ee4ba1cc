"""Whether a log goes on. An idle cluster writes nothing, so its last entry does not tell."""

from contextlib import suppress
from pathlib import Path


def may_be_written(address: str) -> bool:
    """A stream shows no sign of its writer. A file's writer keeps a write-ahead file, but a crash leaves that too."""
    with suppress(OSError):
        return "://" in address or Path(f"{address}-wal").exists()
    return False
