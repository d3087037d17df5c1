"""A table of text cells with typed views of its columns, which collects what it cannot read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.sites import site_id
from aq_pipeline.domain.variables import Array
from aq_pipeline.ingestion.cells import decimal_mark, parse_number
from aq_pipeline.ingestion.headings import conversion, read_heading

Parsed = TypeVar("Parsed")
# Only such numbers need the rest of the sheet to be understood.
_MAY_BE_GROUPED = re.compile(r",|\.\d{3}")


@dataclass
class Sheet:
    name: str
    headings: list[str]
    # Row after row, each as wide as `headings`.
    cells: pa.Array
    line_numbers: Array
    # The first cause of rejection on each line.
    faults: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.line_numbers)

    @cached_property
    def meanings(self) -> list[str]:
        return [read_heading(heading)[0] for heading in self.headings]

    def has(self, *meanings: str) -> bool:
        return all(meaning in self.meanings for meaning in meanings)

    def position(self, meaning: str) -> int:
        if self.meanings.count(meaning) > 1:
            raise UserError(f"more than one column holds {meaning}; keep one")
        return self.meanings.index(meaning)

    def unit(self, meaning: str) -> str:
        return read_heading(self.headings[self.position(meaning)])[1]

    def column(self, position: int) -> pa.Array:
        return self.cells.take(np.arange(position, len(self.cells), len(self.headings)))

    def distinct(self, *meanings: str) -> tuple[list[str], Array]:
        """The distinct texts of a column (or of several, joined by tabs), and each row's."""
        columns = [self.column(self.position(meaning)) for meaning in meanings]
        encoded = pc.binary_join_element_wise(*columns, "\t").dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def reject(self, rows: Array, cause: str) -> None:
        for line in self.line_numbers[rows].tolist():
            self.faults.setdefault(line, cause)

    def accepted(self) -> Array:
        return ~np.isin(self.line_numbers, list(self.faults))

    def parse(
        self, texts: Sequence[str], codes: Array, parse: Callable[[str], Parsed], blank: Parsed
    ) -> list[Parsed]:
        """Parses each distinct text once, and rejects the rows that hold a bad one."""
        parsed, causes = [], {}
        for code, text in enumerate(texts):
            try:
                parsed.append(parse(text))
            except (ValueError, UserError) as error:
                parsed.append(blank)
                shown = " ".join(text.split())[:40]
                causes[code] = str(error) if isinstance(error, UserError) else f"{shown!r} {error}"
        if causes:
            for place in np.argwhere(np.isin(codes, list(causes))):
                self.reject(place[:1], causes[codes[tuple(place)]])
        return parsed

    @cached_property
    def _decimal_mark(self) -> str | None:
        return decimal_mark(self.cells.unique().to_pylist())

    def number_parser(self, texts: Sequence[str]) -> Callable[[str], float]:
        """For some of the sheet's texts, with the decimal mark that the whole sheet shows."""
        mark = self._decimal_mark if _MAY_BE_GROUPED.search(" ".join(texts)) else "."
        return lambda text: parse_number(text, mark)

    def number_block(self, rows: Array, positions: Array) -> Array:
        """The numbers in some rows and columns."""
        block = self.cells.take((rows[:, None] * len(self.headings) + positions).ravel())
        encoded = block.dictionary_encode()
        texts = encoded.dictionary.to_pylist()
        codes = encoded.indices.to_numpy().reshape(len(rows), len(positions))
        # A view of these rows alone, which shares the faults.
        part = Sheet(self.name, [], block, self.line_numbers[rows], self.faults)
        numbers = part.parse(texts, codes, self.number_parser(texts), np.nan)
        return np.asarray(np.array(numbers, dtype=float)[codes])

    def numbers(self, meaning: str) -> Array:
        return self.number_block(np.arange(len(self)), np.array([self.position(meaning)]))[:, 0]

    def variable(self, name: str, default_unit: str = "") -> Array:
        """A variable's column in its stored unit."""
        factor, shift = conversion(name, self.unit(name) or default_unit)
        return self.numbers(name) * factor + shift

    def names(self, meaning: str, as_id: Callable[[str], str] = site_id) -> "pd.Categorical[str]":
        def parse(text: str) -> str:
            if not text.strip():
                raise UserError(f"the {meaning} is blank")
            return as_id(text.strip().removeprefix("'"))

        texts, codes = self.distinct(meaning)
        return pd.Categorical(self.parse(texts, codes, parse, ""))[codes]
