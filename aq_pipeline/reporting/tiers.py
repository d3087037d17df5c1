"""The heavy-pollution warning tier that a city's forecast days suggest."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aq_pipeline.domain.variables import Array
from aq_pipeline.settings import WarningRule

TIERS = ("", "yellow", "orange", "red")


def warning_tiers(aqi: Array, rules: Sequence[WarningRule]) -> Array:
    """From sites by days of AQI, each site's highest tier; empty where there is none."""
    highest = np.zeros(len(aqi), int)
    for rule in rules:
        spells = sliding_window_view(aqi, rule.days, axis=1)
        met = np.any((spells.min(axis=2) > rule.above) & (spells.max(axis=2) > rule.peak), axis=1)
        highest = np.maximum(highest, met * TIERS.index(rule.tier))
    return np.asarray(np.array(TIERS)[highest])
