"""Every model family by name. A family's module is imported only when it is used."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.forecaster import Forecaster

PERSISTENCE = "persistence"
CHAMPION = "champion"


@dataclass(frozen=True)
class Family:
    location: str
    # The Dagster asset that trains it.
    asset: str
    # One model for all cities and pollutants, in place of one for each pair.
    pooled: bool = False
    needs_guidance: bool = False

    def forecaster(self) -> type[Forecaster]:
        module, name = self.location.split(":")
        found: type[Forecaster] = getattr(import_module(f"aq_pipeline.models.{module}"), name)
        return found


CATALOGUE = {
    PERSISTENCE: Family("baselines:Persistence", "baselines"),
    "yesterday": Family("baselines:Yesterday", "baselines"),
    "guidance": Family("baselines:RawGuidance", "baselines", needs_guidance=True),
    "ridge": Family("classical:RidgeModel", "classical"),
    "linear-svr": Family("classical:LinearSvrModel", "classical"),
    "random-forest": Family("classical:RandomForestModel", "classical"),
    "extra-trees": Family("classical:ExtraTreesModel", "classical"),
    "regional": Family("regional.model:Regional", "regional", pooled=True),
}


def families_for(models: Sequence[str], has_guidance: bool) -> list[str]:
    """The families to train for the models asked for: always persistence, and by default all."""
    if unknown := [name for name in models if name not in (*CATALOGUE, CHAMPION)]:
        raise UserError(
            f"Unknown model {unknown[0]!r}: choose from {', '.join(CATALOGUE)}, {CHAMPION}"
        )
    named = set(models) - {CHAMPION}
    return [
        name
        for name, family in CATALOGUE.items()
        if name in (PERSISTENCE, *named)
        or (not named and (has_guidance or not family.needs_guidance))
    ]
