"""Numerical forecasts, kept by the time at which each run became available."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from aq_pipeline.domain.grid import MICROSECONDS_PER_HOUR, microseconds
from aq_pipeline.domain.time import HORIZON
from aq_pipeline.domain.variables import VARIABLES, Array

# A run may be used until it is two days old, so it is kept that far past the horizon.
RUN_HOURS = HORIZON + 48


def _combine_sources(values: Array, issued: Array, sites: Array, sources: Array) -> None:
    """Makes each run hold the newest values of all its site's sources.

    Where two give a variable, the one with the longer record goes first: corrections have learnt
    that model's bias, and must not be fed the other's in turns.
    """
    newest: dict[str, dict[str, tuple[int, Array]]] = {}
    for run, (time, site, source) in enumerate(zip(issued, sites, sources, strict=True)):
        own = newest.setdefault(site, {})
        own[source] = (time, values[run].copy())
        for then, given in reversed(own.values()):
            ahead = given[(time - then) // MICROSECONDS_PER_HOUR :]
            np.copyto(values[run, : len(ahead)], ahead, where=np.isfinite(ahead))


@dataclass(frozen=True)
class Guidance:
    """Runs of single sites, in order of issue. `values` is runs by hours by variables."""

    variables: tuple[str, ...] = ()
    sites: Array = field(default_factory=lambda: np.empty(0, str))
    issued: Array = field(default_factory=lambda: np.empty(0, np.int64))
    values: Array = field(default_factory=lambda: np.empty((0, RUN_HOURS + 1, 0), np.float32))

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "Guidance":
        if table.empty:
            return cls()
        variables = tuple(name for name in VARIABLES if name in table)
        issued = microseconds(table["issued_at"])
        step = (microseconds(table["time"]) - issued) // MICROSECONDS_PER_HOUR
        site, sites = pd.factorize(table["site"].astype("str"), sort=True)
        source, sources = pd.factorize(
            table.get("source", pd.Series("", table.index)).astype("str"), sort=True
        )
        key = (issued // MICROSECONDS_PER_HOUR * len(sites) + site) * len(sources) + source
        run = pd.factorize(key, sort=True)[0]
        first = np.unique(run, return_index=True)[1]
        kept = (step >= 0) & (step <= RUN_HOURS)
        values = np.full((len(first), RUN_HOURS + 1, len(variables)), np.nan, np.float32)
        values[run[kept], step[kept]] = table[list(variables)].to_numpy()[kept]
        names = sites.to_numpy(str)[site[first]]
        _combine_sources(values, issued[first], names, source[first])
        return cls(variables, names, issued[first], values)

    def issued_by(self, as_of: pd.Timestamp) -> "Guidance":
        end = np.searchsorted(self.issued, as_of.value // 1000, side="right")
        return Guidance(self.variables, self.sites[:end], self.issued[:end], self.values[:end])

    @cached_property
    def available(self) -> tuple[str, ...]:
        holds_values = np.asarray(np.isfinite(self.values).any(axis=(0, 1)))
        return tuple(name for name, held in zip(self.variables, holds_values, strict=True) if held)

    def latest_runs(self, site: str, times: pd.DatetimeIndex) -> tuple[Array, Array]:
        """For each time, the site's newest run by then (-1 for none) and its age in hours."""
        own = np.flatnonzero(self.sites == site)
        now = microseconds(times)
        run = np.append(own, -1)[np.searchsorted(self.issued[own], now, side="right") - 1]
        age = (now - np.append(self.issued, 0)[run]) // MICROSECONDS_PER_HOUR
        return run, age

    def read(self, run: Array, step: Array, variables: Sequence[str]) -> Array:
        """Each run's values at `step` hours after its issue; NaN for whatever it lacks."""
        run, step = np.broadcast_arrays(run, step)
        inside = (run >= 0) & (step >= 0) & (step <= RUN_HOURS)
        stored = self.values[run[inside], step[inside]]
        found = np.full((*run.shape, len(variables)), np.nan, np.float32)
        for index, name in enumerate(variables):
            if name in self.variables:
                found[inside, index] = stored[:, self.variables.index(name)]
        return found
