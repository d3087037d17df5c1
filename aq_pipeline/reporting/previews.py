"""Small pictures of the pages, for Dagster. They hold no names, so they need no Chinese font."""

import io

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from aq_pipeline.domain.explanation import plain_name
from aq_pipeline.evaluation.tables import headline


def _png(figure: Figure, title: str, simulated: bool) -> bytes:
    figure.suptitle("SIMULATED: " * simulated + title, size="medium")
    figure.savefig(picture := io.BytesIO(), format="png", dpi=80)
    return picture.getvalue()


def bulletin_preview(bulletin: pd.DataFrame, simulated: bool) -> bytes:
    figure = Figure((7, 2.2), layout="constrained")
    days = bulletin.dropna(subset="aqi").sort_values("aqi", ascending=False).groupby("date")
    axes = figure.subplots(1, max(1, len(days)), sharey=True, squeeze=False)[0]
    for axis, (date, rows) in zip(axes, days, strict=False):
        axis.bar(np.arange(len(rows)), rows["aqi"], width=1, color=rows["colour"])
        axis.set(xlabel=str(date)[:10], xticks=[])
    return _png(figure, "AQI of each city, highest first", simulated)


def report_preview(scores: pd.DataFrame, model: str, simulated: bool) -> bytes:
    figure, rows = Figure((7, 2.2), layout="constrained"), headline(scores)
    rows, axis = rows[rows["model"] == model], figure.subplots()
    bars = axis.bar([plain_name(name) for name in rows["pollutant"]], 100 * rows["skill"])
    axis.bar_label(bars, fmt="%.0f%%", label_type="center", color="white")
    axis.axhline(0, color="black", linewidth=0.5)
    return _png(figure, "How much smaller the error is than persistence's, 1-72 h", simulated)
