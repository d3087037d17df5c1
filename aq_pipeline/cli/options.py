"""From the text of options to the values that workflows take."""

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from aq_pipeline.domain.errors import UserError
from aq_pipeline.settings import Settings

if TYPE_CHECKING:
    from aq_pipeline.workflows.snapshot import Request


def settings_for(lake: Path | None) -> Settings:
    try:
        return Settings() if lake is None else Settings(lake=lake)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"AQ_{str(fault['loc'][0]).upper()}: {fault['msg']}") from error


def _names(listed: str) -> list[str]:
    return list(dict.fromkeys(listed.lower().replace("，", ",").replace(",", " ").split()))


def request(as_of: str | None, models: str, pollutants: str) -> "Request":
    from aq_pipeline.ingestion.headings import read_heading
    from aq_pipeline.workflows.snapshot import Request

    return Request(
        as_of, tuple(_names(models)), tuple(read_heading(name)[0] for name in _names(pollutants))
    )
