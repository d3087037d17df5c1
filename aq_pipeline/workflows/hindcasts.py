"""A month's hindcast: fitted as of its start, issued each day, and scored.

It is a backtest, so it neither reads nor changes the live models and forecasts.
"""

from typing import Any

import pandas as pd

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.schemas import SCHEMAS
from aq_pipeline.domain.time import HORIZON, hours_of_months, shift_month
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.tables import fingerprint
from aq_pipeline.workflows.backtest import run_backtest
from aq_pipeline.workflows.observations import latest_observation, refresh_observations
from aq_pipeline.workflows.snapshot import Request
from aq_pipeline.workflows.training import MODELS_VERSION

ISSUE_HOUR = 16


def _stamp(lake: Lake, month: str, request: Request) -> str:
    """The next month counts too, since it verifies this one's last issues."""
    tables = (lake.table("observations"), lake.table("guidance"))
    data = [
        table.stamp(each) for table in tables for each in table.months("", shift_month(month, 1))
    ]
    return fingerprint(MODELS_VERSION, data, request, lake.region.model_dump())


def refresh_hindcast(lake: Lake, month: str, request: Request, workers: int) -> str | None:
    """Returns why there is none, if so. A month that is up to date is not done again."""
    refresh_observations(lake)
    stamp, scores = _stamp(lake, month, request), lake.table("hindcast_scores")
    if scores.stamp(month) == lake.table("hindcasts").stamp(month) == stamp:
        return None
    hours = hours_of_months(month, month, lake.zone)
    times = hours[(hours.hour == ISSUE_HOUR) & (hours <= latest_observation(lake))]
    if month not in lake.table("observations").partitions() or not len(times):
        return "no observations"
    try:
        result = run_backtest(lake, request, hours[0], times, workers)
    except UserError as error:
        return str(error)
    labels: dict[str, Any] = {
        "first_issue": times[0],
        "last_issue": times[-1],
        "simulated": lake.simulated,
    }
    table = result.scores(HORIZON)
    rows = result.rows(list(result.forecasts), HORIZON)
    lake.table("hindcasts").write(month, rows.assign(simulated=lake.simulated), stamp)
    scores.write(month, table.assign(**labels) if len(table) else SCHEMAS["scores"].empty(), stamp)
    return None


def headline(lake: Lake, month: str) -> pd.DataFrame:
    scores = lake.table("hindcast_scores").read(month)
    return scores.loc[scores["leads"] == "1-72 h", ["model", "pollutant", "mae"]].astype(
        {"model": str, "pollutant": str}
    )
