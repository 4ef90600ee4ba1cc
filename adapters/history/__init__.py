"""Where the history index is kept: a SQLite file in the user's cache folder, or memory."""

from .folder import discard, index_path
from .store import Bookmark, Gap, HistoryStore, JobFilter, Outage, Overtaken

__all__ = ["Bookmark", "Gap", "HistoryStore", "JobFilter", "Outage", "Overtaken", "discard", "index_path"]
