"""The partitions of a lake: they follow its region and the span of its data."""

from dataclasses import dataclass

import dagster as dg

from aq_pipeline.domain.history import Target
from aq_pipeline.domain.variables import POLLUTANTS
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.model_index import partition_key

# The first month of CNEMC's national archive, for a lake with nothing older.
DEFAULT_FIRST_MONTH = "2014-05"
# A run per partition costs seconds in start-up alone; one ranged run loops inside the step.
ONE_RUN = dg.BackfillPolicy.single_run()


def city_targets(lake: Lake) -> list[Target]:
    """By pollutant, so that each pollutant's partitions are one range."""
    sites = lake.site_ids()
    return [Target(site, pollutant) for pollutant in POLLUTANTS for site in sites]


@dataclass(frozen=True)
class Partitions:
    months: dg.MonthlyPartitionsDefinition
    days: dg.DailyPartitionsDefinition
    cities: dg.StaticPartitionsDefinition
    targets: dict[str, Target]

    @classmethod
    def of(cls, lake: Lake) -> "Partitions":
        first = min([DEFAULT_FIRST_MONTH, *lake.table("readings").partitions()])
        keyed = {partition_key(target): target for target in city_targets(lake)}
        # The offsets admit the open month and day, and the next for stamps just past midnight.
        return cls(
            dg.MonthlyPartitionsDefinition(first, fmt="%Y-%m", timezone=lake.zone, end_offset=2),
            dg.DailyPartitionsDefinition(f"{first}-01", timezone=lake.zone, end_offset=2),
            dg.StaticPartitionsDefinition(list(keyed)),
            keyed,
        )


def all_of(asset: str) -> dg.AssetDep:
    return dg.AssetDep(asset, partition_mapping=dg.AllPartitionMapping())
