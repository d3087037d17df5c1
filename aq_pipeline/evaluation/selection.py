"""Chooses a family, or an equal blend of two, for each city and band of leads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from aq_pipeline.domain.forecaster import LEADS, VALUE
from aq_pipeline.domain.history import History, Target
from aq_pipeline.domain.series import mean_of_present
from aq_pipeline.domain.time import LEAD_BANDS
from aq_pipeline.domain.variables import Array
from aq_pipeline.models.catalogue import PERSISTENCE
from aq_pipeline.models.champion import Choice
from aq_pipeline.models.trained import Trained

MIN_ISSUES = 10
# Eight weeks of one city are a dozen episodes, so the region's evidence counts for the rest.
OWN_SHARE = 0.25
MIN_GAIN = 0.01
# High, because the best of many challengers is tested, in every band, every day.
MIN_T_STATISTIC = 3.0
# Errors are correlated for days; blocks of this many issues count as independent.
BLOCK_ISSUES = 10

Candidate = tuple[str, ...]
FLOOR = (PERSISTENCE,)
Members = Mapping[Target, Mapping[str, Trained]]


@dataclass(frozen=True)
class Decision:
    choice: Choice
    evidence: list[dict[str, float]]


def records_of(members: Members, issue_times: pd.DatetimeIndex) -> dict[Target, dict[str, Array]]:
    """Each family's out-of-sample forecasts for each target."""
    models = {id(model): model for own in members.values() for model in own.values()}
    records = {key: model.record_at(issue_times) for key, model in models.items()}
    return {
        target: {family: records[id(m)][:, m.targets.index(target)] for family, m in own.items()}
        for target, own in members.items()
    }


def _issue_errors(forecasts: Mapping[str, Array], observed: Array) -> dict[Candidate, Array]:
    """Each candidate's mean error per issue, on the rows that all scored families share."""
    rows = np.isfinite(observed)
    scored = {}
    for family in sorted(
        forecasts, key=lambda name: (name != PERSISTENCE, -np.isfinite(forecasts[name]).sum())
    ):
        shared = rows & np.isfinite(forecasts[family])
        if shared.any(axis=1).sum() >= max(
            MIN_ISSUES, rows.any(axis=1).sum() * (family != PERSISTENCE) / 2
        ):
            scored[family], rows = forecasts[family], shared
    truth = np.where(rows, observed, np.nan)
    candidates = [*combinations(sorted(scored), 1), *combinations(sorted(scored), 2)]
    return {
        candidate: mean_of_present(
            np.abs(sum(scored[f] for f in candidate) / len(candidate) - truth), 1
        )
        for candidate in candidates
    }


def _clearly_better(challenger: Array, incumbent: Array) -> bool:
    gain = (incumbent - challenger)[np.isfinite(incumbent)]
    blocks = np.array(
        [block.mean() for block in np.array_split(gain, max(2, len(gain) // BLOCK_ISSUES))]
    )
    standard_error = blocks.std(ddof=1) / np.sqrt(len(blocks))
    return bool(
        gain.mean() > max(MIN_GAIN * np.nanmean(incumbent), MIN_T_STATISTIC * standard_error)
    )


@dataclass(frozen=True)
class _Contest:
    """One city's candidates in one band: their errors per issue, alone and with the region's."""

    own: dict[Candidate, Array]
    weighed: dict[Candidate, Array]

    @cached_property
    def mae(self) -> dict[Candidate, float]:
        return {candidate: float(np.nanmean(errors)) for candidate, errors in self.own.items()}

    def winner(self, incumbents: Sequence[Candidate]) -> Candidate:
        """The first of `incumbents` that beats persistence, unless another is clearly better.

        With no evidence in this band, it is simply the first.
        """
        if FLOOR not in self.own:
            return next(iter(incumbents), FLOOR)
        allowed = [candidate for candidate, mae in self.mae.items() if mae <= self.mae[FLOOR]]
        held = next((candidate for candidate in incumbents if candidate in allowed), FLOOR)
        challengers = [c for c in allowed if self.mae[c] <= self.mae[held]]
        best = min(challengers, key=lambda candidate: float(np.nanmean(self.weighed[candidate])))
        return best if _clearly_better(self.weighed[best], self.weighed[held]) else held


def _contests(errors: Mapping[Target, dict[Candidate, Array]]) -> dict[Target, _Contest]:
    """The region is the cities that have all of a city's candidates, so that rows are shared."""
    regional = {}
    for field in {frozenset(own) for own in errors.values()}:
        alike = [city for city in errors.values() if field <= city.keys()]
        regional[field] = {
            c: mean_of_present(np.stack([city[c] for city in alike]), 0) for c in field
        }
    return {
        target: _Contest(
            own,
            {
                c: OWN_SHARE * e + (1 - OWN_SHARE) * regional[frozenset(own)][c]
                for c, e in own.items()
            },
        )
        for target, own in errors.items()
    }


def _decide(
    bands: Sequence[_Contest], incumbent: Choice | None, trained: Collection[str]
) -> Decision:
    # Far leads alone hold too few episodes to rank by, so a band with no incumbent starts from
    # the family that is best over all bands.
    ratios: dict[Candidate, list[float]] = {}
    for band in bands:
        errors = {c: float(np.nanmean(e)) + 1e-9 for c, e in band.weighed.items() if len(c) == 1}
        for family, error in errors.items():
            ratios.setdefault(family, []).append(error / min(errors.values()))
    overall = sorted(ratios, key=lambda family: float(np.mean(ratios[family])))
    choice = []
    for held, band in zip(incumbent or [()] * len(bands), bands, strict=True):
        # Persistence is where a young lake starts, which must not earn it an incumbent's advantage.
        is_defended = held not in ((), FLOOR) and set(held) <= set(trained)
        choice.append(band.winner([held] * is_defended + overall))
    evidence = [
        {"+".join(c): round(mae, 4) for c, mae in band.mae.items() if len(c) == 1 or c == chosen}
        for band, chosen in zip(bands, choice, strict=True)
    ]
    return Decision(tuple(choice), evidence)


def choose_champions(
    history: History,
    issue_times: pd.DatetimeIndex,
    records: Mapping[Target, Mapping[str, Array]],
    incumbents: Mapping[Target, Choice],
) -> dict[Target, Decision]:
    """Judged on what `history` has measured. With neither evidence nor incumbent, persistence."""
    rows, decisions = history.rows(issue_times), {}
    for pollutant in {target.pollutant for target in records}:
        outcomes = {
            t: history.outcomes(t, rows, LEADS) for t in records if t.pollutant == pollutant
        }
        bands = []
        for leads in (slice(first - 1, last) for first, last in LEAD_BANDS):
            errors = {
                target: _issue_errors(
                    {family: record[:, leads, VALUE] for family, record in records[target].items()},
                    observed[:, leads],
                )
                for target, observed in outcomes.items()
            }
            bands.append(_contests(errors))
        for target in outcomes:
            decisions[target] = _decide(
                [band[target] for band in bands], incumbents.get(target), records[target]
            )
    return decisions
