"""The monthly feature store, and the history that models read from it."""

from collections.abc import Iterable
from functools import partial

import pandas as pd

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.grid import Grid
from aq_pipeline.domain.guidance import Guidance
from aq_pipeline.domain.history import History
from aq_pipeline.domain.time import hours_of_months, month_of, shift_month
from aq_pipeline.features.builder import build_features, history_from_features
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.tables import fingerprint
from aq_pipeline.workflows.imputation import imputer_stamp, imputer_through
from aq_pipeline.workflows.progress import in_parallel

FEATURES_VERSION = 1
HISTORY_MONTHS = 60
# Two years of the national network.
HISTORY_SITE_MONTHS = 9000
LEAST_HISTORY_MONTHS = 3
GAP_MONTHS_HELD = 3


def feature_months(lake: Lake) -> list[str]:
    """Months with observations, and each one's next, into which its last values reach."""
    observed = lake.table("observations").partitions()
    return sorted({*observed, *(shift_month(month, 1) for month in observed[:-1])})


def features_stamp(lake: Lake, month: str) -> str:
    before = shift_month(month, -1)
    observed = [lake.table("observations").stamp(each) for each in (before, month)]
    return fingerprint(FEATURES_VERSION, observed, imputer_stamp(lake, before))


def _build_month(lake: Lake, month: str) -> None:
    before = shift_month(month, -1)
    observations = lake.table("observations").grid(before, month)
    first = hours_of_months(month, month, lake.zone)[0]
    features = build_features(observations, imputer_through(lake, before), first)
    lake.table("features").write(month, features.to_table(), features_stamp(lake, month))


def refresh_features(lake: Lake, workers: int, months: Iterable[str] | None = None) -> None:
    wanted = set(feature_months(lake)).intersection(months or feature_months(lake))
    stale = [
        m for m in sorted(wanted) if lake.table("features").stamp(m) != features_stamp(lake, m)
    ]
    list(in_parallel(partial(_build_month, lake), stale, "Building features", workers))


def history_months(lake: Lake, as_of: pd.Timestamp) -> list[str]:
    """The newest months, up to a fixed amount of data, so that an old lake is no slower."""
    last, observations, site_months = month_of(as_of), lake.table("observations"), 0
    months: list[str] = []
    for month in reversed(feature_months(lake)):
        if shift_month(last, -HISTORY_MONTHS) < month <= last:
            site_months += len(observations.sites([month]))
            if site_months > HISTORY_SITE_MONTHS and len(months) >= LEAST_HISTORY_MONTHS:
                break
            months.append(month)
    if not months:
        raise UserError(f"There are no observations in the years up to {as_of:%Y-%m-%d %H:%M}")
    return months[::-1]


def _hours_held(stored: list[str], last: str, zone: str) -> pd.DatetimeIndex:
    """Of a long gap only the end is held, which is as far back as any input looks."""
    held = {shift_month(month, -n) for month in (*stored, last) for n in range(GAP_MONTHS_HELD + 1)}
    first, *rest = (hours_of_months(m, m, zone) for m in sorted(held) if m >= min([*stored, last]))
    return pd.DatetimeIndex(first.append(rest))


def load_history(lake: Lake, first_month: str, as_of: pd.Timestamp) -> History:
    last, table, runs = month_of(as_of), lake.table("features"), lake.table("guidance")
    months = table.months(first_month, last)
    hours = _hours_held(months, last, lake.zone)
    features = Grid.from_tables(map(table.read, months), hours, table.sites(months))
    guidance = Guidance.from_table(runs.read_all(runs.months(first_month, last)))
    return history_from_features(features, lake.region.locate, guidance).until(as_of)
