"""A whole cluster in memory: the API server, the kubelets, the provisioners and the controllers."""

from .cluster import FakeCluster, Livelock
from .expectations import Expectation, check_expectation
from .realtime import open_backend
from .scenario import Scenario, load_scenario, parse_scenario
from .standing import standing_objects
from .world import World

__all__ = [
    "Expectation",
    "FakeCluster",
    "Livelock",
    "Scenario",
    "World",
    "check_expectation",
    "load_scenario",
    "open_backend",
    "parse_scenario",
    "standing_objects",
]
