"""Random numbers in files of the size and rhythm that `open-meteo` and `cams` download."""

import numpy as np
import pandas as pd

from benchmarks.common import CACHE

WEATHER = {
    "temperature": 10, "humidity": 50, "pressure": 1000, "wind_speed": 3, "wind_direction": 180,
    "precipitation": 0.1, "boundary_layer_height": 500, "solar_radiation": 100,
}  # fmt: skip
AIR = {"pm25": 40, "pm10": 80, "so2": 8, "no2": 30, "co": 0.7, "o3": 60}
# Source, typical values, hours in a run, first arrival, and time between runs.
SOURCES = (
    ("ecmwf-ifs", WEATHER, 184, "2022-01-01 16:00", "24h"),
    ("cams", AIR, 125, "2022-01-01 07:00", "12h"),
)
LAST_DAY = pd.Timestamp("2024-02-24")


def made_up_runs(lake):
    """A folder of the runs before the last day, and one of that day's."""
    sites, random = np.array(lake.site_ids()), np.random.default_rng(0)
    past, last = (CACHE / f"runs-{len(sites)}" / part for part in ("past", "last"))
    if (done := past.with_name("done")).exists():
        return past, last
    for source, typical, hours, first, every in SOURCES:
        site, hour = np.indices((len(sites), hours)).reshape(2, -1)
        for issue in pd.date_range(first, LAST_DAY + pd.Timedelta("23h"), freq=every):
            keys = {"source": source, "site": sites[site], "issued_at": issue}
            values = {
                name: (value * random.uniform(0.95, 1.05, len(site))).round(2)
                for name, value in typical.items()
            }
            table = pd.DataFrame(keys | {"time": issue + hour.astype("timedelta64[h]")} | values)
            folder = past if issue < LAST_DAY else last
            folder.mkdir(parents=True, exist_ok=True)
            table.to_csv(folder / f"{source}_{issue:%Y-%m-%dT%H}.csv", index=False)
    done.touch()
    return past, last
