"""Forecasts from data that is no longer fresh."""

import numpy as np

from aq_pipeline.domain.forecaster import LEADS, Q10, Q90, VALUE
from aq_pipeline.domain.time import HORIZON
from aq_pipeline.domain.variables import Array, from_model_scale, to_model_scale


def later_by(forecast: Array, hours: int) -> Array:
    """The same leads by quantiles, counted from `hours` later. The last day repeats."""
    leads = LEADS + hours
    return forecast.take(np.where(leads > HORIZON, HORIZON - (HORIZON - leads) % 24, leads) - 1, 0)


def widened(pollutant: str, forecast: Array, age_hours: int) -> Array:
    """With the interval of leads that are counted from the last measurement."""
    logs = to_model_scale(pollutant, forecast)
    reach = logs - logs[:, [VALUE]]
    aged = from_model_scale(pollutant, logs[:, [VALUE]] + later_by(reach, age_hours))
    low, high = np.minimum(aged, forecast)[:, Q10], np.maximum(aged, forecast)[:, Q90]
    return np.stack([low, forecast[:, VALUE], high], axis=1)
