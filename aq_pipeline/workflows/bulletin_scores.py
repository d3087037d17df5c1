"""The official scores of the bulletins that a backtest would have published."""

from functools import partial

import numpy as np
import pandas as pd

from aq_pipeline.domain.aqi import aqi_table, edition_of_days
from aq_pipeline.domain.daily import daily_table, daily_values
from aq_pipeline.domain.series import rows_at
from aq_pipeline.domain.variables import VARIABLES
from aq_pipeline.evaluation.official import official_scores
from aq_pipeline.models.catalogue import PERSISTENCE
from aq_pipeline.reporting.bulletin import bulletin_rows
from aq_pipeline.workflows.backtest import Backtest
from aq_pipeline.workflows.progress import track

# A constant passes the official mark, so it is shown beside every model.
CONSTANT_AQI = 85


def with_daily_aqi(days: pd.DataFrame, edition: int | None = None) -> pd.DataFrame:
    values = {name: days[name].to_numpy() for name in VARIABLES if name in days}
    editions = edition or edition_of_days(pd.DatetimeIndex(days["date"]))
    return days.join(
        aqi_table(values or {"pm25": np.full(len(days), np.nan)}, editions, daily=True).set_axis(
            days.index
        )
    )


def _latest_24_hours(backtest: Backtest, keys: pd.DataFrame) -> pd.DataFrame:
    grid = backtest.observations
    rows = grid.times.get_indexer(pd.Index(keys["issued_at"]))[:, None] + np.arange(-23, 1)
    sites = pd.Index(grid.sites).get_indexer(pd.Index(keys["site"]))
    hours = {
        pollutant: rows_at(grid.columns[pollutant], rows)[np.arange(len(keys)), :, sites]
        for pollutant in {target.pollutant for target in backtest.targets}
    }
    return with_daily_aqi(keys.assign(**daily_values(hours)))


def bulletins_of(backtest: Backtest, model: str) -> pd.DataFrame:
    issues = zip(backtest.issue_times, backtest.forecasts[model], strict=True)
    rows = partial(bulletin_rows, backtest.targets)
    tables = [
        rows(*issue) for issue in track(issues, f"Bulletins of {model}", len(backtest.issue_times))
    ]
    return pd.concat(tables, ignore_index=True)


def bulletin_scores(backtest: Backtest) -> pd.DataFrame:
    """By model and lead day, against the AQI of everything that was measured."""
    models = [
        model
        for model in backtest.forecasts
        if model != PERSISTENCE and np.isfinite(backtest.forecasts[model]).all()
    ] or [PERSISTENCE]
    bulletins = {model: bulletins_of(backtest, model) for model in models}
    # The published AQI is chosen to do well on these scores, so the plain median is shown too.
    bulletins |= {
        f"{name}, median": rows.assign(aqi=rows["aqi_median"]) for name, rows in bulletins.items()
    }
    keys = bulletins[models[0]][["site", "date", "issued_at", "lead_day"]]
    baselines = {
        "persistence (24 h)": _latest_24_hours(backtest, keys),
        f"always {CONSTANT_AQI}": keys.assign(aqi=CONSTANT_AQI, chief_pollutant=""),
    }
    observed = keys.merge(
        with_daily_aqi(daily_table(backtest.observations)), "left", ["site", "date"]
    )
    return pd.DataFrame(
        {"model": model, "lead_day": day, **official_scores(observed[same_day], table[same_day])}
        for model, table in (baselines | bulletins).items()
        for day, same_day in ((day, keys["lead_day"] == day) for day in keys["lead_day"].unique())
    )
