"""What is published: hourly forecasts, the bulletin, and the scores."""

import dagster as dg

from aq_pipeline.evaluation.tables import ALL_SITES
from aq_pipeline.models.catalogue import CHAMPION
from aq_pipeline.orchestration.partitions import Partitions
from aq_pipeline.orchestration.resources import LakeResource
from aq_pipeline.workflows.forecasting import (
    issue_bulletin,
    issue_forecast,
    issue_partition,
    issue_time_on,
)
from aq_pipeline.workflows.scoring import update_scores
from aq_pipeline.workflows.snapshot import require_snapshot


@dg.asset(deps=["champions"], group_name="forecasts")
def scores(lake: LakeResource) -> dg.MaterializeResult[None]:
    """Recent out-of-sample scores of every family and the champion, beside persistence."""
    with lake.opened() as opened:
        table = update_scores(opened, require_snapshot(opened))
    headline = table[
        (table["model"] == CHAMPION) & (table["site"] == ALL_SITES) & (table["leads"] == "1-72 h")
    ]
    errors = {
        f"{row['pollutant']}/{name}": float(row[name])
        for row in headline.to_dict("records")
        for name in ("mae", "persistence_mae")
    }
    return dg.MaterializeResult(metadata={**errors, "simulated": opened.simulated})


def forecast_assets(partitions: Partitions) -> list[dg.AssetsDefinition]:
    @dg.asset(deps=["champions"], partitions_def=partitions.days, group_name="forecasts")
    def forecasts(context: dg.AssetExecutionContext, lake: LakeResource) -> None:
        """The champions' hourly forecast, with its 10-90% interval."""
        with lake.opened() as opened:
            snapshot = require_snapshot(opened)
            issued_at = issue_time_on(opened, snapshot, context.partition_key)
            if issued_at == snapshot.as_of:
                issue_forecast(opened, snapshot)
        path = dg.MetadataValue.path(opened.table("forecasts").path(issue_partition(issued_at)))
        context.add_asset_metadata(
            {"issued_at": issued_at.isoformat(), "path": path, "simulated": opened.simulated}
        )

    @dg.asset(deps=[forecasts], partitions_def=partitions.days, group_name="forecasts")
    def bulletin(context: dg.AssetExecutionContext, lake: LakeResource) -> None:
        """Each city's AQI, level and chief pollutant for the next three days."""
        with lake.opened() as opened:
            rows = issue_bulletin(
                opened, issue_time_on(opened, require_snapshot(opened), context.partition_key)
            )
        context.add_asset_metadata(
            {
                "cities": rows["site"].nunique(),
                "highest_p_heavy": float(rows["p_heavy"].max()),
                "simulated": opened.simulated,
            }
        )

    return [forecasts, bulletin, scores]
