"""Chooses a family, or an equal blend of two, for each city and band of leads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
MIN_T_STATISTIC = 2.0
# Errors are correlated for days; blocks of this many issues count as independent.
BLOCK_ISSUES = 10

Candidate = tuple[str, ...]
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


def _choose(
    own: dict[Candidate, Array], regional: dict[Candidate, Array], incumbent: Candidate | None
) -> Candidate:
    floor = (PERSISTENCE,)
    if floor not in own:
        return floor
    weighed = {c: OWN_SHARE * errors + (1 - OWN_SHARE) * regional[c] for c, errors in own.items()}
    mae = {candidate: np.nanmean(errors) for candidate, errors in own.items()}
    ranked = sorted((c for c in own if mae[c] <= mae[floor]), key=lambda c: np.nanmean(weighed[c]))
    if incumbent is None or incumbent not in ranked:
        incumbent = next(candidate for candidate in ranked if len(candidate) == 1)
    best = next(candidate for candidate in ranked if mae[candidate] <= mae[incumbent])
    return best if _clearly_better(weighed[best], weighed[incumbent]) else incumbent


def _regional_errors(
    cities: Sequence[dict[Candidate, Array]], candidates: frozenset[Candidate]
) -> dict[Candidate, Array]:
    """Over the cities that have all these candidates, so that each is judged on the same rows."""
    alike = [city for city in cities if candidates <= city.keys()]
    return {c: mean_of_present(np.stack([city[c] for city in alike]), 0) for c in candidates}


def choose_champions(
    history: History,
    issue_times: pd.DatetimeIndex,
    records: Mapping[Target, Mapping[str, Array]],
    incumbents: Mapping[Target, Choice],
) -> dict[Target, Decision]:
    """Judged on what `history` has measured. Without evidence, the choice is persistence."""
    rows = history.rows(issue_times)
    outcomes = {target: history.outcomes(target, rows, LEADS) for target in records}
    choices: dict[Target, list[Candidate]] = {target: [] for target in records}
    evidence: dict[Target, list[dict[str, float]]] = {target: [] for target in records}
    for band, (first, last) in enumerate(LEAD_BANDS):
        leads = slice(first - 1, last)
        for pollutant in {target.pollutant for target in records}:
            errors = {
                target: _issue_errors(
                    {f: record[:, leads, VALUE] for f, record in own.items()},
                    outcomes[target][:, leads],
                )
                for target, own in records.items()
                if target.pollutant == pollutant
            }
            fields = {frozenset(own) for own in errors.values()}
            regional = {field: _regional_errors(list(errors.values()), field) for field in fields}
            for target, own in errors.items():
                incumbent = incumbents[target][band] if target in incumbents else None
                chosen = _choose(own, regional[frozenset(own)], incumbent)
                choices[target].append(chosen)
                evidence[target].append(
                    {
                        "+".join(c): round(float(np.nanmean(e)), 4)
                        for c, e in own.items()
                        if len(c) == 1 or c == chosen
                    }
                )
    return {target: Decision(tuple(choices[target]), evidence[target]) for target in records}
