"""The commands and their options. Each imports what it needs when it runs, so help is quick."""

import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from aq_pipeline.domain.errors import UserError

app = typer.Typer(
    help="Three-day air-quality forecasts for Chinese cities.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

LakeOption = Annotated[
    str | None,
    typer.Option(
        "--lake",
        help="The lake's folder, or s3://bucket/prefix. Default: $AQ_LAKE, else ./data_lake",
    ),
]
RegionOption = Annotated[
    str | None,
    typer.Option(
        help="2+26, jjj-10, key-cities, national, data, or a TOML file. The lake remembers it"
    ),
]
ModelsOption = Annotated[
    str, typer.Option(help="Comma-separated. Default: $AQ_MODELS, else all", show_default=False)
]
PollutantsOption = Annotated[
    str,
    typer.Option(
        help="Of pm25,pm10,so2,no2,co,o3. Default: $AQ_POLLUTANTS, else all", show_default=False
    ),
]
MappingOption = Annotated[
    Path | None, typer.Option(help="A TOML file that names a NetCDF model's variables", exists=True)
]
_OUT_HELP = "A .parquet, .csv, .xlsx or .json file"
_PATH_HELP = "Files, folders, zips or gzips"


class TableName(StrEnum):
    OBSERVATIONS = "observations"
    IMPUTED = "imputed"
    DAILY = "daily"
    FORECASTS = "forecasts"
    BULLETIN = "bulletin"
    SCORES = "scores"
    VERIFICATION = "verification"


class Edition(StrEnum):
    OLD = "2012"
    NEW = "2026"


@app.command()
def demo(
    lake: Annotated[Path, typer.Option(help="The demo's own lake")] = Path("demo_lake"),
) -> None:
    """Run the whole pipeline on a small simulated region."""
    from aq_pipeline.cli import pipeline

    pipeline.demo(lake)


@app.command()
def ingest(
    paths: Annotated[list[Path], typer.Argument(help=_PATH_HELP)],
    region: RegionOption = None,
    mapping: MappingOption = None,
    lake: LakeOption = None,
) -> None:
    """Read files into the lake."""
    from aq_pipeline.cli import data

    data.ingest_files(lake, region, paths, mapping)


@app.command()
def run(
    paths: Annotated[list[Path] | None, typer.Argument(help=_PATH_HELP)] = None,
    region: RegionOption = None,
    as_of: Annotated[str | None, typer.Option(help="Default: the latest observation")] = None,
    models: ModelsOption = "",
    pollutants: PollutantsOption = "",
    lake: LakeOption = None,
) -> None:
    """Ingest, fill gaps, train, choose champions, forecast and report."""
    from aq_pipeline.cli import options, pipeline

    pipeline.run(lake, region, paths or [], options.request(as_of, models, pollutants))


@app.command()
def fetch(
    source: Annotated[
        str | None,
        typer.Option(help="Of cnemc-live,archive,cma,open-meteo,cams, or none. The lake remembers"),
    ] = None,
    since: Annotated[
        str | None, typer.Option(help="The first day of the archives. Default: a year ago")
    ] = None,
    region: RegionOption = None,
    lake: LakeOption = None,
) -> None:
    """Download from the lake's sources, and ingest."""
    from aq_pipeline.cli import operating

    operating.fetch(lake, region, source, since)


@app.command()
def daily(lake: LakeOption = None) -> None:
    """Do once what the schedule does: fetch, ingest, retrain and publish."""
    from aq_pipeline.cli import operating

    operating.daily(lake)


@app.command()
def backtest(
    train_until: Annotated[str, typer.Option(help="Fit on the stamps before this")],
    first: Annotated[str, typer.Option("--from", help="The first issue time")],
    last: Annotated[str, typer.Option("--to", help="The last issue time, inclusive")],
    every: Annotated[str, typer.Option(help="Between issues, such as 25h or 1d")] = "25h",
    horizon: Annotated[int, typer.Option(min=1, max=120, help="Hours ahead")] = 72,
    models: ModelsOption = "",
    pollutants: PollutantsOption = "",
    bulletin: Annotated[bool, typer.Option("--bulletin", help="Also score the daily AQI")] = False,
    out: Annotated[Path | None, typer.Option(help=f"{_OUT_HELP}, for the forecasts")] = None,
    lake: LakeOption = None,
) -> None:
    """Fit once, issue forecasts over a later period, and score them."""
    from aq_pipeline.cli import backtesting, options

    period = backtesting.Period(train_until, first, last, every)
    backtesting.backtest(
        lake, options.request(None, models, pollutants), period, horizon, bulletin, out
    )


@app.command()
def backfill(
    first: Annotated[str, typer.Option("--from", help="The first month, such as 2023-06")],
    last: Annotated[str, typer.Option("--to", help="The last month, inclusive")],
    models: ModelsOption = "",
    pollutants: PollutantsOption = "",
    lake: LakeOption = None,
) -> None:
    """Rebuild past months, with their hindcasts."""
    from aq_pipeline.cli import backfilling, options

    backfilling.backfill(lake, first, last, options.request(None, models, pollutants))


@app.command()
def backtest_daily(
    train_until: Annotated[str, typer.Option(help="Fit on the dates before this")],
    pollutant: str = "pm25",
    out: Annotated[Path | None, typer.Option(help=f"{_OUT_HELP}, for the scores")] = None,
    lake: LakeOption = None,
) -> None:
    """Score day-ahead forecasts of daily values by the classical models."""
    from aq_pipeline.cli import analysis

    analysis.backtest_daily(lake, train_until, pollutant, out)


@app.command()
def explain(
    site: str,
    pollutant: str,
    model: Annotated[str, typer.Option(help="Or random-forest, or extra-trees")] = "xgboost-smote",
    lead: Annotated[int, typer.Option(min=1, max=120, help="Hours ahead")] = 24,
    lake: LakeOption = None,
) -> None:
    """Show what drove a tree model's latest forecast, with SHAP plots."""
    from aq_pipeline.cli import analysis

    analysis.explain(lake, site, pollutant, model, lead)


@app.command()
def correct_grid(
    file: Path,
    out: Annotated[Path, typer.Option(help="A NetCDF file; maps are written beside it")],
    mapping: MappingOption = None,
    lake: LakeOption = None,
) -> None:
    """Correct every cell of a numerical model's NetCDF grid."""
    from aq_pipeline.cli import analysis

    analysis.correct_grid(lake, file, mapping, out)


@app.command()
def export(
    table: TableName, out: Annotated[Path, typer.Option(help=_OUT_HELP)], lake: LakeOption = None
) -> None:
    """Write one of the lake's tables, for the region's sites."""
    from aq_pipeline.cli import data

    data.export(lake, table.value, out)


@app.command()
def aqi(
    file: Path,
    out: Annotated[Path, typer.Option(help=_OUT_HELP)],
    edition: Annotated[Edition | None, typer.Option(help="Default: by each row's date")] = None,
) -> None:
    """Add the AQI, level and chief pollutant to a tidy table."""
    from aq_pipeline.cli import data

    data.aqi(file, out, int(edition) if edition else None)


@app.command()
def status(lake: LakeOption = None) -> None:
    """Show how fresh the data is, and which models are the champions."""
    from aq_pipeline.cli import lake_status

    lake_status.show(lake)


@app.command()
def ui(lake: LakeOption = None) -> None:
    """Start the daily schedule, with Dagster's and MLflow's web UIs on 127.0.0.1."""
    from aq_pipeline.cli import servers

    servers.serve(lake)


@app.command()
def worker(
    queues: Annotated[
        str, typer.Option(help="Networks train on gpu, the rest on dagster")
    ] = "dagster,gpu",
) -> None:
    """Take steps from the Celery broker in $AQ_BROKER_URL."""
    from aq_pipeline.cli import operating

    operating.worker(queues)


@app.command()
def prune(
    untagged: Annotated[
        bool, typer.Option("--untagged", help="Also versions without the tag 'temporary'")
    ] = False,
    lake: LakeOption = None,
) -> None:
    """Delete the model versions that nothing needs. Every run does this."""
    from aq_pipeline.cli import operating

    operating.prune(lake, untagged)


def main() -> None:
    try:
        app()
    except (UserError, OSError) as error:
        message = f"Error: {error}"
    # Closes any progress bar that the error left open, before the message and not over it.
    gc.collect()
    sys.exit(message)
