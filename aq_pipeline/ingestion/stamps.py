"""A sheet's time columns as stamps with a zone. Zones are converted here and nowhere else."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from aq_pipeline.domain.errors import UserError
from aq_pipeline.ingestion.cells import is_day_first, parse_time, plain
from aq_pipeline.ingestion.sheet import Sheet

EARLIEST_YEAR = 1992
_PARTS = ("year", "month", "day", "hour")


def time_columns(sheet: Sheet) -> tuple[str, ...]:
    """The columns that together give each row's hour; none if the sheet has no hours."""
    if sheet.has("date", "time"):
        clocks_only = all(len(plain(text)) <= 11 for text in sheet.distinct("time")[0][:20])
        return ("date", "time") if clocks_only else ("time",)
    return next((each for each in (("time",), ("date", "hour"), _PARTS) if sheet.has(*each)), ())


def _joined(text: str) -> str:
    """One text from a date and an hour, or from the four parts."""
    *date, hour = (plain(part).removesuffix(".0") for part in text.split("\t"))
    if not date:
        return hour
    if not hour:
        raise ValueError("has no hour")
    day = re.sub(r"[ T]0?0:00(:00)?$", "", "-".join(date))
    if re.fullmatch(r"\d{5}", day):
        day = parse_time(day, None).date().isoformat()
    return f"{day} {hour:0>2}:00" if hour.isdigit() and len(hour) <= 2 else f"{day} {hour}"


def _stated_zone(sheet: Sheet, column: str) -> tzinfo | None:
    """The zone in a heading such as `time (UTC)`."""
    stated = re.fullmatch(r"(?:utc|gmt|世界时)\s*(?:([+-]\d+)(?::00)?)?", sheet.unit(column))
    return timezone(timedelta(hours=int(stated[1] or 0))) if stated else None


def read_stamps(
    sheet: Sheet, columns: tuple[str, ...], file_zone: str, zone: str
) -> pd.DatetimeIndex:
    """Times without an offset are in `file_zone`; the result is in `zone`."""
    texts, codes = sheet.distinct(*columns)
    day_first = is_day_first(texts)
    assumed, local = _stated_zone(sheet, columns[-1]) or ZoneInfo(file_zone), ZoneInfo(zone)

    def parse(text: str) -> datetime | None:
        try:
            time = parse_time(_joined(text), day_first)
        except OverflowError:
            time = datetime.max
        if not EARLIEST_YEAR <= time.year < 2200:
            raise ValueError(f"is outside the years {EARLIEST_YEAR} to 2199")
        if time.tzinfo is None:
            time = time.replace(tzinfo=assumed)
            if time.utcoffset() != time.replace(fold=1).utcoffset():
                raise ValueError("falls in a change of the clocks; give its offset")
        time = time.astimezone(local)
        if time.minute or time.second:
            raise ValueError("is not on the hour; only hourly values are read")
        return time.astimezone(UTC).replace(tzinfo=None)

    stamps = np.array(sheet.parse(texts, codes, parse, None), dtype="datetime64[us]")
    return pd.DatetimeIndex(stamps[codes]).tz_localize("UTC").tz_convert(zone)


def read_period(sheet: Sheet, zone: str) -> tuple[str, pd.DatetimeIndex]:
    """A tidy table's `time` with its zone, or else its `date`."""
    if columns := time_columns(sheet):
        return "time", read_stamps(sheet, columns, zone, zone)
    if not sheet.has("date"):
        raise UserError("there is no time or date column")
    stamps = read_stamps(sheet, ("date",), zone, zone)
    # Some programs call their hourly column `date`.
    return (
        ("time", stamps)
        if stamps.dropna().hour.to_numpy().any()
        else ("date", stamps.tz_localize(None))
    )
