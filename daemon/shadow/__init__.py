"""Where a shadow would have decided otherwise than the scheduler beside it."""

from .referee import WOULD
from .report import shadow_report

__all__ = ["WOULD", "shadow_report"]
