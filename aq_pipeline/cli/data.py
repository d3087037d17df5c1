"""`aq ingest`, `aq export` and `aq aqi`."""

from collections.abc import Sequence
from pathlib import Path

from aq_pipeline.cli.display import fail_on, some_of
from aq_pipeline.cli.options import settings_for
from aq_pipeline.reporting.table_files import table_format
from aq_pipeline.storage.lake import Lake
from aq_pipeline.workflows.aqi_file import add_aqi
from aq_pipeline.workflows.export import DATA_TABLES, data_table, outstanding_request, result_table
from aq_pipeline.workflows.ingest import IngestSummary, ingest
from aq_pipeline.workflows.output import save_table

NOTES_SHOWN = 10
_FLAG_OUTCOMES = {
    "sentinel": "Blanked as codes for missing",
    "impossible": "Blanked as impossible",
    "stuck": "Flagged as stuck, and kept",
}


def show_ingested(lake: Lake, summary: IngestSummary) -> None:
    formats = ", ".join(f"{count:,} {name}" for name, count in summary.formats.items())
    span = f", {min(summary.months)} to {max(summary.months)}" if summary.months else ""
    print(f"Files read: {formats or 'none'}; {summary.values:,} values{span}")
    if summary.already_known:
        print(f"Files already in the lake: {summary.already_known:,}")
    for flag, counts in summary.flagged.items():
        by_variable = ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
        print(f"{_FLAG_OUTCOMES[flag]}: {counts.total():,} ({by_variable})")
    for note in summary.notes[:NOTES_SHOWN]:
        print(f"Note: {note}")
    observations = lake.table("observations")
    if outside := sorted(set(observations.sites(summary.months)) - set(lake.site_ids())):
        print(f"Stored, but outside the region {lake.region.name!r}: {some_of(outside)}")


def ingest_files(
    folder: Path | None, region: str | None, paths: Sequence[Path], mapping: Path | None
) -> None:
    lake = Lake.open(settings_for(folder).lake, region)
    summary = ingest(lake, paths, mapping)
    show_ingested(lake, summary)
    fail_on(summary.problems)


def export(folder: Path | None, name: str, out: Path) -> None:
    table_format(out)
    settings = settings_for(folder)
    lake = Lake.open(settings.lake)
    if name in DATA_TABLES:
        table = data_table(lake, name, settings.workers)
    else:
        if request := outstanding_request(lake, name, settings.workers):
            from aq_pipeline.orchestration.launch import run_pipeline

            run_pipeline(settings, request)
        table = result_table(lake, name)
    save_table(table, out)
    print(f"Wrote {len(table):,} {'SIMULATED ' * lake.simulated}rows to {out}")


def aqi(file: Path, out: Path, edition: int | None) -> None:
    table_format(out)
    table, blanked, problems = add_aqi(file, edition)
    save_table(table, out)
    print(f"Wrote {len(table):,} rows to {out}; {table['aqi'].count():,} have an AQI")
    if blanked:
        print(f"Treated as missing, being codes or impossible: {blanked:,} values")
    fail_on(problems)
