"""What drove a tree model's forecasts, and the plain names of its inputs."""

import re
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from aq_pipeline.domain.history import History
from aq_pipeline.domain.variables import Array

_WORDS = {
    "own_lag_0h": "the latest value against its normal",
    "guidance_less_error_against_normal": "the bias-corrected forecast against the normal",
    "hpi": "high-pollution indicator",
    "lead": "hours ahead",
    "hour": "hour of the day",
    "hour_sin": "time of issue (morning or evening)",
    "hour_cos": "time of issue (night or day)",
    "first_guess": "the normal plus today's fading anomaly",
    "normal": "the normal for that hour",
    "same_hour_anomaly": "yesterday at that hour against its normal",
    "has_guidance": "whether a numerical forecast reaches that hour",
}
_PATTERNS = (
    (r"own_lag_(\d+)h", r"the value \1 h ago against its normal"),
    (r"own_mean_(\d+)h", r"the last \1 h against the normal"),
    (r"normal_change_(\d+)h", r"the usual change over the next \1 h"),
    (r"guidance_error_(\d+)h", r"the numerical model's error over the last \1 h"),
    (r"^guidance_(.*)_within_(\d+)h", r"forecast \1 averaged within \2 h"),
    (r"^guidance_", "forecast "),
    (r"^(east|north|west|south)", r"cities to the \1"),
    (r"_change_(\d+)h", r", change over \1 h"),
    (r"_mean_(\d+)h", r", mean of \1 h"),
    ("pm25", "PM2.5"),
    ("_", " "),
)


def plain_name(name: str) -> str:
    if name in _WORDS:
        return _WORDS[name]
    for pattern, words in _PATTERNS:
        name = re.sub(pattern, words, name)
    return re.sub(r"\b(pm10|so2|no2|co|o3)\b", lambda found: found[0].upper(), name)


@dataclass(frozen=True)
class Explanation:
    """For each issue, `base` plus the contributions is the forecast, on the log scale."""

    names: list[str]
    inputs: Array
    contributions: Array
    base: Array


@runtime_checkable
class Explainable(Protocol):
    def explain(self, history: History, issue_rows: Array, lead: int) -> Explanation: ...
