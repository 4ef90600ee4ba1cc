"""Every time limit and bound of this backend, in one place."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Times are in seconds."""

    request_timeout: float = 15
    list_timeout: float = 70
    """For one page. The API server gives up by itself after 60."""
    doubt: float = 60
    """How long a write that got no answer may still land."""
    first_retry: float = 0.05
    longest_retry: float = 5
    longest_relist: float = 30
    """A kind whose watch keeps being refused is listed again after one to two times this."""
    watch_lifetime: int = 30
    """A watch is renewed after one to two times this. An idle kind sends nothing, not even bookmarks,
    so only a watch that outlives its end shows that its connection is dead."""
    absent_recheck: float = 5
    trickle_interval: float = 0.2
    """Between two held-back writes, while commands are in flight."""
    event_refresh: float = 30 * 60
    """Between two Events of a group that still waits. The API server keeps an Event for an hour."""
    exit_grace: float = 3

    page_size: int = 1000
    command_workers: int = 64
    status_workers: int = 8
    inbox_limit: int = 50_000
    outbox_limit: int = 200_000
    """Of each sort of status or Event."""

    def backoff(self, failures: int) -> float:
        return min(self.first_retry * 2.0 ** min(failures, 32), self.longest_retry)
