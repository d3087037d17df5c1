"""Fills the templates. Everything from users' files is escaped on its way in."""

import json
import math
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from aq_pipeline.domain.sites import Site, cities
from aq_pipeline.domain.variables import POLLUTANTS, VARIABLES, Array

NAMES_LISTED = 12
_SYMBOLS = dict(zip(POLLUTANTS, ("PM2.5", "PM10", "SO₂", "NO₂", "CO", "O₃"), strict=True))


class Both(NamedTuple):
    """One text in both languages. A page holds both, and shows one."""

    zh: str
    en: str

    def __html__(self) -> str:
        if self.zh == self.en:
            return Markup.escape(self.zh)
        return Markup('<span lang="zh">{}</span><span lang="en">{}</span>').format(*self)


@cache
def _words() -> dict[str, Both]:
    listed = tomllib.loads((files(__package__) / "words.toml").read_text(encoding="utf-8"))
    return {key: Both(*texts) for key, texts in listed.items()}


def say(key: str, **values: object) -> Both:
    """The words for a key. A key that has none, such as a model's name, stands for itself."""
    if key not in _words():
        return Both(*[_SYMBOLS.get(key, key)] * 2)
    return Both(
        *(
            text.format(**{k: v[side] if isinstance(v, Both) else v for k, v in values.items()})
            for side, text in enumerate(_words()[key])
        )
    )


def listed(names: Iterable[Both], most: int | None = NAMES_LISTED) -> Both:
    every = list(dict.fromkeys(names))
    shown = every[:most]
    joined = Both("、".join(name.zh for name in shown), ", ".join(name.en for name in shown))
    return joined if shown == every else say("and_more", names=joined, total=len(every))


def site_name(site: Site) -> Both:
    if site.id not in cities():
        return Both(site.name, site.name)
    city, _, province = site.id.title().partition("-")
    return Both(site.name, f"{city} ({province})" if province else city)


def compact(values: Array, decimals: int) -> list[Any]:
    """Nested lists for JSON, with no more digits than a chart needs and null for NaN."""
    rounded = np.asarray(values, float).round(decimals)
    present = np.isfinite(rounded)
    numbers = np.where(present, rounded, 0)
    plain = (numbers if decimals else numbers.astype(int)).astype(object)
    return list(np.where(present, plain, np.array(None)).tolist())


def decimals_of(pollutant: str) -> int:
    return {"co": 2, "so2": 1}.get(pollutant, 0)


def _number(value: Any, decimals: int | None = None) -> str:
    if pd.isna(value) or not math.isfinite(value):
        return "–"
    return f"{value:,.{(2 if abs(value) < 10 else 1) if decimals is None else decimals}f}"


def _percent(share: Any) -> str:
    return "–" if pd.isna(share) else f"{round(share * 100)}%"


def _script(package: str, name: str) -> Markup:
    return Markup((files(package) / name).read_text(encoding="utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_function"] = json.dumps
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"number": _number, "percent": _percent, "listed": listed, "say": say}
    environment.globals |= {
        "t": say,
        "units": {name: VARIABLES[name].unit for name in POLLUTANTS},
        "words": _words() | {name: say(name) for name in POLLUTANTS},
        "static": lambda name: _script(__package__, f"static/{name}"),
        "plotly": lambda: _script("plotly", "package_data/plotly.min.js"),
    }
    return environment


def render(template: str, **values: object) -> bytes:
    return _environment().get_template(template).render(values).encode()
