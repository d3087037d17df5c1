"""Runs the pipeline's jobs in this process, recorded in the lake's Dagster instance."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import dagster as dg

from aq_pipeline.domain.errors import UserError
from aq_pipeline.orchestration.graph import build_definitions
from aq_pipeline.settings import Settings
from aq_pipeline.storage.atomic import write_bytes
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.model_index import partition_key
from aq_pipeline.workflows.features import history_months
from aq_pipeline.workflows.observations import refresh_observations
from aq_pipeline.workflows.snapshot import Request, Snapshot, require_snapshot


def dagster_home(lake: Lake) -> Path:
    config = lake.root / "dagster" / "dagster.yaml"
    if not config.exists():
        write_bytes(config, (files(__package__) / config.name).read_bytes())
    return config.parent


def _range(keys: Sequence[str]) -> dict[str, str]:
    return {
        "dagster/asset_partition_range_start": keys[0],
        "dagster/asset_partition_range_end": keys[-1],
    }


def run_pipeline(settings: Settings, request: Request) -> Snapshot:
    lake = Lake.open(settings.lake)
    refresh_observations(lake)
    as_of = request.issue_time(lake)
    definitions = build_definitions(settings, request)
    asked = {
        "as_of": request.as_of,
        "models": list(request.models),
        "pollutants": list(request.pollutants),
    }

    with lake.lock("run"), dg.DagsterInstance.from_config(str(dagster_home(lake))) as instance:

        def run(job: str, ops: dict[str, Any] | None = None, **options: Any) -> None:
            config = {
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                "ops": ops or {},
            }
            try:
                definitions.resolve_job_def(job).execute_in_process(
                    config, instance=instance, **options
                )
            except dg.Failure as failure:
                raise UserError(failure.description) from None

        run("prepare_months", tags=_range(history_months(lake, as_of)))
        run("take_snapshot", {"training_snapshot": {"config": asked}})
        run(
            "train_cities", tags=_range([partition_key(target) for target in request.targets(lake)])
        )
        run("train_pooled_and_choose")
        run("publish_day", partition_key=as_of.strftime("%Y-%m-%d"))
        return require_snapshot(lake)
