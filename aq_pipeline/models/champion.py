"""What is published for one city and pollutant: a family, or a blend, for each band of leads."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from aq_pipeline.domain.errors import FutureDataError
from aq_pipeline.domain.forecaster import Predictor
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
        if issue_times.min() < self.cutoff:
            raise FutureDataError(f"A champion chosen at {self.cutoff} cannot be used earlier")
        own = {
            family: member.predict(history, issue_times)[:, member.targets.index(self.target)]
            for family, member in self.members.items()
        }
        return blend(self.choice, own)[:, None]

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


def _described(folder: Path) -> dict[str, Any]:
    """A saved champion without its members; nothing if it cannot be read."""
    try:
        return dict(json.loads((folder / CHAMPION_FILE).read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def read_choice(folder: Path) -> Choice:
    return tuple(map(tuple, _described(folder).get("choice", ())))


def read_member_uris(folder: Path) -> list[str]:
    return list(_described(folder).get("members", {}).values())
