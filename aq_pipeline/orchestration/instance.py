"""Dagster's own instance: its settings, and the clearing of its old runs."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from sqlalchemy.exc import DBAPIError

from aq_pipeline.domain.errors import UserError
from aq_pipeline.settings import Settings
from aq_pipeline.storage.atomic import write_bytes
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.places import is_remote

# Runs that share a value of this tag take turns. The daily cycle never queues behind a backfill.
LANE = "aq/lane"
# On the runs that a command or the daily cycle launches; the value names their launcher's lock.
LAUNCHED_BY = "aq/launched_by"
_FINISHED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def _configuration(settings: Settings) -> dict[str, Any]:
    limits = [
        {"key": LANE, "value": {"applyLimitPerUniqueValue": True}, "limit": 1},
        {"key": "dagster/backfill", "limit": 1},
    ]
    postgres = {"storage": {"postgres": {"postgres_url": {"env": "AQ_DATABASE_URL"}}}}
    return {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        "concurrency": {
            "runs": {"max_concurrent_runs": -1, "tag_concurrency_limits": limits},
            # Counted by run, so that a cancelled run cannot leave a slot taken.
            "pools": {"granularity": "run", "default_limit": 1},
        },
        # Ends the runs that pass their time limit, and those that a power cut left open.
        "run_monitoring": {"enabled": True, "poll_interval_seconds": 30},
        "retention": {kind: {"purge_after_days": 14} for kind in ("schedule", "sensor")},
    } | (postgres if settings.database_url else {})


def dagster_home(lake: Lake, settings: Settings) -> Path:
    home = (Path.home() / ".aq_pipeline" if is_remote(lake.root) else lake.root) / "dagster"
    text = "# Written from the AQ_ settings at every start.\n" + yaml.dump(_configuration(settings))
    path = home / "dagster.yaml"
    if not path.exists() or path.read_text() != text:
        write_bytes(path, text.encode())
    return home


@contextmanager
def opened_instance(home: Path) -> Iterator[dg.DagsterInstance]:
    try:
        with dg.DagsterInstance.from_config(str(home)) as instance:
            yield instance
    except (DBAPIError, sqlite3.Error) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        raise UserError(f"Dagster's storage ({home}) cannot be used: {cause}") from error


def delete_old_runs(
    instance: dg.DagsterInstance, job: str, tags: dict[str, str], kept: int
) -> None:
    runs = instance.get_runs(dg.RunsFilter(job_name=job, statuses=_FINISHED, tags=tags))
    for run in runs[kept:]:
        instance.compute_log_manager.delete_logs(prefix=[run.run_id])
        instance.delete_run(run.run_id)


def close_daemons_runs(home: Path) -> None:
    """Before a daemon starts, its open runs are dead, and would hold their lanes and pools."""
    under_way = [dg.DagsterRunStatus[name] for name in ("STARTING", "STARTED", "CANCELING")]
    with opened_instance(home) as instance:
        for run in instance.get_runs(dg.RunsFilter(statuses=under_way)):
            if LAUNCHED_BY not in run.tags:
                instance.report_run_failed(run, "Dagster was stopped during this run.")
