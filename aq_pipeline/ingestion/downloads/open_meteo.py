"""Open-Meteo: ECMWF's weather forecasts, run by run, and CAMS's forecast of the air.

Its reanalysis and its past days are stitched from later runs, so neither is ever asked for.
"""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from aq_pipeline.domain.sites import Site
from aq_pipeline.domain.time import DAY, HOUR
from aq_pipeline.ingestion.downloads.client import SourceError
from aq_pipeline.ingestion.downloads.source import Order, Wanted, stamps_in

SITES_PER_CALL = 100
FIRST_RUN = pd.Timestamp("2024-03-14", tz="UTC")
# How long after its start a run is taken to have arrived, at the slow end of what is reported.
WEATHER_ARRIVES = 8 * HOUR
CAMS_ARRIVES = 10 * HOUR
_SHARE_FOR_TODAY = 0.1

_WEATHER = {
    "temperature_2m": "temperature",
    "relative_humidity_2m": "humidity",
    "surface_pressure": "pressure",
    "wind_speed_10m": "wind_speed",
    "wind_direction_10m": "wind_direction",
    "precipitation": "precipitation",
    "boundary_layer_height": "boundary_layer_height",
    "shortwave_radiation": "solar_radiation",
}
_AIR = {
    "pm2_5": "pm25",
    "pm10": "pm10",
    "ozone": "o3",
    "nitrogen_dioxide": "no2",
    "sulphur_dioxide": "so2",
    "carbon_monoxide": "co",
}


@dataclass(frozen=True)
class _Forecast:
    source: str
    url: str
    query: Mapping[str, str | int]
    variables: Mapping[str, str]
    issued_at: pd.Timestamp
    # Where the series must begin, if it is one run's.
    start: pd.Timestamp | None = None


def _as_guidance(forecast: _Forecast, sites: Sequence[Site], content: bytes) -> bytes:
    """A tidy table. Its headings carry the reply's units, which the reader converts."""
    reply, tables = json.loads(content), []
    for site, place in zip(sites, reply if isinstance(reply, list) else [reply], strict=True):
        offset = pd.Timedelta(seconds=place["utc_offset_seconds"])
        times = pd.to_datetime(place["hourly"]["time"], utc=True) - offset
        if forecast.start is not None and times[0] != forecast.start:
            raise ValueError(f"it is the run of {times[0]:%Y-%m-%d %H:%M}")
        values = {
            f"{name} ({place['hourly_units'][theirs]})": place["hourly"][theirs]
            for theirs, name in forecast.variables.items()
            if any(value is not None for value in place["hourly"][theirs])
        }
        keys = {"source": forecast.source, "site": site.id, "issued_at": forecast.issued_at}
        table = pd.DataFrame({**keys, "time": times, **values})
        tables.append(table[times >= forecast.issued_at].dropna(subset=list(values), how="all"))
    if (guidance := pd.concat(tables)).empty:
        raise ValueError("it holds no hours to come")
    table_file = str(guidance.to_csv(index=False)).encode()
    stamps_in(table_file, "tidy")
    return table_file


def _get(order: Order, forecast: _Forecast, sites: Sequence[Site]) -> bytes | None:
    query = {
        **forecast.query,
        "latitude": ",".join(str(site.latitude) for site in sites),
        "longitude": ",".join(str(site.longitude) for site in sites),
        "hourly": ",".join(forecast.variables),
        "timezone": "GMT",
    }
    leaving = _SHARE_FOR_TODAY if order.now - forecast.issued_at > DAY else 0
    # Up to ten variables over two weeks count as one call for each place.
    spend = partial(order.allowance.spend, len(sites), leaving)
    parse = partial(_as_guidance, forecast, sites)
    try:
        content: bytes = order.client.ask("GET", forecast.url, parse, spend, params=query)
    except SourceError as error:
        if error.status != 400 or "run is not available" not in str(error):
            raise
        return None
    return content


def _files(order: Order, forecast: _Forecast, run: pd.Timestamp) -> Iterator[Wanted]:
    placed = [site for site in order.sites if None not in (site.latitude, site.longitude)]
    for start in range(0, len(placed), SITES_PER_CALL):
        sites = placed[start : start + SITES_PER_CALL]
        # Another region needs its own files.
        name = f"{forecast.source}_{run:%Y-%m-%dT%H}_{zlib.crc32(repr(sites).encode()):08x}.csv"
        due = arrived = forecast.issued_at
        # A late run must not seem to have been there for the issues that lacked it.
        if (lacked := order.lacked.get(name)) and due <= lacked < due + DAY:
            arrived = lacked.tz_convert("UTC").floor("h") + HOUR
        yield Wanted(name, due, partial(_get, order, replace(forecast, issued_at=arrived), sites))


def weather_wanted(order: Order) -> Iterator[Wanted]:
    """Each day's 00 UTC run, which is the last to arrive before the bulletin."""
    first = max(order.since.tz_convert("UTC").ceil("D"), FIRST_RUN)
    for run in pd.date_range(first, order.now.tz_convert("UTC") - WEATHER_ARRIVES)[::-1]:
        query: dict[str, str | int] = {
            "run": f"{run:%Y-%m-%dT%H:%M}",
            "models": "ecmwf_ifs",
            "forecast_days": 8,
            "wind_speed_unit": "ms",
        }
        url, arrived = order.client.settings.open_meteo_url, run + WEATHER_ARRIVES
        yield from _files(order, _Forecast("ecmwf-ifs", url, query, _WEATHER, arrived, run), run)


def air_wanted(order: Order) -> Iterator[Wanted]:
    """No past run can be had, so each is saved as it arrives, and dated by its download."""
    now = order.now.tz_convert("UTC")
    query: dict[str, str | int] = {"domains": "cams_global", "forecast_days": 6}
    forecast = _Forecast("cams", order.client.settings.cams_url, query, _AIR, now.ceil("h"))
    yield from _files(order, forecast, (now - CAMS_ARRIVES).floor("12h"))
