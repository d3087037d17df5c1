"""Puts the assets, checks and jobs of one lake together."""

import dagster as dg

from aq_pipeline.orchestration.checks import coverage_check, freshness_check
from aq_pipeline.orchestration.data_assets import MONTHLY_ASSETS, data_assets
from aq_pipeline.orchestration.forecast_assets import forecast_assets
from aq_pipeline.orchestration.hindcast_assets import hindcast_asset
from aq_pipeline.orchestration.model_assets import CITY_ASSETS, POOLED_ASSETS, model_assets
from aq_pipeline.orchestration.partitions import Partitions
from aq_pipeline.orchestration.resources import LakeResource
from aq_pipeline.settings import Settings
from aq_pipeline.storage.lake import Lake
from aq_pipeline.workflows.snapshot import Request

# A job holds assets of one kind of partition.
JOBS = {
    "prepare_months": MONTHLY_ASSETS,
    "take_snapshot": ("training_snapshot",),
    "pretrain": ("shared_weights",),
    "train_cities": CITY_ASSETS,
    "train_pooled_and_choose": (*POOLED_ASSETS, "champions", "scores"),
    "publish_day": ("forecasts", "bulletin"),
    "hindcast_months": ("hindcasts",),
}


def build_definitions(settings: Settings, request: Request | None = None) -> dg.Definitions:
    lake = Lake.open(settings.lake)
    partitions = Partitions.of(lake, (request or Request()).targets(lake))
    return dg.Definitions(
        assets=[
            *data_assets(partitions),
            *model_assets(partitions),
            *forecast_assets(partitions),
            hindcast_asset(partitions),
        ],
        asset_checks=[coverage_check, freshness_check],
        jobs=[dg.define_asset_job(name, list(assets)) for name, assets in JOBS.items()],
        resources={
            "lake": LakeResource(
                root=str(lake.root), workers=settings.workers, mlflow_port=settings.mlflow_port
            )
        },
        # Steps spread their own work over the cores, and share the history that they load.
        executor=dg.in_process_executor,
    )
