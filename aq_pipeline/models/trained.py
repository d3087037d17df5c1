"""A fitted model together with its track record, from which its interval is calibrated."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from aq_pipeline.domain.errors import TooLittleDataError
from aq_pipeline.domain.forecaster import LEADS, Forecaster, save_arrays
from aq_pipeline.domain.grid import MICROSECONDS_PER_HOUR, microseconds
from aq_pipeline.domain.history import History, Target
from aq_pipeline.domain.variables import Array
from aq_pipeline.models.calibration import apply_widths, fit_widths
from aq_pipeline.models.catalogue import CATALOGUE

RECORD_HOURS = 56 * 24
# The same issue times for every family. 13 shares no factor with 24, so they visit every hour.
RECORD_EVERY_HOURS = 13


def record_rows(history: History) -> Array:
    """The rows of the recent issue times: eight weeks, or the last third of a short history."""
    rows = np.arange(
        len(history.times) - min(RECORD_HOURS, len(history.times) // 3), len(history.times)
    )
    hours = microseconds(history.times[rows]) // MICROSECONDS_PER_HOUR
    chosen: Array = rows[hours % RECORD_EVERY_HOURS == 0]
    return chosen


@dataclass(frozen=True)
class Trained:
    family: str
    forecaster: Forecaster
    # Uncalibrated forecasts, each made by an ancestor that had seen nothing after its issue time.
    record_times: Array
    record: Array
    widths: dict[str, list[float]]

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.forecaster.targets

    def _calibrated(self, forecast: Array) -> Array:
        return apply_widths(self.targets, forecast, self.widths, self.forecaster.gives_interval)

    def predict(self, history: History, issue_times: pd.DatetimeIndex) -> Array:
        return self._calibrated(self.forecaster.predict(history, issue_times))

    def record_at(self, issue_times: pd.DatetimeIndex, calibrated: bool = True) -> Array:
        """The record at these issue times; NaN where it has none."""
        found = np.full((len(issue_times), *self.record.shape[1:]), np.nan, np.float32)
        position = pd.Index(self.record_times).get_indexer(pd.Index(microseconds(issue_times)))
        found[position >= 0] = self.record[position[position >= 0]]
        return self._calibrated(found) if calibrated else found

    def save(self, folder: Path) -> None:
        self.forecaster.save(folder)
        (folder / "family.json").write_text(
            json.dumps({"family": self.family, "widths": self.widths})
        )
        save_arrays(
            {"times": self.record_times, "forecast": self.record}, folder / "record.safetensors"
        )

    @classmethod
    def load(cls, folder: Path) -> "Trained":
        described = json.loads((folder / "family.json").read_text())
        forecaster = CATALOGUE[described["family"]].forecaster().load(folder)
        record = load_file(folder / "record.safetensors")
        return cls(
            described["family"],
            forecaster,
            record["times"],
            record["forecast"],
            described["widths"],
        )


def _trial(family: str, history: History, targets: Sequence[Target]) -> Trained | None:
    """A model fitted before the recent issue times, to stand in for a lacking ancestor."""
    rows = record_rows(history)
    if not len(rows):
        return None
    try:
        forecaster = (
            CATALOGUE[family].forecaster().fit(history.until(history.times[rows[0]]), targets)
        )
    except TooLittleDataError:
        return None
    nothing = np.empty((0, len(forecaster.targets), len(LEADS), 3), np.float32)
    return Trained(family, forecaster, np.empty(0, np.int64), nothing, {})


def train(
    family: str, history: History, targets: Sequence[Target], previous: Trained | None = None
) -> Trained:
    """Lets the previous model forecast the hours since its cut-off, and only then learns them."""
    ancestor = previous or _trial(family, history, targets)
    forecaster = (
        CATALOGUE[family]
        .forecaster()
        .fit(history, targets, ancestor.forecaster if ancestor else None)
    )
    rows = record_rows(history)
    times = history.times[rows]
    record = np.full((len(rows), len(forecaster.targets), len(LEADS), 3), np.nan, np.float32)
    if ancestor:
        inherited = ancestor.record_at(times, calibrated=False)
        unseen = times >= ancestor.forecaster.cutoff
        if unseen.any():
            inherited[unseen] = ancestor.forecaster.predict(history, times[unseen])
        position = {target: index for index, target in enumerate(ancestor.targets)}
        for index, target in enumerate(forecaster.targets):
            if target in position:
                record[:, index] = inherited[:, position[target]]
    widths = fit_widths(history, forecaster.targets, rows, record, forecaster.gives_interval)
    return Trained(family, forecaster, microseconds(times), record, widths)
