"""Scores of concentration forecasts. Each takes observed and forecast values with no gaps."""

from collections.abc import Callable

import numpy as np

from aq_pipeline.domain.forecaster import Q10, Q90, VALUE
from aq_pipeline.domain.variables import Array


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else np.nan


def mae(observed: Array, forecast: Array) -> float:
    """mean |F - O|"""
    return _ratio(np.abs(forecast - observed).sum(), len(observed))


def rmse(observed: Array, forecast: Array) -> float:
    """sqrt(mean (F - O)²)"""
    return float(np.sqrt(_ratio(np.square(forecast - observed).sum(), len(observed))))


def mape(observed: Array, forecast: Array) -> float:
    """100 mean(|F - O| / O), over the observations above zero."""
    positive = observed > 0
    return 100 * _ratio(
        (np.abs(forecast - observed)[positive] / observed[positive]).sum(), positive.sum()
    )


def nmb(observed: Array, forecast: Array) -> float:
    """Normalised mean bias, Σ(F - O) / ΣO (HJ 1130-2020)."""
    return _ratio((forecast - observed).sum(), observed.sum())


def _centred(values: Array) -> Array:
    return values - _ratio(values.sum(), len(values))


def r(observed: Array, forecast: Array) -> float:
    """Pearson's correlation."""
    a, b = _centred(observed), _centred(forecast)
    return _ratio((a * b).sum(), np.sqrt((a * a).sum() * (b * b).sum()))


def r2(observed: Array, forecast: Array) -> float:
    """1 - Σ(F - O)² / Σ(O - Ō)²"""
    return 1 - _ratio(np.square(forecast - observed).sum(), np.square(_centred(observed)).sum())


def index_of_agreement(observed: Array, forecast: Array) -> float:
    """Willmott's 1 - Σ(F - O)² / Σ(|F - Ō| + |O - Ō|)²"""
    mean = _ratio(observed.sum(), len(observed))
    potential = np.square(np.abs(forecast - mean) + np.abs(observed - mean)).sum()
    return 1 - _ratio(np.square(forecast - observed).sum(), potential)


def pinball(observed: Array, quantiles: Array) -> float:
    """The mean quantile loss at 0.1, 0.5 and 0.9."""
    error = observed[:, None] - quantiles
    return _ratio((error * (np.array([0.1, 0.5, 0.9]) - (error < 0))).sum(), error.size)


POINT_SCORES: tuple[Callable[[Array, Array], float], ...] = (
    mae,
    rmse,
    mape,
    nmb,
    r,
    r2,
    index_of_agreement,
)


def score(observed: Array, forecast: Array, persistence: Array) -> dict[str, float]:
    """Every score over the measured cases. `forecast` has a last axis of (q10, value, q90).

    A forecast that is missing for a measured case makes the scores NaN; it is never left out.
    """
    measured = np.isfinite(observed)
    observed, forecast = observed[measured].astype(float), forecast[measured].astype(float)
    scores = {
        function.__name__: function(observed, forecast[:, VALUE]) for function in POINT_SCORES
    }
    baseline = mae(observed, persistence[measured])
    inside = (forecast[:, Q10] <= observed) & (observed <= forecast[:, Q90])
    return scores | {
        "cases": len(observed),
        "persistence_mae": baseline,
        "skill": 1 - _ratio(scores["mae"], baseline),
        "coverage": _ratio(inside.sum(), len(inside)),
        "pinball": pinball(observed, forecast),
    }
