"""CMA's hourly station exports. Their times are UTC."""

import numpy as np

from aq_pipeline.domain.variables import SENTINEL
from aq_pipeline.ingestion.readers.tidy import read_variables
from aq_pipeline.ingestion.readings import Readings, readings_table, station_key
from aq_pipeline.ingestion.sheet import Sheet
from aq_pipeline.ingestion.stamps import read_stamps, time_columns

TRACE_OF_RAIN = 999990
LOWEST_CODE = 999000


def recognises(sheet: Sheet) -> bool:
    return any(heading.lower() == "station_id_c" for heading in sheet.headings)


def read(sheet: Sheet, zone: str) -> Readings:
    keys = {
        "site": sheet.names("station", station_key),
        "time": read_stamps(sheet, time_columns(sheet) or ("time",), "UTC", zone),
    }
    values = read_variables(sheet)
    if "precipitation" in values:
        values["precipitation"][values["precipitation"] == TRACE_OF_RAIN] = 0
    elif sheet.has("precipitation_3h"):
        total = sheet.numbers("precipitation_3h")
        rate = np.where(total >= LOWEST_CODE, SENTINEL, total / 3)
        values["precipitation"] = np.where(total == TRACE_OF_RAIN, 0, rate)
    for column in values.values():
        column[column >= LOWEST_CODE] = SENTINEL
    return Readings("readings", readings_table(keys, values, sheet.accepted()))
