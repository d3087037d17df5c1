"""The regional network's inputs, cut from the history for any hours and sites.

Pollutants enter as log anomalies from each site's normal for that hour of the day. Whatever is
missing enters as zero, so one layout serves a single station and the whole country.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from aq_pipeline.domain.history import History
from aq_pipeline.domain.series import rows_at, same_hour_rows, trailing_mean
from aq_pipeline.domain.time import HORIZON, HOUR, hours_between
from aq_pipeline.domain.variables import POLLUTANTS, Array, to_model_scale
from aq_pipeline.features.builder import NORMAL_DAYS
from aq_pipeline.features.calendar import calendar_inputs, clock_angle, noon_sun
from aq_pipeline.features.city_inputs import INPUT_WEATHER, weather_anomaly, wind_components
from aq_pipeline.models.regional.guidance_inputs import GuidanceInputs
from aq_pipeline.models.regional.season import drift
from aq_pipeline.models.regional.surroundings import EMPTINESS, NEAR_POINTS, POINTS, ring_weights

# The furthest that an input looks back: yesterday's weather against the week before it.
PAST_HOURS = 8 * 24
# A typical log concentration of each pollutant, which centres the levels.
TYPICAL_LEVEL = np.array([3.5, 4.1, 2.3, 3.2, -0.15, 4.4], np.float32)
DEFAULT_LATITUDE = 35.0

_VIEWS = ("now", "change_1h", "change_4h", "mean_24h", "level", "change_12h", "mean_day_before")
_NEAR = {
    "pm25": _VIEWS[:5], "pm10": _VIEWS[:3], "so2": ("now",), "no2": _VIEWS[:3],
    "co": ("now", "change_4h"), "o3": _VIEWS[:5],
}  # fmt: skip
_FAR = {
    "pm25": ("now", *_VIEWS[2:]),
    "pm10": ("now", "change_4h", "mean_24h"),
    "no2": ("now", "mean_24h"),
    "co": ("now", "change_4h", "mean_24h"),
    "o3": ("now", *_VIEWS[2:]),
}


def _channels(views: dict[str, tuple[str, ...]]) -> Array:
    return np.array(
        [
            _VIEWS.index(view) * len(POLLUTANTS) + POLLUTANTS.index(p)
            for p in views
            for view in views[p]
        ]
    )


_NEAR_CHANNELS, _FAR_CHANNELS = _channels(_NEAR), _channels(_FAR)


@dataclass(frozen=True)
class Batch:
    """One row per issue and site. Arrays with leads are rows by pollutants by leads."""

    own: Array
    around: Array
    weather: Array
    guidance_summary: Array
    # The normal at the valid hour; the network forecasts the departure from it.
    normal: Array
    # Shapes in time that the network weighs: rows by pollutants by shapes by leads.
    shapes: Array
    calendar: Array
    guidance: Array
    leads: Array


def _stacked(arrays: dict[str, Array], shape: tuple[int, int]) -> Array:
    absent = np.full(shape, np.nan, np.float32)
    return np.stack([arrays.get(name, absent) for name in POLLUTANTS], axis=-1)


def _long_normal(history: History, first_row: int, spans: int) -> Array:
    """The mean of `spans` consecutive normals, from `first_row` on."""
    rows = np.arange(first_row, len(history.times))
    total = np.zeros((len(rows), len(history.sites), len(POLLUTANTS)), np.float32)
    for name, normal in history.normal.items():
        latest = normal[first_row:]
        earlier = [rows_at(normal, rows - span * NORMAL_DAYS * 24) for span in range(1, spans)]
        parts = [latest, *(np.where(np.isnan(each), latest, each) for each in earlier)]
        total[..., POLLUTANTS.index(name)] = np.mean(parts, axis=0)
    total[..., [name not in history.normal for name in POLLUTANTS]] = np.nan
    return total


class Inputs:
    """Rows are those of the history. Only the hours from `first_row`'s past on are prepared."""

    def __init__(
        self,
        history: History,
        first_row: int,
        centres: Array,
        normal_spans: int,
        season_slopes: Array,
        uses_weather: bool,
        guidance: GuidanceInputs,
    ) -> None:
        self.start = max(0, first_row - PAST_HOURS)
        self.centres, self.guidance = centres, guidance
        times = history.times[self.start :]
        shape = (len(times), len(history.sites))
        filled = {name: values[self.start :] for name, values in history.filled.items()}
        normal = _long_normal(history, self.start, normal_spans)
        normal += drift(times, season_slopes, normal_spans * NORMAL_DAYS)
        anomaly = _stacked(
            {p: to_model_scale(p, filled[p]) for p in POLLUTANTS if p in filled}, shape
        )
        anomaly -= normal
        self.reporting = np.isfinite(anomaly).any(axis=-1).astype(np.float32)
        self.anomaly = np.nan_to_num(anomaly, copy=False)
        self.normal = np.where(np.isnan(normal), TYPICAL_LEVEL, normal)
        self.day_mean, self.level = (
            np.stack([trailing_mean(cube[..., p], 24) for p in range(len(POLLUTANTS))], axis=-1)
            for cube in (self.anomaly, self.normal)
        )
        self.weights = ring_weights(history.sites, centres)
        self.weather = (
            self._weather(filled, shape)
            if uses_weather
            else np.empty((*shape, 0), np.float32)[:, centres]
        )

        self.times = times
        ahead = pd.DatetimeIndex(
            times.append(hours_between(times[-1], times[-1] + HORIZON * HOUR)[1:])
        )
        self.calendar, self.clock = calendar_inputs(ahead), clock_angle(ahead)
        sites = [history.sites[centre] for centre in centres]
        self.latitude = np.array(
            [DEFAULT_LATITUDE if s.latitude is None else s.latitude for s in sites]
        )
        self.position = (
            np.array([[(s.latitude or 36) - 36, (s.longitude or 115) - 115] for s in sites]) / 12
        )

    def _weather(self, filled: dict[str, Array], shape: tuple[int, int]) -> Array:
        def at_centres(name: str) -> Array:
            return filled.get(name, np.full(shape, np.nan, np.float32))[:, self.centres]

        series = [weather_anomaly(name, at_centres(name)) for name in INPUT_WEATHER]
        series += wind_components(at_centres("wind_speed"), at_centres("wind_direction"))
        series += [at_centres("humidity") / 40 - 1.5, np.isfinite(series[0]).astype(np.float32)]
        return np.nan_to_num(np.stack(series, axis=-1, dtype=np.float32))

    def _around(self, rows: Array, centre: Array) -> Array:
        """`rows` holds one hour for each row of `centre`, so that its sites share the work."""

        def back(cube: Array, hours: int) -> Array:
            earlier: Array = cube[np.maximum(rows - hours, 0)]
            return earlier

        now = self.anomaly[rows]
        views = [
            now,
            (now - back(self.anomaly, 1)) * 3,
            (now - back(self.anomaly, 4)) * 1.5,
            self.day_mean[rows],
            self.level[rows] - TYPICAL_LEVEL,
            now - back(self.anomaly, 12),
            back(self.day_mean, 24),
        ]
        reporting = np.asarray(self.reporting)[rows, :, None]
        channels = np.concatenate(views, axis=-1) * reporting
        parts = []
        for points, chosen in (
            (slice(NEAR_POINTS), _NEAR_CHANNELS),
            (slice(NEAR_POINTS, POINTS), _FAR_CHANNELS),
        ):
            weights = self.weights[:, points][centre].reshape(len(rows), -1, len(reporting[0]))
            means = (weights @ channels.take(chosen, axis=-1)) / (weights @ reporting + EMPTINESS)
            parts.append(means.reshape(centre.size, -1))
        return np.concatenate(parts, axis=-1)

    def _own(self, row: Array, centre: Array, past: Array, normal: Array) -> Array:
        """`past` and `normal` are rows by hours (newest first) by pollutants."""
        site = self.centres[centre]
        level = self.level[row, site]
        series = [
            past[:, :1],
            (past[:, :4] - past[:, 1:5]) * 3,
            past[:, [6, 9, 12, 18, 23]],
            (past[:, [23, 21]] - past[:, [24]]) * 2,
            np.stack(
                [past[:, a:b].mean(axis=1) for a, b in ((0, 24), (24, 48), (0, 72), (0, 144))], 1
            ),
            np.stack(
                [normal[:, 0] - level, (normal[:, 23] - normal[:, 0]) * 3, level - TYPICAL_LEVEL], 1
            ),
            np.abs(normal - level[:, None]).mean(axis=1, keepdims=True),
        ]
        harmonics = self.clock[row, None] * np.arange(1, 4)
        sun = (noon_sun(self.times[row], self.latitude[centre])[:, None] - 0.8) * 4
        fixed = [np.cos(harmonics), np.sin(harmonics), sun, self.position[centre]]
        return np.concatenate(
            [np.concatenate(series, 1).reshape(len(row), -1), *fixed], 1, dtype=np.float32
        )

    def batch(self, issue_rows: Array, centre: Array, leads: Array) -> Batch:
        """`centre` is issues by sites, as positions in `centres`."""
        rows = issue_rows - self.start
        row, flat = rows.repeat(centre.shape[1]), centre.ravel()
        site = self.centres[flat, None]
        hours_back = np.maximum(row[:, None] - np.arange(144), 0)
        past, normal = self.anomaly[hours_back, site], self.normal[hours_back[:, :24], site]

        same_hour = same_hour_rows(np.array(23), leads)
        by_day = past.reshape(len(row), 6, 24, -1)[:, :5, ::-1].transpose(0, 3, 1, 2)
        by_day = by_day - by_day.mean(axis=-1, keepdims=True)
        normal_ahead = normal[:, ::-1].transpose(0, 2, 1)[..., same_hour]
        angle = self.clock[row[:, None] + leads][:, None]
        shapes = np.broadcast_arrays(
            np.float32(1),
            past[:, 0, :, None],
            normal_ahead - normal.mean(axis=1)[..., None],
            by_day[:, :, 0][..., same_hour],
            by_day.mean(axis=2)[..., same_hour],
            np.cos(angle), np.sin(angle), np.cos(2 * angle) / 2, np.sin(2 * angle) / 2,
        )  # fmt: skip
        # Fireworks in the issue hour are already in the anomaly, and fade with it.
        calendar = (
            self.calendar[row[:, None] + leads]
            - self.calendar[row, None] * np.exp(-leads / 6)[:, None]
        )
        weather = self.weather[hours_back[:, :25], flat[:, None]]
        weather_views = [
            weather[:, 0],
            weather[:, 0] - weather[:, 3],
            weather[:, 0] - weather[:, 24],
            weather[:, :6].mean(1),
            weather.mean(1),
        ]
        summary, guidance = self.guidance.batch(row + self.start, flat, leads)
        return Batch(
            self._own(row, flat, past, normal),
            self._around(rows, centre),
            np.concatenate(weather_views, axis=-1),
            summary,
            normal_ahead,
            np.stack(shapes, axis=2),
            calendar.astype(np.float32),
            guidance,
            leads,
        )
