"""The monthly feature store, and the history that models read from it."""

from collections.abc import Iterable
from functools import partial

import pandas as pd

from aq_pipeline.domain.errors import UserError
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
    last = month_of(as_of)
    months = [m for m in feature_months(lake) if shift_month(last, -HISTORY_MONTHS) < m <= last]
    if not months:
        raise UserError(f"There are no observations in the years up to {as_of:%Y-%m-%d %H:%M}")
    return months


def load_history(lake: Lake, first_month: str, as_of: pd.Timestamp) -> History:
    last = month_of(as_of)
    features = lake.table("features").grid(first_month, last)
    runs = lake.table("guidance")
    guidance = Guidance.from_table(runs.read_all(runs.months(first_month, last)))
    return history_from_features(features, lake.region.locate, guidance).until(as_of)
