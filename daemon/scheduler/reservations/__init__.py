"""The holds that keep room for a job which cannot use it yet.

A job that has waited long reserves: `renewal` says when a queue is reviewed, `review` which job reserves and for how
long, `plan` on which nodes, and `outlook` when it can start and what that leaves to others. `recovery` has the holds
for a gang that has lost a node, and `admitted` those for a job whose pods are being made.
"""

from .renewal import Reservations

__all__ = ["Reservations"]
