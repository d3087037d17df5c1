"""A numerical model's NetCDF output, in the product's variables and units."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.text import decode
from aq_pipeline.domain.variables import VARIABLES, Array
from aq_pipeline.ingestion import limits
from aq_pipeline.ingestion.headings import conversion
from aq_pipeline.ingestion.meteorology import relative_humidity
from aq_pipeline.ingestion.quality import possible

_WIND = ("wind_to_east", "wind_to_north")
_POSITIONS = ("latitude", "lat", "xlat", "longitude", "lon", "xlong")
_REFERENCE_TIME = "forecast_reference_time"


class Mapping(BaseModel):
    """Which of a model's variables are which of ours."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    source: str
    variables: dict[str, str]
    # For variables whose own `units` attribute is absent or wrong.
    units: dict[str, str] = {}
    # From a run's start until its output is on the forecaster's disk.
    delay_hours: NonNegativeInt = 6
    # Whether a file that states no start is one run, which starts at its first time.
    starts_at_first_time: bool = False
    timezone: str = "UTC"


_GASES = {name: name for name in ("so2", "no2", "co")}
PRESETS = (
    Mapping(
        source="cams",
        delay_hours=10,
        variables=_GASES
        | {"pm25": "pm2p5", "pm10": "pm10", "o3": "go3", "temperature": "t2m", "dew_point": "d2m"}
        | {
            "sea_level_pressure": "msl",
            "boundary_layer_height": "blh",
            _WIND[0]: "u10",
            _WIND[1]: "v10",
        },
    ),
    Mapping(
        source="wrf-chem",
        variables=_GASES
        | {"pm25": "PM2_5_DRY", "pm10": "PM10", "o3": "o3", "temperature": "T2", "pressure": "PSFC"}
        | {
            "boundary_layer_height": "PBLH",
            "solar_radiation": "SWDOWN",
            _WIND[0]: "U10",
            _WIND[1]: "V10",
        },
    ),
)


def load_mapping(path: Path) -> Mapping:
    try:
        mapping = Mapping.model_validate(tomllib.loads(decode(path.read_bytes())))
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise UserError(f"{path}: {error}") from error
    if unknown := [name for name in mapping.variables if name not in (*VARIABLES, *_WIND)]:
        raise UserError(f"{path}: {unknown[0]!r} is not one of {', '.join([*VARIABLES, *_WIND])}")
    return mapping


@dataclass(frozen=True)
class ModelOutput:
    source: str
    times: pd.DatetimeIndex
    # None for a series that is not one run, such as a reanalysis or runs stitched together.
    available_at: pd.Timestamp | None
    latitude: xr.DataArray
    longitude: xr.DataArray
    # Times by cells, the cells being those of `latitude` in a row.
    fields: dict[str, Array]


def _coordinate(data: xr.Dataset, *names: str) -> xr.DataArray:
    for name in data.variables:
        if str(name).lower() in names:
            return data[name]
    raise UserError(f"it has no {names[0]} coordinate")


def _parse_times(values: Array, zone: str) -> pd.DatetimeIndex:
    if values.dtype.kind in "SUO":
        values = np.char.replace(values.astype(str), "_", " ")
    elif values.dtype.kind != "M":
        raise UserError("its times have no units, such as 'hours since 2024-01-01'")
    return (
        pd.DatetimeIndex(pd.to_datetime(values.ravel()))
        .tz_localize(zone)
        .round("min")
        .as_unit("us")
    )


def _start(data: xr.Dataset, times: pd.DatetimeIndex, mapping: Mapping) -> pd.Timestamp | None:
    stated = (
        data[_REFERENCE_TIME].values
        if _REFERENCE_TIME in data.variables
        else data.attrs.get("SIMULATION_START_DATE")
    )
    if stated is None:
        return times[0] if mapping.starts_at_first_time else None
    if np.size(stated) > 1:
        raise UserError("it holds several runs; give one file for each")
    # A restarted WRF run keeps its first start date, but was launched at `START_DATE`.
    return _parse_times(np.asarray(data.attrs.get("START_DATE", stated)), mapping.timezone)[0]


def _field(data: xr.Dataset, name: str, mapping: Mapping, dimensions: list[str]) -> Array:
    field, variable = data[mapping.variables[name]], "wind_speed" if name in _WIND else name
    if not (unit := mapping.units.get(name, field.attrs.get("units"))):
        raise UserError(f"{field.name} states no unit; give one under [units] in a mapping")
    factor, shift = conversion(variable, unit)
    for level in set(field.dims) - set(dimensions):
        # Pressure levels and ECMWF's model levels count down to the ground; the others up from it.
        from_top = level in field.coords and str(level) in (
            "level",
            "model_level",
            "pressure_level",
        )
        field = field.isel({level: int(field[level].values.argmax()) if from_top else 0})
    values = field.transpose(*dimensions).to_numpy().astype(np.float32)
    return np.asarray(values.reshape(len(values), -1) * np.float32(factor) + np.float32(shift))


def _read(data: xr.Dataset, mapping: Mapping | None, zone: str) -> ModelOutput:
    mapping = mapping or max(
        PRESETS, key=lambda each: sum(name in data for name in each.variables.values())
    )
    if not (names := [name for name, theirs in mapping.variables.items() if theirs in data]):
        raise UserError("none of its variables is known; name them in a file given with --mapping")
    if _REFERENCE_TIME in data.dims and data.sizes[_REFERENCE_TIME] == 1:
        data = data.squeeze(_REFERENCE_TIME)
    time = (
        _coordinate(data, "valid_time")
        if "valid_time" in data.variables
        else _coordinate(data, "time", "times")
    )
    # Of a field's many levels only one is read, and a level is as large as the positions say.
    across = {
        d for name in data.variables if str(name).lower() in _POSITIONS for d in data[name].dims
    }
    values = len(names) * math.prod(data.sizes[d] for d in across | set(time.dims))
    limits.refuse_past(values, limits.MAX_GRID_VALUES, "values at the surface")
    times = _parse_times(time.to_numpy(), mapping.timezone)
    start = _start(data, times, mapping)
    along = str(time.dims[0])
    position = (
        _coordinate(data, "latitude", "lat", "xlat"),
        _coordinate(data, "longitude", "lon", "xlong"),
    )
    latitude, longitude = xr.broadcast(
        *(each.isel({along: 0}, missing_dims="ignore", drop=True) for each in position)
    )
    fields = {
        name: _field(data, name, mapping, [along, *map(str, latitude.dims)]) for name in names
    }
    east, north = (fields.pop(name, None) for name in _WIND)
    if east is not None and north is not None:
        fields["wind_speed"], fields["wind_direction"] = (
            np.hypot(east, north),
            np.degrees(np.arctan2(-east, -north)) % 360,
        )
    if "humidity" not in fields and fields.keys() >= {"temperature", "dew_point"}:
        fields["humidity"] = relative_humidity(fields["temperature"], fields["dew_point"])
    available_at = (
        None
        if start is None
        else (start + pd.Timedelta(hours=mapping.delay_hours)).tz_convert(zone).ceil("h")
    )
    fields = {name: possible(name, values) for name, values in fields.items()}
    return ModelOutput(
        mapping.source,
        times.tz_convert(zone),
        available_at,
        latitude.load(),
        longitude.load(),
        fields,
    )


def read_model_output(content: bytes, mapping: Mapping | None, zone: str) -> ModelOutput:
    try:
        with xr.open_dataset(
            content, engine="netcdf4", decode_timedelta=False, create_default_indexes=False
        ) as data:
            return _read(data, mapping, zone)
    except (OSError, ValueError, RuntimeError, IndexError) as error:
        raise UserError(f"it cannot be read as a NetCDF grid: {error}") from error
