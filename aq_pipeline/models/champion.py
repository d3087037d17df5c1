"""What is published for one city and pollutant: a family, or a blend, for each band of leads."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from aq_pipeline.domain.errors import FutureDataError
from aq_pipeline.domain.forecaster import LEADS, Predictor
from aq_pipeline.domain.history import History, Target
from aq_pipeline.domain.time import LEAD_BANDS
from aq_pipeline.domain.variables import Array

# For each band of leads, the families that are averaged.
Choice = tuple[tuple[str, ...], ...]

CHAMPION_FILE = "champion.json"


def blend(choice: Choice, forecasts: Mapping[str, Array]) -> Array:
    """`forecasts` holds each family's issues by leads by quantiles."""
    bands = [
        np.mean([forecasts[family][:, first - 1 : last] for family in families], axis=0)
        for families, (first, last) in zip(choice, LEAD_BANDS, strict=True)
    ]
    return np.concatenate(bands, axis=1)


def families_in(choice: Choice) -> list[str]:
    return sorted({family for families in choice for family in families})


@dataclass(frozen=True)
class Champion:
    target: Target
    cutoff: pd.Timestamp
    choice: Choice
    members: Mapping[str, Predictor]
    # Where each member is registered. The champion refers to them, and holds no copy.
    member_uris: Mapping[str, str]
    # For each band, every candidate's MAE on the rows that decided the choice.
    evidence: list[dict[str, float]]

    @property
    def targets(self) -> tuple[Target, ...]:
        return (self.target,)

    def predict(self, history: History, issue_times: pd.DatetimeIndex) -> Array:
        return predict_champions([self], history, issue_times)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        described = {
            "target": [self.target.site, self.target.pollutant],
            "cutoff": self.cutoff.isoformat(),
            "lead_bands": LEAD_BANDS,
            "choice": self.choice,
            "members": dict(self.member_uris),
            "evidence": self.evidence,
        }
        (folder / CHAMPION_FILE).write_text(json.dumps(described, indent=1))

    @classmethod
    def load(cls, folder: Path, load_member: Callable[[str], Predictor]) -> "Champion":
        described = json.loads((folder / CHAMPION_FILE).read_text())
        return cls(
            Target(*described["target"]),
            pd.Timestamp(described["cutoff"]),
            tuple(map(tuple, described["choice"])),
            {family: load_member(uri) for family, uri in described["members"].items()},
            described["members"],
            described["evidence"],
        )


def predict_champions(
    champions: list[Champion], history: History, issue_times: pd.DatetimeIndex
) -> Array:
    """Runs each member once, however many champions share it."""
    forecast = np.empty((len(issue_times), len(champions), len(LEADS), 3), np.float32)
    predicted: dict[int, Array] = {}
    for index, champion in enumerate(champions):
        if issue_times.min() < champion.cutoff:
            raise FutureDataError(f"A champion chosen at {champion.cutoff} cannot be used earlier")
        own = {}
        for family, member in champion.members.items():
            if id(member) not in predicted:
                predicted[id(member)] = member.predict(history, issue_times)
            own[family] = predicted[id(member)][:, member.targets.index(champion.target)]
        forecast[:, index] = blend(champion.choice, own)
    return forecast


def read_choice(folder: Path) -> Choice | None:
    """A saved champion's choice, without loading its members; None if it cannot be read."""
    try:
        return tuple(map(tuple, json.loads((folder / CHAMPION_FILE).read_text())["choice"]))
    except (OSError, ValueError):
        return None
