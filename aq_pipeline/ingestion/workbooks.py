"""An Excel workbook's sheets, as rows of text."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import cache

from python_calamine import CalamineWorkbook

from aq_pipeline.ingestion import limits
from aq_pipeline.ingestion.cells import cell_text

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^>/]*>')


def _refuse_huge_workbook(content: bytes) -> None:
    """The reader allocates the whole rectangle that a sheet's values span."""
    with zipfile.ZipFile(io.BytesIO(content)) as parts:
        unpacked = sum(part.file_size for part in parts.infolist())
        limits.refuse_past(unpacked >> 20, limits.MAX_FILE_BYTES >> 20, "MB inside a workbook")
        for name in (name for name in parts.namelist() if "sheet" in name.lower()):
            width = height = 0
            for found in _FILLED_CELL.finditer(parts.read(name)):
                width, height = max(width, _column_number(found[1])), max(height, int(found[2]))
            limits.refuse_past(width * height, limits.MAX_EXCEL_CELLS, "cells in a sheet")


@cache
def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def workbook_rows(content: bytes) -> Iterator[tuple[str, list[list[str]]]]:
    """Each sheet that holds anything, by name, without its empty columns."""
    if content.startswith(b"PK"):
        _refuse_huge_workbook(content)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        cells = sheet.to_python(skip_empty_area=False)
        # A city or a date that is merged down its rows belongs to each of them.
        for (top, left), (bottom, right) in (sheet.merged_cell_ranges or ()) if cells else ():
            for row in cells[top + 1 : bottom + 1] if left == right < len(cells[0]) else ():
                row[left] = cells[top][left]
        used = [column for column in zip(*cells, strict=True) if any(cell != "" for cell in column)]
        if used:
            yield name, [list(map(cell_text, row)) for row in zip(*used, strict=True)]
