"""MLflow's tracking store and model registry, inside the lake."""

import logging
import math
import sqlite3
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import mlflow.artifacts
import mlflow.pyfunc
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.model_index import PAYLOAD, Version, artifact_root, model_folder

EXPERIMENT = "aq_pipeline"
ALIAS = "champion"
REGION_FILE = "region.json"
LOADER_MODULE = "aq_pipeline.workflows.serving"

logging.getLogger("mlflow").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Fit:
    """One fitted model and what is recorded of it."""

    name: str
    save: Callable[[Path], None]
    cutoff: pd.Timestamp
    stamp: str
    parameters: Mapping[str, Any]
    scores: Mapping[str, float]
    tags: Mapping[str, str]
    curves: Mapping[str, list[float]] = field(default_factory=dict)


def database(lake: Lake) -> Path:
    return lake.root / "mlflow" / "mlflow.db"


def tracking_uri(lake: Lake) -> str:
    return f"sqlite:///{database(lake)}"


def download_payload(uri: str) -> Path:
    """A registered version's own files, from whichever registry MLflow is set to."""
    return Path(mlflow.artifacts.download_artifacts(uri)) / PAYLOAD


def _relocate(lake: Lake, old: str, new: str) -> None:
    """Lakes get moved and copied, but MLflow stores absolute paths and cannot change them."""
    columns = (
        ("experiments", "artifact_location"),
        ("runs", "artifact_uri"),
        ("model_versions", "source"),
        ("model_versions", "storage_location"),
    )
    with closing(sqlite3.connect(database(lake))) as connection, connection:
        for table, column in columns:
            connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


class Registry:
    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        location = artifact_root(lake).as_uri()
        # Processes that create the database at the same moment crash.
        with lake.lock("mlflow"):
            artifact_root(lake).mkdir(parents=True, exist_ok=True)
            self.client = MlflowClient(tracking_uri(lake), tracking_uri(lake))
            experiment = self.client.get_experiment_by_name(EXPERIMENT)
            if experiment and experiment.artifact_location != location:
                _relocate(lake, experiment.artifact_location, location)
            self.experiment_id: str = (
                experiment.experiment_id
                if experiment
                else self.client.create_experiment(EXPERIMENT, location)
            )
        self.requirements = [f"aq_pipeline=={installed_version('aq_pipeline')}"]

    def _save(self, fit: Fit, run_id: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            payload = Path(scratch) / Path(PAYLOAD).name
            fit.save(payload)
            (payload / REGION_FILE).write_bytes(
                self.lake.region.model_dump_json(exclude_defaults=True).encode()
            )
            mlflow.pyfunc.save_model(
                str(model_folder(self.lake, run_id).parents[1]),
                loader_module=LOADER_MODULE,
                data_path=str(payload),
                pip_requirements=self.requirements,
            )

    def register(self, fit: Fit) -> Version:
        """A run with the fit's record and files, and a new version of its registered model."""
        cutoff, now = fit.cutoff.isoformat(), int(time.time() * 1000)
        tags = {**fit.tags, "simulated": str(self.lake.simulated).lower()}
        run = self.client.create_run(self.experiment_id, tags=tags, run_name=fit.name).info
        scores = {name: value for name, value in fit.scores.items() if math.isfinite(value)}
        metrics = [Metric(name, value, now, 0) for name, value in scores.items()]
        metrics += [
            Metric(name, y, now, x)
            for name, curve in fit.curves.items()
            for x, y in enumerate(curve)
        ]
        parameters = {**fit.parameters, "cutoff": cutoff}
        self.client.log_batch(
            run.run_id, metrics, [Param(k, str(v)[:6000]) for k, v in parameters.items()]
        )
        self._save(fit, run.run_id)
        try:
            self.client.create_registered_model(fit.name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        registered = self.client.create_model_version(
            fit.name,
            f"{run.artifact_uri}/model",
            run.run_id,
            {"cutoff": cutoff, "simulated": tags["simulated"]},
        )
        self.client.set_terminated(run.run_id)
        return Version(
            fit.name,
            int(registered.version),
            self.experiment_id,
            run.run_id,
            cutoff,
            fit.stamp,
            scores,
        )

    def attach(self, version: Version, files: list[Path], folder: str) -> None:
        for file in files:
            self.client.log_artifact(version.run_id, str(file), folder)

    def promote(self, version: Version) -> None:
        self.client.set_registered_model_alias(version.name, ALIAS, str(version.version))

    def promoted_folder(self, name: str) -> Path | None:
        """The files of the version that carries the alias, which a user may have moved."""
        try:
            return model_folder(
                self.lake, str(self.client.get_model_version_by_alias(name, ALIAS).run_id)
            )
        except MlflowException as error:
            if error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                return None
            raise

    def folder_of(self, uri: str) -> Path:
        _, name, number = uri.split("/")
        return model_folder(self.lake, str(self.client.get_model_version(name, number).run_id))
