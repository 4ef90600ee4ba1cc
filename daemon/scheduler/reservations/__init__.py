"""The holds that keep room for a job which cannot use it yet.

A job that has waited long reserves: `renewal` says when a queue is reviewed, `review` which job reserves and for how
long, `plan` on which nodes, and `outlook` when it can start and what that leaves to others.

The other modules each make one kind of hold: `recovery` for a gang that has lost a node, `admitted` for a job whose
pods are being made, `moves` for pods that were moved, and `refused_binds` for a gang that is partially bound.
"""

from .renewal import Reservations

__all__ = ["Reservations"]
