"""A plain, slow model of Tephra's rules, which shares no code with the scheduler that it judges.

A rule is a function that yields an objection in words for each thing that it finds wrong. Each module lists its
rules in a tuple, and a new kind of device or a new policy is one more entry there.
"""

from .referee import Order, Referee

__all__ = ["Order", "Referee"]
