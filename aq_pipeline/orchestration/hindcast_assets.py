"""Monthly hindcasts, for backfills."""

import dagster as dg

from aq_pipeline.orchestration.partitions import ONE_RUN, Partitions
from aq_pipeline.orchestration.resources import LakeResource
from aq_pipeline.workflows.hindcasts import headline, refresh_hindcast
from aq_pipeline.workflows.snapshot import Request


class HindcastConfig(dg.Config):
    models: list[str] = []  # noqa: RUF012
    pollutants: list[str] = []  # noqa: RUF012


def hindcast_asset(partitions: Partitions) -> dg.AssetsDefinition:
    @dg.asset(
        deps=["features"],
        partitions_def=partitions.months,
        backfill_policy=ONE_RUN,
        group_name="forecasts",
    )
    def hindcasts(
        context: dg.AssetExecutionContext, config: HindcastConfig, lake: LakeResource
    ) -> None:
        """What the models would have issued each day, fitted as of the month's start."""
        with lake.opened() as opened:
            request = Request(None, tuple(config.models), tuple(config.pollutants))
            for month in context.partition_keys:
                if reason := refresh_hindcast(opened, month, request, lake.workers):
                    context.add_asset_metadata({"not_made": reason}, partition_key=month)
                    continue
                scores = {
                    f"{p}/{model}/mae": mae
                    for model, p, mae in headline(opened, month).to_numpy().tolist()
                }
                context.add_asset_metadata(
                    {**scores, "simulated": opened.simulated}, partition_key=month
                )

    return hindcasts
