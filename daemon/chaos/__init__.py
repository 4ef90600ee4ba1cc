"""The production loop under seeded faults, judged against what really happens in the fake cluster."""

from .director import ChaosResult, run_chaos
from .faults import Fault
from .scenarios import play_seed, random_scenario

__all__ = ["ChaosResult", "Fault", "play_seed", "random_scenario", "run_chaos"]
