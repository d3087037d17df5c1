"""Scores every family, and the champion, on the recent out-of-sample forecasts."""

import numpy as np
import pandas as pd

from aq_pipeline.domain.forecaster import LEADS
from aq_pipeline.domain.schemas import SCHEMAS
from aq_pipeline.evaluation.selection import choose_champions, records_of
from aq_pipeline.evaluation.tables import score_table
from aq_pipeline.models.catalogue import CHAMPION, PERSISTENCE
from aq_pipeline.models.champion import blend
from aq_pipeline.models.record import record_rows
from aq_pipeline.storage.lake import Lake
from aq_pipeline.workflows.champions import current_members
from aq_pipeline.workflows.forecasting import issue_partition
from aq_pipeline.workflows.output import save_table
from aq_pipeline.workflows.snapshot import Snapshot, history_at


def _recent_scores(lake: Lake, snapshot: Snapshot) -> pd.DataFrame:
    """A champion or an interval scored on the rows that shaped it would be flattered.

    So both are made again on the first half of the record, and all are scored on the second.
    """
    history = history_at(lake, snapshot.as_of)
    members, _ = current_members(lake, snapshot)
    early, late = np.array_split(record_rows(history), 2)
    if not members or not len(late):
        return pd.DataFrame()
    times = history.times[late]
    known, early_times = history.until(times[0]), history.times[early]
    models = {id(model): model for own in members.values() for model in own.values()}
    models = {key: model.calibrated_by(known) for key, model in models.items()}
    members = {t: {f: models[id(model)] for f, model in own.items()} for t, own in members.items()}
    decisions = choose_champions(known, early_times, records_of(members, early_times), {})
    records = records_of(members, times)
    for target, own in records.items():
        own[CHAMPION] = blend(decisions[target].choice, own)
    observed = np.stack([history.outcomes(target, late, LEADS) for target in records], axis=1)
    # Where a family had no forecast, persistence would have been published, and stands in for it.
    floor = np.stack([own[PERSISTENCE] for own in records.values()], axis=1)
    pollutants, forecasts = np.array([target.pollutant for target in records]), {}
    for model in [*snapshot.request.families(lake), CHAMPION]:
        forecast = np.stack(
            [own.get(model, floor[:, 0] * np.nan) for own in records.values()], axis=1
        )
        made = np.asarray(np.isfinite(forecast).any(axis=(0, 2, 3)))
        if made.any():
            in_play = np.isin(pollutants, pollutants[made])[:, None, None]
            forecasts[model] = np.where(np.isnan(forecast) & in_play, floor, forecast)
    if not forecasts:
        return pd.DataFrame()
    observed[np.isnan(floor[..., 0])] = np.nan
    table = score_table(list(records), observed, forecasts, by_site=True)
    return table.assign(first_issue=times[0], last_issue=times[-1], simulated=lake.simulated)


def update_scores(lake: Lake, snapshot: Snapshot) -> pd.DataFrame:
    table, partition = _recent_scores(lake, snapshot), issue_partition(snapshot.as_of)
    if table.empty:
        table = SCHEMAS["scores"].empty()
    lake.table("scores").write(partition, table, snapshot.stamp)
    stored = lake.table("scores").read(partition)
    save_table(stored, lake.root / "reports" / partition / "scores.csv")
    return stored
