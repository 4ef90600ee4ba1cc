"""Plays a recorded workload again under a change.

`record` reads the log into a `Timeline` of what became of each object. `workload` turns that into steps for the fake
cluster, `change` alters them, and `rerun` plays them into a second timeline. `measures` and `comparison` set the two
side by side. `experiment` holds these together.
"""

from .change import MOST_CLONES, Change
from .experiment import Experiment
from .parallel import RunLost, usable_cores
from .record import Record, read_record
from .sizing import Target

__all__ = ["MOST_CLONES", "Change", "Experiment", "Record", "RunLost", "Target", "read_record", "usable_cores"]
