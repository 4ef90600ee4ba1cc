"""A job that has waited long reserves room, so that being passed does not starve it.

`renewal` says which job reserves and for how long, `plan` on which nodes, and `outlook` what that leaves to others.
"""

from .renewal import Reservations

__all__ = ["Reservations"]
