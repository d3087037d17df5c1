"""Forecasts that learn nothing, to measure the others against."""

from collections.abc import Sequence

import numpy as np

from aq_pipeline.domain.errors import TooLittleDataError
from aq_pipeline.domain.forecaster import LEADS, Forecaster, Learnt, without_interval
from aq_pipeline.domain.history import History, Target
from aq_pipeline.domain.series import carry_forward, same_hour_rows
from aq_pipeline.domain.variables import Array


class Persistence(Forecaster):
    """The latest measurement, at every lead."""

    @classmethod
    def learn(cls, history: History, targets: Sequence[Target], previous: Learnt | None) -> Learnt:
        return Learnt()

    def _latest(self, history: History) -> Array:
        (target,) = self.targets
        return carry_forward(history.series(history.measured, target.site, target.pollutant))

    def forecast(self, history: History, issue_rows: Array) -> Array:
        return without_interval(self._latest(history)[issue_rows, None].repeat(len(LEADS), axis=1))


class Yesterday(Persistence):
    """The same hour of the last 24."""

    def forecast(self, history: History, issue_rows: Array) -> Array:
        latest = self._latest(history)
        values = latest[same_hour_rows(issue_rows, LEADS)]
        return without_interval(np.where(np.isnan(values), latest[issue_rows, None], values))


class RawGuidance(Yesterday):
    """The newest numerical run, uncorrected. Hours that it does not reach repeat yesterday."""

    @classmethod
    def learn(cls, history: History, targets: Sequence[Target], previous: Learnt | None) -> Learnt:
        (target,) = targets
        guidance = history.guidance
        if target.site not in guidance.sites or target.pollutant not in guidance.available():
            raise TooLittleDataError("no guidance")
        return Learnt()

    def forecast(self, history: History, issue_rows: Array) -> Array:
        (target,) = self.targets
        run, age = history.guidance.latest_runs(target.site, history.times[issue_rows])
        values = history.guidance.read(run[:, None], age[:, None] + LEADS, [target.pollutant])
        values = without_interval(values[..., 0])
        return np.where(np.isnan(values), super().forecast(history, issue_rows), values)
