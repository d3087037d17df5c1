"""What `mlflow.pyfunc.load_model` returns for a registered model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from aq_pipeline.domain.forecaster import Predictor, forecast_rows
from aq_pipeline.domain.grid import Grid
from aq_pipeline.domain.guidance import Guidance
from aq_pipeline.domain.regions import Region
from aq_pipeline.domain.schemas import SCHEMAS, normal_column
from aq_pipeline.domain.sites import site_id
from aq_pipeline.domain.variables import POLLUTANTS, VARIABLES, flag_column
from aq_pipeline.features.builder import build_features, history_from_features
from aq_pipeline.imputation.imputer import Imputer
from aq_pipeline.ingestion.quality import possible
from aq_pipeline.models.catalogue import CHAMPION
from aq_pipeline.models.champion import CHAMPION_FILE, Champion
from aq_pipeline.models.trained import Trained
from aq_pipeline.storage.registry import REGION_FILE, download_payload


@dataclass(frozen=True)
class ServedModel:
    name: str
    model: Predictor
    region: Region

    def _local(self, times: "pd.Series[Any]") -> "pd.Series[pd.Timestamp]":
        stamps = pd.to_datetime(times)
        return (
            stamps.dt.tz_convert(self.region.timezone)
            if stamps.dt.tz
            else stamps.dt.tz_localize(self.region.timezone)
        )

    def _features(self, table: pd.DataFrame) -> Grid:
        variables = [name for name in VARIABLES if name in table]
        if any(normal_column(pollutant) in table for pollutant in POLLUTANTS):
            return Grid.from_table(table.filter(["site", "time", *SCHEMAS["features"].values]))
        # A value with any flag, such as an estimate in an `imputed` export, is no measurement.
        flags = table.reindex(columns=[flag_column(name) for name in variables]).to_numpy(object)
        doubted = ~pd.DataFrame(flags, dtype=object).fillna(0).isin([0, ""]).to_numpy()
        values = {
            name: possible(name, np.where(doubted[:, index], np.nan, table[name].to_numpy(float)))
            for index, name in enumerate(variables)
        }
        observations = Grid.from_table(table[["site", "time"]].assign(**values))
        return build_features(observations, Imputer(), observations.times[0])

    def predict(
        self, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        """Forecast rows issued at the last hour of a tidy table of observations, or of features.

        Rows that have an `issued_at` are guidance.
        """
        table = model_input.assign(
            site=model_input["site"].astype(str).map(site_id), time=self._local(model_input["time"])
        )
        guidance = Guidance()
        if "issued_at" in table:
            runs = table[table["issued_at"].notna()]
            guidance = Guidance.from_tables([runs.assign(issued_at=self._local(runs["issued_at"]))])
            table = table[table["issued_at"].isna()].drop(columns="issued_at")
        history = history_from_features(self._features(table), self.region.locate, guidance)
        times = history.times[-1:]
        return forecast_rows(
            self.name, self.model.targets, times, self.model.predict(history, times)
        )


def _load_pyfunc(path: str) -> ServedModel:
    folder = Path(path)
    region = Region.model_validate_json((folder / REGION_FILE).read_bytes())
    if (folder / CHAMPION_FILE).exists():
        champion = Champion.load(folder, lambda uri: Trained.load(download_payload(uri)))
        return ServedModel(CHAMPION, champion, region)
    model = Trained.load(folder)
    return ServedModel(model.family, model, region)
