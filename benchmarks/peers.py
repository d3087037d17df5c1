"""Forecasts of other libraries on the `region` protocol, cached for `benchmarks.region`.

    python benchmarks/peers.py OBSERVATIONS.parquet [--peers A,B] [--pollutants A,B]

The input is the output of `aq export observations`. This script does not import the product,
so that the peers can live in an environment of their own.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

CACHE = Path(__file__).parent / "cache"
HORIZON = 72
TRAIN_UNTIL = pd.Timestamp("2023-09-01")
ISSUES = pd.date_range("2023-09-01", "2024-02-20 23:00", freq="25h")
CONTEXT_HOURS = 504

# Hours by cities in; cities by leads by (q10, median, q90) out.
Issue = Callable[[pd.DataFrame], np.ndarray]


def long_table(wide: pd.DataFrame) -> pd.DataFrame:
    """Nixtla's layout. Gaps take the last value, and `available_mask` marks them."""
    table = wide.ffill().bfill().melt(ignore_index=False, var_name="unique_id", value_name="y")
    table["available_mask"] = wide.notna().melt()["value"].to_numpy(dtype=float)
    return table.rename_axis("ds").reset_index()


def fit_chronos(_: pd.DataFrame) -> Issue:
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")

    def issue(past: pd.DataFrame) -> np.ndarray:
        quantiles, _ = pipeline.predict_quantiles(
            [past.to_numpy(dtype="float32").T.copy()],
            prediction_length=HORIZON,
            quantile_levels=[0.1, 0.5, 0.9],
        )
        return quantiles[0].numpy()

    return issue


def without_interval(forecast: pd.DataFrame, column: str) -> np.ndarray:
    median = forecast.pivot(index="unique_id", columns="ds", values=column).to_numpy()
    return np.stack([median * np.nan, median, median * np.nan], axis=-1)


def fit_lightgbm(training: pd.DataFrame) -> Issue:
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean

    model = MLForecast(
        models={"lgbm": LGBMRegressor(objective="l1", n_estimators=100, n_jobs=1, verbose=-1)},
        freq="h",
        lags=[*range(1, 25), 48],
        lag_transforms={1: [RollingMean(hours) for hours in (6, 24, 72, 168, 336)]},
    )
    columns = ["unique_id", "ds", "y"]
    model.fit(long_table(training)[columns], max_horizon=HORIZON)
    return lambda past: without_interval(
        model.predict(HORIZON, new_df=long_table(past)[columns]), "lgbm"
    )


def fit_nhits(training: pd.DataFrame) -> Issue:
    from neuralforecast import NeuralForecast
    from neuralforecast.models import NHITS

    network = NHITS(
        h=HORIZON,
        input_size=168,
        scaler_type="robust",
        max_steps=1000,
        windows_batch_size=256,
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
    )
    model = NeuralForecast(models=[network], freq="h")
    model.fit(long_table(training))
    return lambda past: without_interval(model.predict(long_table(past)), "NHITS")


PEERS = {"chronos-2": fit_chronos, "lightgbm": fit_lightgbm, "nhits": fit_nhits}


def run(peer: str, pollutant: str, observations: pd.DataFrame) -> None:
    wide = observations.pivot(index="time", columns="site", values=pollutant)
    wide = wide.tz_localize(None).asfreq("h").sort_index(axis="columns")
    started = time.process_time()
    issue = PEERS[peer](wide[wide.index < TRAIN_UNTIL])
    fitted = time.process_time()
    quantiles = np.stack([issue(wide.loc[:stamp].tail(CONTEXT_HOURS)) for stamp in ISSUES])
    seconds = {"fit": fitted - started, "issue": (time.process_time() - fitted) / len(ISSUES)}
    sites = np.array(list(wide.columns))
    np.savez_compressed(CACHE / f"{peer}_{pollutant}.npz", quantiles=quantiles, sites=sites)
    (CACHE / f"{peer}_{pollutant}.json").write_text(json.dumps(seconds))
    print(peer, pollutant, seconds, flush=True)


def main() -> None:
    import torch

    torch.set_num_threads(1)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("observations", type=Path)
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--pollutants", default="pm25,o3,pm10,no2,so2,co")
    arguments = parser.parse_args()
    observations = pd.read_parquet(arguments.observations).astype({"site": str})
    CACHE.mkdir(exist_ok=True)
    for pollutant in arguments.pollutants.split(","):
        for peer in arguments.peers.split(","):
            if not (CACHE / f"{peer}_{pollutant}.json").exists():
                run(peer, pollutant, observations)


if __name__ == "__main__":
    main()
