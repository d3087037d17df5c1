"""CNEMC's live feed as crawlers save it: a row for each station and hour."""

import numpy as np

from aq_pipeline.domain.time import BEIJING_TIME
from aq_pipeline.domain.variables import POLLUTANTS
from aq_pipeline.ingestion.readers.tidy import stations_of_sites
from aq_pipeline.ingestion.readings import Readings, readings_table
from aq_pipeline.ingestion.sheet import Sheet
from aq_pipeline.ingestion.stamps import read_stamps

BACKGROUND_MARK = "对照点"


def recognises(sheet: Sheet) -> bool:
    return sheet.has("time", "station", "site", "station_name")


def read(sheet: Sheet, zone: str) -> Readings:
    keys = {
        "site": stations_of_sites(sheet),
        "time": read_stamps(sheet, ("time",), BEIJING_TIME, zone),
    }
    values = {name: sheet.variable(name) for name in POLLUTANTS if sheet.has(name)}
    kept = sheet.accepted()
    names, codes = sheet.distinct("station_name")
    kept &= np.array([BACKGROUND_MARK not in name for name in names], bool)[codes]
    return Readings("readings", readings_table(keys, values, kept))
