"""Plain lines and tables on the terminal. Users' text is never read as markup."""

import sys
from collections.abc import Iterable, Sequence

import pandas as pd
import typer
from rich import box
from rich.console import Console
from rich.table import Table

from aq_pipeline.domain.variables import POLLUTANTS

NAMES_SHOWN = 6
SIMULATED_WARNING = (
    "SIMULATED DATA: these results show that the pipeline runs, not how accurate it is."
)


def show_table(title: str, table: pd.DataFrame) -> None:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for position, heading in enumerate(table.columns):
        shown.add_column(str(heading), justify="right" if position else "left")
    for row in table.astype(str).fillna("").itertuples(index=False):
        shown.add_row(*row)
    print(f"\n{title}")
    Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200
    ).print(shown)


def concentration(value: float) -> str:
    return "" if pd.isna(value) else f"{value:.3f}" if abs(value) < 1 else f"{value:.2f}"


def percent(share: float) -> str:
    return "" if pd.isna(share) else f"{share:.0%}"


def some_of(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - NAMES_SHOWN
    return ", ".join(distinct[:NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def show_left_out(heading: str, left_out: Sequence[Sequence[str]]) -> None:
    """Each item is a site, a pollutant and a reason."""
    for reason in dict.fromkeys(reason for _, _, reason in left_out):
        by_site: dict[str, list[str]] = {}
        for site, pollutant, _ in (item for item in left_out if item[2] == reason):
            by_site.setdefault(site, []).append(pollutant)
        sites = (
            site if len(own) == len(POLLUTANTS) else f"{site} [{' '.join(own)}]"
            for site, own in by_site.items()
        )
        print(f"{heading} ({reason}): {some_of(sites)}")


def fail_on(problems: Sequence[str]) -> None:
    """Names what could not be read, and ends with a status that is not zero."""
    if problems:
        print("\nCould not be read:", *problems, sep="\n  ", file=sys.stderr)
        raise typer.Exit(1)
