"""Issues the hourly forecast and the daily bulletin from the champions."""

import numpy as np
import pandas as pd

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.forecaster import LEADS, forecast_rows
from aq_pipeline.domain.history import History, Target
from aq_pipeline.domain.series import hours_since
from aq_pipeline.domain.time import WEEK_HOURS
from aq_pipeline.models.catalogue import CHAMPION
from aq_pipeline.models.champion import predict_champions
from aq_pipeline.reporting.bulletin import bulletin_rows
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.tables import fingerprint
from aq_pipeline.workflows.champions import champions_at
from aq_pipeline.workflows.output import save_table
from aq_pipeline.workflows.snapshot import Snapshot, history_at

SILENT_AFTER_HOURS = WEEK_HOURS


def issue_partition(issued_at: pd.Timestamp) -> str:
    return issued_at.strftime("%Y-%m-%dT%H")


def issue_time_on(lake: Lake, snapshot: Snapshot, day: str) -> pd.Timestamp:
    """The snapshot's own hour on its day; on an earlier day, the hour of that day's last issue."""
    if snapshot.as_of.strftime("%Y-%m-%d") == day:
        return snapshot.as_of
    issues = [each for each in lake.table("forecasts").partitions() if each.startswith(day)]
    if not issues:
        raise UserError(f"The training snapshot is not for {day}; take one as of that day first")
    stamp: str = lake.table("forecasts").facts(issues[-1])["issued_at"]
    return pd.Timestamp(stamp).tz_convert(lake.zone)


def _data_age(history: History, target: Target) -> int | None:
    measured = np.isfinite(history.series(history.measured, target.site, target.pollutant))
    return int(hours_since(measured)[-1]) if measured.any() else None


def _publish(
    lake: Lake, name: str, issued_at: pd.Timestamp, table: pd.DataFrame, **facts: object
) -> None:
    """An issue that is replaced by a different one is set aside, never overwritten."""
    stored, partition = lake.table(name), issue_partition(issued_at)
    table = table.assign(simulated=lake.simulated)
    stamp = fingerprint(int(pd.util.hash_pandas_object(table).sum()), facts)
    if stored.stamp(partition) != stamp:
        stored.set_aside(partition)
        stored.write(partition, table, stamp, issued_at=issued_at.isoformat(), **facts)


def issue_forecast(lake: Lake, snapshot: Snapshot) -> None:
    issued_at = snapshot.as_of
    history = history_at(lake, issued_at)
    ages = {target: _data_age(history, target) for target in snapshot.request.targets(lake)}
    fresh = [t for t, age in ages.items() if age is not None and age <= SILENT_AFTER_HOURS]
    champions = champions_at(lake, fresh, issued_at)
    if not champions:
        raise UserError(
            f"No site has a model and a measurement in the week to {issued_at:%Y-%m-%d %H:%M}"
        )
    targets, times = [champion.target for champion in champions], history.times[-1:]
    rows = forecast_rows(CHAMPION, targets, times, predict_champions(champions, history, times))
    left_out = [
        [
            t.site,
            t.pollutant,
            "no measurements"
            if age is None
            else "no model"
            if t in fresh
            else "silent for over a week",
        ]
        for t, age in ages.items()
        if t not in targets
    ]
    site_ages: dict[str, int] = {}
    for target in targets:
        site_ages[target.site] = max(site_ages.get(target.site, 0), ages[target] or 0)
    choices = [
        [c.target.site, c.target.pollutant, ["+".join(band) for band in c.choice]]
        for c in champions
    ]
    _publish(
        lake, "forecasts", issued_at, rows, left_out=left_out, data_age_h=site_ages, choices=choices
    )


def issue_bulletin(lake: Lake, issued_at: pd.Timestamp) -> pd.DataFrame:
    forecasts, partition = lake.table("forecasts"), issue_partition(issued_at)
    rows = forecasts.read(partition)
    targets = [Target(*pair) for pair in rows[["site", "pollutant"]].to_numpy()[:: len(LEADS)]]
    forecast = rows[["q10", "value", "q90"]].to_numpy().reshape(len(targets), len(LEADS), 3)
    bulletin = bulletin_rows(targets, issued_at, forecast)
    bulletin["name"] = [lake.region.locate(site).name for site in bulletin["site"]]
    bulletin["data_age_h"] = bulletin["site"].map(forecasts.facts(partition)["data_age_h"])
    _publish(lake, "bulletin", issued_at, bulletin.assign(model=CHAMPION))
    published = lake.table("bulletin").read(partition)
    save_table(published, lake.root / "reports" / partition / "bulletin.csv")
    return published
