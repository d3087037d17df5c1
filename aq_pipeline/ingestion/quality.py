"""Quality control, and the averaging of stations into cities. A flag depends only on the past."""

from collections.abc import Mapping

import numpy as np

from aq_pipeline.domain.grid import Grid
from aq_pipeline.domain.series import hours_since, mean_of_present
from aq_pipeline.domain.variables import SENTINEL, VARIABLES, WEATHER, Array, Flag, flag_column
from aq_pipeline.ingestion.readings import STATION_MARK

# The same value this many hours running marks a sensor as stuck, from that hour on.
STUCK_HOURS = 12
_SLOW_WEATHER_STUCK_HOURS = 24


def possible(variable: str, values: Array) -> Array:
    """The values with sentinels and impossible ones blanked."""
    spec = VARIABLES[variable]
    return np.where((values >= spec.lowest) & (values <= spec.highest), values, np.nan)


def _check(name: str, readings: Grid) -> tuple[Array, Array]:
    raw = readings.columns[name]
    spec = VARIABLES[name]
    values = raw.copy()
    flags = np.zeros(raw.shape, np.uint8)
    flags[(raw < spec.lowest) | (raw > spec.highest)] = Flag.IMPOSSIBLE
    flags[raw == SENTINEL] = Flag.SENTINEL
    # A logger that is off writes zero for all the weather, which only these two cannot be.
    for witness in readings.columns.keys() & {"pressure", "humidity"} if name in WEATHER else ():
        flags[(raw == 0) & (readings.columns[witness] == 0)] = Flag.SENTINEL
    values[flags != Flag.OK] = np.nan

    hours = STUCK_HOURS if np.isfinite(spec.stuck_above) else _SLOW_WEATHER_STUCK_HOURS
    repeats = np.zeros(raw.shape, bool)
    repeats[1:] = (values[1:] == values[:-1]) & (values[1:] > spec.stuck_above)
    flags[hours_since(~repeats) >= hours - 1] = Flag.STUCK
    return values, flags


def site_of(key: str, station_sites: Mapping[str, str]) -> str:
    """The site that a reading counts for. A station of no city is a site of its own."""
    site, _, station = key.partition(STATION_MARK)
    return site or station_sites.get(station) or station.lower()


def _mean(name: str, values: Array) -> Array:
    if name != "wind_direction":
        return mean_of_present(values, 1)
    east, north = (mean_of_present(part(np.radians(values)), 1) for part in (np.sin, np.cos))
    bearing: Array = np.degrees(np.arctan2(east, north)).round(3) % 360
    return bearing


def _average(name: str, values: Array, flags: Array) -> tuple[Array, Array]:
    """Of the sound stations; stuck ones count only when there is no other."""
    if values.shape[1] == 1:
        return values[:, 0], flags[:, 0]
    sound = _mean(name, np.where(flags == Flag.OK, values, np.nan))
    unsound = np.isnan(sound)
    return np.where(unsound, _mean(name, values), sound), np.where(unsound, flags.max(axis=1), 0)


def check_and_average(readings: Grid, station_sites: Mapping[str, str]) -> tuple[Grid, Grid]:
    """The observations of each site, and the flags of the readings that they came from.

    A value given for the site itself goes before the mean of its stations.
    """
    own: dict[str, int] = {}
    stations: dict[str, list[int]] = {}
    for column, key in enumerate(readings.sites):
        if STATION_MARK in key:
            stations.setdefault(site_of(key, station_sites), []).append(column)
        else:
            own[key] = column
    sites = sorted(own.keys() | stations.keys())
    source = np.array([own.get(site, -1) for site in sites], int)

    observed, reading_flags = {}, {}
    for name in readings.columns:
        checked, reading_flags[name] = _check(name, readings)
        values, flags = checked.take(source, axis=1), reading_flags[name].take(source, axis=1)
        values[:, source < 0], flags[:, source < 0] = np.nan, Flag.OK
        for column, site in enumerate(sites):
            if members := stations.get(site):
                mean, flag = _average(name, checked[:, members], reading_flags[name][:, members])
                used = np.isnan(values[:, column]) & (~np.isnan(mean) | (flag != Flag.OK))
                values[used, column], flags[used, column] = mean[used], flag[used]
        observed[name], observed[flag_column(name)] = values, flags
    return Grid(readings.times, tuple(sites), observed), readings.with_columns(reading_flags)
