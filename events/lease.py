"""The right to act on a cluster, which one replica has at a time."""

from typing import Protocol


class Lease(Protocol):
    async def acquire(self) -> None:
        """Wait until the lease is ours, through any outage. Run `hold` from then on, or it lapses."""

    async def hold(self) -> None:
        """Keep renewing, and return once the lease is lost or released."""

    def held(self) -> bool:
        """Whether it is safe to act now. False once a renewal is overdue, even if the process was paused."""

    async def release(self) -> None:
        """Hand over at once. If that cannot be written, the lease runs out by itself."""

    async def holder(self) -> str:
        """Who holds it, or nothing if it has long run out. Raises `BadInput` if it cannot be read."""
