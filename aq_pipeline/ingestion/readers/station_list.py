"""CNEMC's list of stations: code, name, city, longitude, latitude. It may lack a header."""

import pandas as pd

from aq_pipeline.domain.sites import site_id
from aq_pipeline.ingestion.readers.cnemc_daily import STATION_CODE
from aq_pipeline.ingestion.readers.cnemc_live import BACKGROUND_MARK
from aq_pipeline.ingestion.readings import Readings
from aq_pipeline.ingestion.sheet import Sheet


def recognises(sheet: Sheet) -> bool:
    if len(sheet.headings) < 3 or sheet.has("time") or sheet.has("date") or sheet.has("year"):
        return False
    return all(STATION_CODE.fullmatch(code.strip()) for code in sheet.column(0).to_pylist())


def read(sheet: Sheet, zone: str) -> Readings:
    rows = zip(*(sheet.column(position).to_pylist() for position in range(3)), strict=True)
    sites = {
        code.strip().upper(): "" if BACKGROUND_MARK in name else site_id(city)
        for code, name, city in rows
    }
    return Readings("readings", pd.DataFrame(), sites)
