"""Runs the pipeline's jobs in this process, recorded in the lake's Dagster instance."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import dagster as dg

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.variables import POLLUTANTS
from aq_pipeline.models.catalogue import CATALOGUE
from aq_pipeline.orchestration.graph import build_definitions
from aq_pipeline.settings import Settings
from aq_pipeline.storage.atomic import write_bytes
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.model_index import partition_key
from aq_pipeline.workflows.features import history_months
from aq_pipeline.workflows.hindcasts import refresh_hindcast
from aq_pipeline.workflows.observations import refresh_observations
from aq_pipeline.workflows.snapshot import Request, Snapshot, require_snapshot

_FROM_COMMAND_LINE = {"aq/launched_by": "command line"}


def dagster_home(lake: Lake) -> Path:
    config = lake.root / "dagster" / "dagster.yaml"
    if not config.exists():
        write_bytes(config, (files(__package__) / config.name).read_bytes())
    return config.parent


def _close_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """A killed `aq run` leaves its run open, and an open run holds up the UI's queue."""
    left_open = dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED], tags=_FROM_COMMAND_LINE)
    for run in instance.get_runs(left_open):
        instance.report_run_failed(run, "The command that launched this run was stopped.")


def _range(keys: Sequence[str]) -> dict[str, str]:
    return {
        "dagster/asset_partition_range_start": keys[0],
        "dagster/asset_partition_range_end": keys[-1],
    }


@dataclass(frozen=True)
class _Launcher:
    definitions: dg.Definitions
    instance: dg.DagsterInstance

    def run(self, job: str, keys: Sequence[str] = (), **configs: dict[str, Any]) -> None:
        ops = {asset: {"config": config} for asset, config in configs.items()}
        config = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}, "ops": ops}
        single = keys[0] if len(keys) == 1 else None
        tags = _FROM_COMMAND_LINE | (_range(keys) if len(keys) > 1 else {})
        try:
            self.definitions.resolve_job_def(job).execute_in_process(
                config, self.instance, single, tags=tags
            )
        except dg.Failure as failure:
            raise UserError(failure.description) from None
        except dg.DagsterExecutionInterruptedError:
            raise UserError("Interrupted; the same command carries on from here") from None


@contextmanager
def _launching(lake: Lake, settings: Settings, request: Request) -> Iterator[_Launcher]:
    """A second command on the same lake waits here for the first."""
    with lake.lock("run"), dg.DagsterInstance.from_config(str(dagster_home(lake))) as instance:
        _close_abandoned_runs(instance)
        yield _Launcher(build_definitions(settings, request), instance)


def _choices(request: Request) -> dict[str, Any]:
    return {"models": list(request.models), "pollutants": list(request.pollutants)}


def run_pipeline(settings: Settings, request: Request) -> Snapshot:
    if comparisons := [
        name for name in request.models if name in CATALOGUE and not CATALOGUE[name].asset
    ]:
        raise UserError(f"{comparisons[0]} is a comparison model, for aq backtest only")
    lake = Lake.open(settings.lake)
    refresh_observations(lake)
    as_of = request.issue_time(lake)
    with _launching(lake, settings, request) as launcher:
        launcher.run("prepare_months", history_months(lake, as_of))
        launcher.run(
            "take_snapshot", training_snapshot=_choices(request) | {"as_of": request.as_of}
        )
        launcher.run("pretrain", POLLUTANTS)
        launcher.run("train_cities", [partition_key(target) for target in request.targets(lake)])
        launcher.run("train_pooled_and_choose")
        launcher.run("publish_day", [as_of.strftime("%Y-%m-%d")])
        return require_snapshot(lake)


def run_backfill(
    settings: Settings, first: str, last: str, request: Request
) -> dict[str, str | None]:
    """For each month that has observations, the reason if it got no hindcast."""
    lake = Lake.open(settings.lake)
    refresh_observations(lake)
    if not (months := lake.table("observations").months(first, last)):
        raise UserError(f"The lake has no observations from {first} to {last}")
    with _launching(lake, settings, request) as launcher:
        launcher.run("prepare_months", months)
        launcher.run("hindcast_months", months, hindcasts=_choices(request))
        return {month: refresh_hindcast(lake, month, request, settings.workers) for month in months}
