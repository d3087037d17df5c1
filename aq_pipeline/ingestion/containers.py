"""Text, JSON, Excel and Parquet files as sheets, with the header found and blank rows dropped."""

import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.text import decode
from aq_pipeline.domain.variables import Array
from aq_pipeline.ingestion import limits
from aq_pipeline.ingestion.cells import cell_text, is_missing
from aq_pipeline.ingestion.files import Member, is_workbook
from aq_pipeline.ingestion.headings import is_known, is_unit
from aq_pipeline.ingestion.sheet import Sheet
from aq_pipeline.ingestion.workbooks import workbook_rows

HEADER_WITHIN_ROWS = 30
_SEPARATORS = (",", "\t", ";", "|", "，", " ")
_FOOTERS = ("total", "sum", "mean", "average", "合计", "总计", "平均", "平均值", "均值")
_ROWS = pa.list_(pa.string())


def _known_headings(row: Sequence[str]) -> int:
    return sum(map(is_known, row[:40]))


def _may_start_no_data(first_cells: pa.Array, headings: list[str]) -> Array:
    """Marks the rows that may be blank, or the header again."""
    short = first_cells.filter(pc.less(pc.utf8_length(first_cells), 8)).unique().to_pylist()
    starts = pa.array([*filter(is_missing, short), *headings[:1]], pa.string())
    return np.asarray(pc.is_in(first_cells, starts))


def _sheet(name: str, rows: pa.ListArray, line_numbers: Array) -> Sheet:
    """Rows above the header are titles. A sheet with no header has blank headings."""
    header = next(
        (n for n, row in enumerate(rows[:HEADER_WITHIN_ROWS]) if _known_headings(row.as_py()) >= 2),
        None,
    )
    widths = pc.list_value_length(rows).to_numpy()
    if header is None:
        headings = [""] * int(np.bincount(widths, minlength=1).argmax())
    else:
        headings = [heading.strip() for heading in rows[header].as_py()]
        while not headings[-1]:
            headings.pop()
        if header + 1 < len(rows) and (joined := _with_units(headings, rows[header + 1].as_py())):
            headings, header = joined, header + 1
        rows, widths, line_numbers = (each[header + 1 :] for each in (rows, widths, line_numbers))
    width, faults = len(headings), {}
    kept = np.ones(len(rows), bool)
    suspect = (widths != width) | _may_start_no_data(pc.list_element(rows, 0), headings)
    # A line of totals can only be among the last.
    suspect[-3:] = True
    for row in np.flatnonzero(suspect):
        cells = [cell.strip() for cell in rows[row].as_py()]
        is_footer = cells[0].lower().rstrip(":：") in _FOOTERS and row >= len(rows) - 3
        is_blank = all(map(is_missing, cells))
        if is_blank or cells[:width] == headings or cells[0].startswith("#") or is_footer:
            kept[row] = False
        elif len(cells) < width or any(cells[width:]):
            kept[row] = False
            faults[int(line_numbers[row])] = f"has {len(cells)} fields where {width} are expected"
    if not kept.all() or (widths != width).any():
        rows = pc.list_slice(rows.filter(kept), 0, width)
    return Sheet(name, headings, rows.flatten(), line_numbers[kept], faults)


def _separator(lines: Sequence[str]) -> str:
    """The first that reveals a header or, failing that, the one that splits the first line most."""
    for separator in _SEPARATORS:
        if any(_known_headings(line.split(separator, 40)) >= 2 for line in lines):
            return separator
    return max(_SEPARATORS, key=lines[0].count)


def _with_units(headings: list[str], row: list[str]) -> list[str] | None:
    """The headings joined with a row that holds nothing but their units; None for any other."""
    units = [cell.strip(" ()[]") for cell in row]
    stated = [unit for unit in units if not is_missing(unit)]
    if not any(map(is_unit, stated)) or any(re.match(r"[-+]?\d", unit) for unit in stated):
        return None
    pairs = zip_longest(headings, units[: len(headings)], fillvalue="")
    return [name if is_missing(unit) else f"{name} ({unit})" for name, unit in pairs]


def _json_sheet(name: str, text: str) -> Sheet:
    """An array of objects, as CNEMC's feed sends it."""
    try:
        records = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"it is not valid JSON: {error}") from error
    if not all(isinstance(record, dict) for record in records):
        raise UserError("its array holds something other than objects")
    headings = list(dict.fromkeys(key for record in records for key in record))
    cells = [cell_text(record.get(key)) for record in records for key in headings]
    return Sheet(name, headings, pa.array(cells, pa.string()), np.arange(len(records)) + 1)


def _text_sheet(member: Member) -> Sheet:
    text = decode(member.content).replace("\N{NO-BREAK SPACE}", " ")
    if re.match(r"\s*\[\s*\{", text):
        return _json_sheet(member.name, text)
    # Excel's note of the separator is blanked, so that line numbers hold.
    text = re.sub(r"\Asep=.(?=\r?\n)", "", text)
    lines = text.splitlines()

    numbers = np.array([n for n, line in enumerate(lines, 1) if line and not line.isspace()])
    if not len(numbers):
        raise UserError("the file is empty")
    filled = [lines[number - 1] for number in numbers]
    if re.match(r"\s*<(!doctype|html|\?xml)", filled[0], re.IGNORECASE):
        raise UserError("it is a web page, not data")
    separator = _separator([line[:600] for line in filled[:HEADER_WITHIN_ROWS]])
    if '"' in text:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        try:
            records = [(row, reader.line_num) for row in reader if row]
        except csv.Error as error:
            raise UserError(f"line {reader.line_num}: a quotation mark is never closed") from error
        rows, ends = zip(*records, strict=True)
        return _sheet(member.name, pa.array(rows, _ROWS), np.array(ends))
    if separator == " ":
        split = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pa.array(filled)))
    else:
        split = pc.split_pattern(pa.array(filled), separator)
    return _sheet(member.name, split, numbers)


def _workbook_sheets(member: Member) -> list[Sheet]:
    sheets = [
        _sheet(f"{member.name}[{name}]", pa.array(rows, _ROWS), np.arange(len(rows)) + 1)
        for name, rows in workbook_rows(member.content)
    ]
    # A sheet of notes beside the data is no fault.
    return [sheet for sheet in sheets if any(sheet.headings)] or sheets[:1]


def _parquet_sheet(member: Member) -> Sheet:
    file = pq.ParquetFile(io.BytesIO(member.content))
    stated = file.metadata
    limits.refuse_past(stated.num_rows * stated.num_columns, limits.MAX_CELLS, "cells")
    unpacked = sum(stated.row_group(n).total_byte_size for n in range(stated.num_row_groups))
    limits.refuse_past(unpacked >> 20, 2 * limits.MAX_FILE_BYTES >> 20, "MB inside a Parquet file")
    table = file.read()
    table = table.select([name for name in table.column_names if not name.startswith("__index")])
    columns = [column.cast(pa.string()).fill_null("").combine_chunks() for column in table.columns]
    row_by_row = np.arange(len(table) * len(columns)).reshape(len(columns), -1).T.ravel()
    cells = pa.concat_arrays(columns).take(row_by_row)
    return Sheet(member.name, table.column_names, cells, np.arange(len(table)) + 1)


def open_sheets(member: Member) -> list[Sheet]:
    if member.fault:
        raise UserError(member.fault)
    try:
        if member.content.startswith(b"PAR1"):
            return [_parquet_sheet(member)]
        sheets = _workbook_sheets(member) if is_workbook(member.content) else [_text_sheet(member)]
    except (CalamineError, pa.ArrowException, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"the file is damaged: {error}") from error
    if not sheets:
        raise UserError("the workbook is empty")
    return sheets
