"""The cache folder. All that is in it can be deleted at any time."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from ..logs import is_url, redact
from .store import VERSION

_MOST_INDEXES = 16


def index_path(address: str) -> Path | None:
    """Return the file for this log's index, or None if there is no folder to write in."""
    identity = redact(address) if is_url(address) else str(Path(address).resolve())
    name = hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]
    try:
        folder = _cache_folder() / "history"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = folder / f"{name}-{VERSION}.db"
        path.touch(mode=0o600)
        for unused in sorted(folder.glob("*.db"), key=lambda file: -file.stat().st_mtime)[_MOST_INDEXES:]:
            discard(unused)
    except (OSError, RuntimeError):
        return None
    return path


def discard(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            Path(f"{path}{suffix}").unlink()


def _cache_folder() -> Path:
    if chosen := os.environ.get("TEPHRA_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tephra"
