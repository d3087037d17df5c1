"""Checks on the observations. They warn, since a forecast from thin data is still wanted."""

import dagster as dg

from aq_pipeline.orchestration.resources import LakeResource
from aq_pipeline.workflows.health import FRESH_HOURS, MIN_COVERAGE, coverage, hours_since_latest


@dg.asset_check(asset="observations", name="coverage")
def coverage_check(lake: LakeResource) -> dg.AssetCheckResult:
    """Every site of the region has pollutant values for most hours of the last two months."""
    with lake.opened() as opened:
        thin = {
            site: round(share, 3)
            for site, share in coverage(opened).items()
            if share < MIN_COVERAGE
        }
    return dg.AssetCheckResult(
        passed=not thin,
        severity=dg.AssetCheckSeverity.WARN,
        metadata={"below_minimum": thin, "minimum": MIN_COVERAGE},
    )


@dg.asset_check(asset="observations", name="freshness")
def freshness_check(lake: LakeResource) -> dg.AssetCheckResult:
    """The latest observation is at most a few hours old."""
    with lake.opened() as opened:
        age = hours_since_latest(opened)
    return dg.AssetCheckResult(
        passed=age is not None and age <= FRESH_HOURS,
        severity=dg.AssetCheckSeverity.WARN,
        metadata={"age_hours": age, "limit_hours": FRESH_HOURS},
    )
