"""CNEMC's live feed: the newest hour, and the hours of the last day that were missed."""

import json
from collections.abc import Iterator
from functools import cache, partial

import pandas as pd

from aq_pipeline.domain.time import BEIJING_TIME, HOUR
from aq_pipeline.ingestion.downloads.source import Order, Wanted, stamps_in

HOURS_KEPT = 24
PUBLISHED_AFTER = pd.Timedelta(minutes=20)
# Stations report late, so the newest hours are asked for again.
COMPLETE_AFTER = 2 * HOUR


def _with_hours(content: bytes) -> tuple[bytes, set[pd.Timestamp]]:
    return content, set(stamps_in(content, "cnemc-live")) if json.loads(content) else set()


def wanted(order: Order) -> Iterator[Wanted]:
    base = order.client.settings.cnemc_url.rstrip("/")
    headers = {"Referer": f"{base.rsplit('/', 1)[0]}/", "X-Requested-With": "XMLHttpRequest"}
    ask = partial(order.client.ask, "POST", parse=_with_hours, headers=headers)
    newest = cache(lambda: ask(f"{base}/GetAllAQIPublishLive"))

    def get(hour: pd.Timestamp) -> bytes | None:
        content, hours = newest()
        if hours != {hour}:
            form = {"date": f"{hour:%Y-%m-%d %H}:00:00"}
            content, hours = ask(f"{base}/GetAQIHistoryByConditionHis", data=form)
        # For an hour that it lacks, the service may send its newest without a word.
        return content if hours == {hour} else None

    last = (order.now.tz_convert(BEIJING_TIME) - PUBLISHED_AFTER).floor("h")
    for hour in pd.date_range(end=last, periods=HOURS_KEPT, freq="h")[::-1]:
        name = f"cnemc_live_{hour:%Y-%m-%dT%H}.json"
        yield Wanted(name, hour, partial(get, hour), order.now - hour > COMPLETE_AFTER)
