"""When waiting jobs will start: the real scheduler, played forward on the fake cluster with predicted run times."""

from .future import name_of
from .play import Forecast, forecast_starts, waits_to_start
from .score import Score, score_forecasts

__all__ = ["Forecast", "Score", "forecast_starts", "name_of", "score_forecasts", "waits_to_start"]
