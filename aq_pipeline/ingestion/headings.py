"""What a column heading means, however it is spelt, and the unit that it states."""

import re
import unicodedata
from functools import cache

from aq_pipeline.domain.errors import UserError
from aq_pipeline.domain.variables import VARIABLES

_KEYS = {
    "site": ("site", "siteid", "sitename", "city", "cityname", "area", "location", "城市", "地区"),
    "station": ("station", "stationcode", "stationidc", "站点", "监测点", "监测点编码", "区站号"),
    "station_name": ("positionname", "监测点名称"),
    "time": (
        "time",
        "datetime",
        "timestamp",
        "timepoint",
        "validat",
        "时间",
        "监测时间",
        "日期时间",
    ),
    "date": ("date", "日期"),
    "issued_at": ("issuedat", "起报时间"),
    "year": ("year", "年"),
    "month": ("month", "mon", "月"),
    "day": ("day", "日"),
    "hour": ("hour", "小时", "时", "时次"),
    "type": ("type", "类型"),
    "source": ("source", "模式"),
    "so2_24h": ("so224h",),
    "precipitation_3h": ("pre3h",),
    "o3": ("o31h",),
}
_MEANINGS = {alias: name for name, aliases in _KEYS.items() for alias in aliases} | {
    alias: name
    for name, variable in VARIABLES.items()
    for alias in (name.replace("_", ""), *variable.aliases)
}

# For each stored unit, the others that are understood: stored = given * factor + shift.
_CONVERSIONS: dict[str, dict[str, tuple[float, float]]] = {
    "µg/m³": {"ugm3": (1, 0), "微克立方米": (1, 0), "mgm3": (1000, 0), "毫克立方米": (1000, 0)},
    "mg/m³": {"mgm3": (1, 0), "毫克立方米": (1, 0), "ugm3": (1e-3, 0), "微克立方米": (1e-3, 0)},
    "°C": {
        "c": (1, 0),
        "degc": (1, 0),
        "摄氏度": (1, 0),
        "k": (1, -273.15),
        "f": (5 / 9, -160 / 9),
    },
    "%": {"%": (1, 0), "percent": (1, 0)},
    "hPa": dict.fromkeys(("hpa", "mb", "mbar", "百帕"), (1, 0)) | {"pa": (0.01, 0), "kpa": (10, 0)},
    "m/s": {"ms": (1, 0), "ms1": (1, 0), "米秒": (1, 0), "kmh": (1 / 3.6, 0)},
    "degrees": dict.fromkeys(("deg", "degree", "degrees", "度"), (1, 0)),
    "mm": {"mm": (1, 0), "毫米": (1, 0)},
    "m": {"m": (1, 0)},
    "W/m²": {"wm2": (1, 0)},
}
_CONVERSIONS["µg/m³"]["kgm3"], _CONVERSIONS["mg/m³"]["kgm3"] = (1e9, 0), (1e6, 0)
_MIXING_RATIOS = {
    "ppm": 1e-6,
    "ppmv": 1e-6,
    "ppb": 1e-9,
    "ppbv": 1e-9,
    "molmol1": 1,
    "molmol": 1,
    "kgkg1": 1,
    "kgkg": 1,
}
_MOLAR_MASSES = {"so2": 64.066, "no2": 46.006, "co": 28.010, "o3": 47.998}
_AIR_MOLAR_MASS = 28.965
# China reports gases at 298.15 K and 1013.25 hPa.
_MOLES_PER_M3 = 40.874
_UNIT_AT_END = re.compile(
    r"[(\[](.*)[)\]]$|[\s_/]((?:[umμ]g|km|m)[/_ ]?(?:m\^?-?3|h|s)|hpa|%|°c|utc)$"
)


def _letters(text: str) -> str:
    return re.sub(r"[^\w%]|_", "", unicodedata.normalize("NFKC", text).lower().replace("μ", "u"))


@cache
def read_heading(heading: str) -> tuple[str, str]:
    """The heading's meaning (its bare letters if unknown), and the unit that it states."""
    text = unicodedata.normalize("NFKC", heading).strip().lower()
    unit = _UNIT_AT_END.search(text)
    name = _letters(text[: unit.start()] if unit else text).removesuffix("浓度")
    return _MEANINGS.get(name, name), (unit[1] or unit[2] or "") if unit else ""


def is_known(heading: str) -> bool:
    meaning = read_heading(heading)[0]
    return meaning in _KEYS or meaning in VARIABLES


def is_unit(text: str) -> bool:
    return any(_letters(text) in known for known in _CONVERSIONS.values())


def conversion(variable: str, unit: str) -> tuple[float, float]:
    """The factor and shift to the stored unit. An unknown unit is refused, never guessed."""
    stored, spelling = VARIABLES[variable].unit, _letters(unit)
    if not spelling or read_heading(unit)[0] == variable:
        return 1, 0
    if variable in _MOLAR_MASSES and spelling in _MIXING_RATIOS:
        per_mole = (
            _MOLAR_MASSES[variable] if spelling.startswith(("pp", "mol")) else _AIR_MOLAR_MASS
        )
        micrograms = _MIXING_RATIOS[spelling] * per_mole * _MOLES_PER_M3 * 1e6
        return micrograms * _CONVERSIONS[stored]["ugm3"][0], 0
    if spelling not in _CONVERSIONS[stored]:
        raise UserError(f"{variable} is in {unit!r}, which is not understood; give it in {stored}")
    return _CONVERSIONS[stored][spelling]
