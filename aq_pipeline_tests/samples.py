"""Small simulated inputs for the tests."""

import numpy as np
import pandas as pd

from aq_pipeline.domain.guidance import Guidance
from aq_pipeline.domain.regions import load_region
from aq_pipeline.domain.sites import cities
from aq_pipeline.domain.time import BEIJING_TIME
from aq_pipeline.domain.variables import POLLUTANTS
from aq_pipeline.features.builder import build_features, history_from_features
from aq_pipeline.imputation.imputer import Imputer
from aq_pipeline.simulation.atmosphere import biased_forecast, simulate

SITES = ("baoding", "beijing", "tianjin")


def at(text):
    return pd.Timestamp(text, tz=BEIJING_TIME)


def simulated(days=30, sites=SITES, weather=True, gaps=0.02):
    times = pd.date_range(at("2024-10-20"), periods=days * 24, freq="h", unit="us")
    grid, random = simulate([cities()[site] for site in sites], times), np.random.default_rng(2)
    return grid.with_columns(
        {
            name: np.where(random.random(grid.shape) < gaps, np.nan, values).astype(np.float32)
            for name, values in grid.columns.items()
            if weather or name in POLLUTANTS
        }
    )


def guidance_table(grid):
    random = np.random.default_rng(3)
    runs = [
        biased_forecast(grid, row, min(120, len(grid.times) - row), random)
        .to_table()
        .assign(issued_at=grid.times[row])
        for row in range(8, len(grid.times), 24)
    ]
    return pd.concat(runs, ignore_index=True)


def history_of(grid, guidance=None):
    features = build_features(grid, Imputer(), grid.times[0])
    runs = Guidance.from_tables([] if guidance is None else [guidance])
    return history_from_features(features, load_region("data").locate, runs)


def tidy(days=24, until="2024-11-12 16:00", sites=SITES[1:]):
    """Simulated hourly pollutants as a tidy table that ends at `until`."""
    table = simulated(days, sites, weather=False, gaps=0).to_table().astype({"site": str})
    end = at(until) if isinstance(until, str) else until
    return table.assign(time=table["time"] + (end - table["time"].max()))
