"""CNEMC's daily files: `date,hour,type`, then a column for each city or station."""

import re
from functools import cache

import numpy as np
import pandas as pd

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.sites import cities, site_id
from aq_pipeline.domain.time import BEIJING_TIME
from aq_pipeline.domain.variables import POLLUTANTS
from aq_pipeline.ingestion.cells import is_missing
from aq_pipeline.ingestion.headings import read_heading
from aq_pipeline.ingestion.readings import Readings, readings_table, station_key
from aq_pipeline.ingestion.sheet import Sheet
from aq_pipeline.ingestion.stamps import read_stamps

STATION_CODE = re.compile(r"\d{4}[A-Z]", re.IGNORECASE)
_KEYS = ("date", "hour", "type")


def recognises(sheet: Sheet) -> bool:
    return sheet.has(*_KEYS) and not sheet.has("site")


@cache
def _places(headings: tuple[str, ...]) -> "pd.Categorical[str]":
    return pd.Categorical(
        [station_key(name) if STATION_CODE.fullmatch(name) else site_id(name) for name in headings]
    )


@cache
def _is_known_place(heading: str) -> bool:
    return bool(STATION_CODE.fullmatch(heading)) or site_id(heading) in cities()


def _holds_remarks(sheet: Sheet, position: int) -> bool:
    """A column of words that someone has added, and no place's."""
    if _is_known_place(sheet.headings[position]):
        return False
    words = [text for text in sheet.column(position).unique().to_pylist() if not is_missing(text)]
    return bool(words) and not any(re.match(r"\s*[-+]?\.?\d", text) for text in words)


def read(sheet: Sheet, zone: str) -> Readings:
    positions = [n for n, meaning in enumerate(sheet.meanings) if meaning and meaning not in _KEYS]
    if remarks := [position for position in positions if _holds_remarks(sheet, position)]:
        sheet.notes.append(f"columns not used: {', '.join(sheet.headings[n] for n in remarks)}")
        positions = [position for position in positions if position not in remarks]
    places = _places(tuple(sheet.headings[position] for position in positions))
    stamps = read_stamps(sheet, ("date", "hour"), BEIJING_TIME, zone)
    # The other types are indices and running means, which are recomputed where needed.
    types, codes = sheet.distinct("type")
    meanings = [read_heading(name)[0] for name in types]
    pollutant = np.array([POLLUTANTS.index(m) if m in POLLUTANTS else -1 for m in meanings])[codes]
    rows = np.flatnonzero(pollutant >= 0)
    if not len(rows) or not positions:
        raise UserError("it holds no hourly concentrations")
    block = sheet.number_block(rows, np.array(positions)).astype(np.float32)
    good = sheet.accepted()[rows]
    rows, block = rows[good], block[good]
    if not len(rows):
        raise UserError("none of its rows can be read")

    hour, hours = stamps[rows].factorize()
    cube = np.full((len(POLLUTANTS), len(hours), len(places)), np.nan, np.float32)
    cube[pollutant[rows], hour] = block
    keys = {
        "site": places[np.tile(np.arange(len(places)), len(hours))],
        "time": pd.DatetimeIndex(hours).repeat(len(places)),
    }
    values = {POLLUTANTS[index]: cube[index].ravel() for index in np.unique(pollutant[rows])}
    return Readings("readings", readings_table(keys, values, np.ones(1, bool)))
