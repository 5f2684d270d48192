"""A checkpoint among other tools: another model's server, a log of conversations, and stock serving engines."""

from .endpoint import OpenAIWriter
from .export import export_checkpoint
from .logs import Forecast, forecast_log, write_forecasts

__all__ = ["Forecast", "OpenAIWriter", "export_checkpoint", "forecast_log", "write_forecasts"]
