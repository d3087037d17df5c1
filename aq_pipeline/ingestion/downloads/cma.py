"""CMA's API for surface stations."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from aq_pipeline.domain.time import DAY, HOUR
from aq_pipeline.ingestion.downloads.client import SourceError
from aq_pipeline.ingestion.downloads.source import Order, Wanted, stamps_in

STATIONS_PER_CALL = 30
DAYS_KEPT = 7
# Three-hourly data comes two days late.
DAYS_ASKED_AGAIN = 3
_ELEMENTS = "Station_Id_C,Year,Mon,Day,Hour,TEM,PRS,RHU,WIN_S_Avg_2mi,WIN_D_Avg_2mi"


def _as_table(order: Order, elements: list[str], content: bytes) -> bytes:
    """Only the rows are kept, since the rest of a reply repeats the password."""
    reply = json.loads(content)
    if str(reply["returnCode"]) != "0":
        said = f"code {reply['returnCode']}: {reply.get('returnMessage')}"
        raise SourceError(order.client.redacted(said))
    table = pd.DataFrame(reply["DS"])[elements].to_csv(index=False).encode()
    stamps_in(table, "cma")
    return table


def _get(order: Order, stations: Sequence[str], first: pd.Timestamp, last: pd.Timestamp) -> bytes:
    settings = order.client.settings
    if not (settings.cma_user and settings.cma_password):
        raise SourceError("set AQ_CMA_USER and AQ_CMA_PASSWORD")
    elements = [*_ELEMENTS.split(","), "PRE_3h" if "3H" in settings.cma_dataset else "PRE_1h"]
    query = {
        "userId": settings.cma_user.get_secret_value(),
        "pwd": settings.cma_password.get_secret_value(),
        "dataFormat": "json",
        "interfaceId": "getSurfEleByTimeRangeAndStaID",
        "dataCode": settings.cma_dataset,
        "timeRange": f"[{first:%Y%m%d%H}0000,{last:%Y%m%d%H}0000]",
        "staIDs": ",".join(stations),
        "elements": ",".join(elements),
    }
    parse = partial(_as_table, order, elements)
    content: bytes = order.client.ask("GET", settings.cma_url, parse, params=query)
    return content


def wanted(order: Order) -> Iterator[Wanted]:
    last = order.now.tz_convert("UTC").floor("h")
    stations = sorted(code for code in order.stations if code.isdigit())
    for group, start in enumerate(range(0, len(stations), STATIONS_PER_CALL)):
        # After a pause, everything that the service still has.
        is_current = any(
            name.startswith(f"cma_{group}_{last - DAY:%Y-%m-%d}") for name in order.done
        )
        first = last - (DAYS_ASKED_AGAIN if is_current else DAYS_KEPT) * DAY + HOUR
        get = partial(_get, order, stations[start : start + STATIONS_PER_CALL], first, last)
        yield Wanted(f"cma_{group}_{last:%Y-%m-%dT%H}.csv", last, get)
