"""Recognises a file's format from its content, and reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.sites import Site
from aq_pipeline.domain.time import DAY
from aq_pipeline.ingestion import limits
from aq_pipeline.ingestion.containers import open_sheets
from aq_pipeline.ingestion.files import Member
from aq_pipeline.ingestion.readers import (
    cma,
    cnemc_daily,
    cnemc_live,
    isd_lite,
    station_list,
    tidy,
    uci,
)
from aq_pipeline.ingestion.readings import Readings, refuse_wrong_units
from aq_pipeline.ingestion.sheet import Sheet

FAULTS_NAMED_PER_FILE = 10

# The first that recognises a sheet reads it, so the most general comes last.
READERS = {
    "cnemc-daily": cnemc_daily,
    "cnemc-live": cnemc_live,
    "cma": cma,
    "uci-beijing": uci,
    "isd-lite": isd_lite,
    "station-list": station_list,
    "tidy": tidy,
}


@dataclass
class FileReport:
    name: str
    format: str | None = None
    readings: list[Readings] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def describe_faults(sheet: Sheet) -> list[str]:
    faults = sorted(sheet.faults.items())
    named = [
        f"{sheet.name}, line {line}: {cause}" for line, cause in faults[:FAULTS_NAMED_PER_FILE]
    ]
    unnamed = len(faults) - len(named)
    return named + [f"{sheet.name}: {unnamed:,} more rows were rejected"] * (unnamed > 0)


def _drop_future(readings: Readings, zone: str) -> int:
    """A mistyped year would otherwise become the latest observation, and so the issue time."""
    key = {"readings": "time", "daily_readings": "date", "guidance": "issued_at"}[readings.kind]
    limit = pd.Timestamp.now(zone) + DAY
    future = readings.table[key].array > (limit.tz_localize(None) if key == "date" else limit)
    if count := int(np.sum(future)):
        readings.table = readings.table[~future]
    return count


def _read_sheet(sheet: Sheet, zone: str, report: FileReport) -> None:
    if not len(sheet):
        raise UserError("it has no rows that can be read")
    name = next((name for name, reader in READERS.items() if reader.recognises(sheet)), None)
    if name is None:
        raise UserError("its format is not recognised: no header names a site, time or pollutant")
    readings: Readings = READERS[name].read(sheet, zone)
    if not readings.table.empty:
        limits.refuse_past(readings.table["site"].nunique(), limits.MAX_SITES, "sites")
        refuse_wrong_units(readings.table)
        if future := _drop_future(readings, zone):
            report.problems.append(f"{sheet.name}: {future:,} rows are dated in the future")
    report.format = name
    report.readings.append(readings)
    report.notes += [f"{sheet.name}: {note}" for note in sheet.notes]


def read_member(member: Member, zone: str) -> FileReport:
    """Never raises for bad content: what could not be read is in the report's problems."""
    report = FileReport(member.name)
    try:
        sheets = open_sheets(member)
    except UserError as error:
        return FileReport(member.name, problems=[f"{member.name}: {error}"])
    for sheet in sheets:
        try:
            _read_sheet(sheet, zone, report)
        except UserError as error:
            report.problems.append(f"{sheet.name}: {error}")
        if any(sheet.headings) or report.format:
            report.problems += describe_faults(sheet)
    return report


def read_grid(member: Member, zone: str, sites: Sequence[Site], mapping: Path | None) -> FileReport:
    """A NetCDF file as guidance at the sites."""
    # xarray takes a quarter of a second to import, which tables should not pay.
    from aq_pipeline.ingestion.grid_sampling import guidance_at_sites
    from aq_pipeline.ingestion.model_output import load_mapping, read_model_output

    try:
        output = read_model_output(member.content, load_mapping(mapping) if mapping else None, zone)
        readings = Readings("guidance", guidance_at_sites(output, sites))
    except UserError as error:
        return FileReport(member.name, problems=[f"{member.name}: {error}"])
    notes = (
        []
        if output.available_at
        else [f"{member.name}: it states no start, so it is not used as a forecast"]
    )
    return FileReport(member.name, "netcdf", [readings], notes=notes)
