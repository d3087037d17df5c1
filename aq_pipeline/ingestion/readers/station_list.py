"""CNEMC's list of stations: code, name, city, longitude, latitude. It may lack a header."""

from itertools import dropwhile

import pandas as pd

from aq_pipeline.domain.sites import site_id
from aq_pipeline.ingestion.readers.cnemc_daily import STATION_CODE
from aq_pipeline.ingestion.readers.cnemc_live import BACKGROUND_MARK
from aq_pipeline.ingestion.readings import Readings
from aq_pipeline.ingestion.sheet import Sheet


def _rows(sheet: Sheet) -> list[tuple[str, str, str]]:
    """With no header to mark where the list starts, titles are whatever precedes the first code."""
    columns = ([cell.strip() for cell in sheet.column(n).to_pylist()] for n in range(3))
    return list(
        dropwhile(lambda row: not STATION_CODE.fullmatch(row[0]), zip(*columns, strict=True))
    )


def recognises(sheet: Sheet) -> bool:
    if len(sheet.headings) < 3 or sheet.has("time") or sheet.has("date") or sheet.has("year"):
        return False
    return all(STATION_CODE.fullmatch(code) for code, _, _ in _rows(sheet)) and bool(_rows(sheet))


def read(sheet: Sheet, zone: str) -> Readings:
    rows = _rows(sheet)
    first_line = sheet.line_numbers[len(sheet) - len(rows)]
    sheet.faults = {line: cause for line, cause in sheet.faults.items() if line > first_line}
    sites = {
        code.upper(): "" if BACKGROUND_MARK in name else site_id(city) for code, name, city in rows
    }
    return Readings("readings", pd.DataFrame(), sites)
