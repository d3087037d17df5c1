"""Explains a tree model's latest forecast, and logs its SHAP plots with the model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.explanation import Explainable, plain_name
from aq_pipeline.domain.history import Target
from aq_pipeline.domain.variables import from_model_scale
from aq_pipeline.models.trained import Trained
from aq_pipeline.reporting.figures import shap_plots
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.model_index import latest_versions, model_folder, model_name
from aq_pipeline.storage.registry import Registry
from aq_pipeline.workflows.forecasting import issue_partition
from aq_pipeline.workflows.snapshot import history_at, require_snapshot

ISSUES_PLOTTED = 400


@dataclass(frozen=True)
class Explained:
    issued_at: pd.Timestamp
    # The forecast before any input has its effect, and after all have.
    start: float
    value: float
    # Each input's effect on the log of the forecast, the strongest first.
    effects: "pd.Series[float]"
    plots: list[Path]


def explain(lake: Lake, family: str, target: Target, lead: int) -> Explained:
    as_of, name = require_snapshot(lake).as_of, model_name(family, target)
    if not (version := latest_versions(lake, family, as_of).get(name)):
        raise UserError(f"{name} has not been trained; train it with aq run")
    forecaster = Trained.load(model_folder(lake, version.run_id)).forecaster
    if not isinstance(forecaster, Explainable):
        raise UserError(f"{family} is not a tree model")
    history = history_at(lake, as_of)
    rows = np.unique(np.linspace(0, len(history.times) - 1, ISSUES_PLOTTED).astype(int))
    explanation = forecaster.explain(history, rows, lead)
    title = (
        f"{'SIMULATED: ' * lake.simulated}{family}, {plain_name(target.pollutant)}, {lead} h ahead"
    )
    plots = shap_plots(
        explanation, title, lake.root / "reports" / issue_partition(as_of) / f"{name}_{lead}h"
    )
    Registry(lake).attach(version, plots, f"shap_{lead}h")
    effects = pd.Series(
        explanation.contributions[-1], [plain_name(each) for each in explanation.names]
    )
    start, value = from_model_scale(
        target.pollutant, explanation.base[-1] + np.array([0, effects.sum()])
    )
    return Explained(as_of, start, value, effects.sort_values(key=abs, ascending=False), plots)
