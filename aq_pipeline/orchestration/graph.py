"""Puts the assets, checks and jobs of one lake together."""

import dagster as dg

from aq_pipeline.orchestration.checks import CHECKS
from aq_pipeline.orchestration.data_assets import MONTHLY_ASSETS, data_assets
from aq_pipeline.orchestration.evaluation_assets import EVALUATION_ASSETS
from aq_pipeline.orchestration.forecast_assets import forecast_assets
from aq_pipeline.orchestration.hindcast_assets import hindcast_assets
from aq_pipeline.orchestration.model_assets import CITY_ASSETS, POOLED_ASSETS, model_assets
from aq_pipeline.orchestration.partitions import Partitions
from aq_pipeline.orchestration.resources import Installation
from aq_pipeline.settings import Settings
from aq_pipeline.storage.lake import Lake

# A job holds assets of one kind of partition.
JOBS = {
    "ingest_arrivals": ("ingested_files",),
    "prepare_months": MONTHLY_ASSETS,
    "take_snapshot": ("training_snapshot",),
    "pretrain": ("shared_weights",),
    "train_cities": CITY_ASSETS,
    "train_pooled_and_choose": (*POOLED_ASSETS, "champions", "scores"),
    "publish_day": ("forecasts", "bulletin"),
    "evaluate": ("verification", "report"),
    "hindcast_months": ("hindcasts",),
    "report_hindcasts": ("hindcast_report",),
}
# The rest never go to a worker, so that a bulletin does not depend on there being one.
HEAVY_JOBS = ("pretrain", "train_cities", "train_pooled_and_choose", "hindcast_months")


def _executor(settings: Settings) -> dg.ExecutorDefinition:
    if not settings.broker_url:
        # Steps spread their own work over the cores, and share the history that they load.
        return dg.in_process_executor
    from dagster_celery import celery_executor

    redis = {"env": "AQ_BROKER_URL"}
    executor: dg.ExecutorDefinition = celery_executor.configured(
        {"broker": redis, "backend": redis}
    )
    return executor


def build_definitions(settings: Settings) -> dg.Definitions:
    partitions = Partitions.of(Lake.of(settings))
    return dg.Definitions(
        assets=[
            *data_assets(partitions),
            *model_assets(partitions),
            *forecast_assets(partitions),
            *EVALUATION_ASSETS,
            *hindcast_assets(partitions),
        ],
        asset_checks=CHECKS,
        jobs=[
            dg.define_asset_job(
                name,
                list(assets),
                executor_def=None if name in HEAVY_JOBS else dg.in_process_executor,
            )
            for name, assets in JOBS.items()
        ],
        resources={"lake": Installation(settings)},
        executor=_executor(settings),
    )


def job_on_worker(lake: str, name: str) -> dg.JobDefinition:
    """The launcher's lake, with the worker's own settings."""
    return build_definitions(Settings(lake=lake)).resolve_job_def(name)
