"""Local stand-ins for the outside services, with made-up readings and their known faults."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd

from aq_pipeline.domain.time import BEIJING_TIME

CITIES = {"北京市": "9001A", "天津市": "9002A"}
USER, PASSWORD = "someone", "s3cret+/&word"
UNITS = {
    "temperature_2m": ("°C", 5),
    "relative_humidity_2m": ("%", 50),
    "surface_pressure": ("hPa", 1010),
    "wind_speed_10m": ("km/h", 18),
    "wind_direction_10m": ("°", 180),
    "precipitation": ("mm", 0),
    "boundary_layer_height": ("m", 500),
    "shortwave_radiation": ("W/m²", 100),
} | dict.fromkeys(("pm2_5", "pm10", "ozone", "nitrogen_dioxide", "sulphur_dioxide"), ("μg/m³", 40))
UNITS["carbon_monoxide"] = ("μg/m³", 700)
HTML = (200, b"<!DOCTYPE html><html><body>Under maintenance</body></html>")


def pm25_at(hour):
    """Different in neighbouring hours, so that a value under the wrong stamp shows."""
    return round(60 + 40 * np.sin(hour.timestamp() / 3600 / 9) + hour.hour)


def readings_at(hour):
    value = pm25_at(hour)
    return {
        "PM2.5": value,
        "PM10": 2 * value,
        "SO2": 8,
        "NO2": value // 2,
        "CO": 0.7,
        "O3": 200 - value,
    }


class Services:
    """`faults` maps a path's end to replies that come first: (status, body), or a word."""

    def __init__(self, now, tls=None):
        self.now, self.requests, self.faults = now, [], {}
        self.missing_hours, self.missing_runs, self.missing_days = set(), set(), set()
        services = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                services.answer(self)

            def do_POST(self):
                services.answer(self)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def environment(self):
        names = ("cnemc", "archive", "cma", "open_meteo", "cams", "webhook")
        urls = {f"AQ_{name.upper()}_URL": f"{self.url}/{name}" for name in names}
        return urls | {"AQ_CMA_USER": USER, "AQ_CMA_PASSWORD": PASSWORD}

    def asked(self, service):
        return [query for path, query in self.requests if path.startswith(f"/{service}")]

    def answer(self, request):
        url = urlsplit(request.path)
        body = request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()
        query = json.loads(body) if body.startswith("{") else dict(parse_qsl(url.query or body))
        self.requests.append((url.path, query))
        service = url.path.split("/")[1]
        fault = self.faults[service].pop(0) if self.faults.get(service) else None
        status, content = (
            fault if isinstance(fault, tuple) else getattr(self, service)(url.path, query)
        )
        if not isinstance(content, bytes):
            content = json.dumps(content, ensure_ascii=False).encode()
        if fault == "silence":
            return time.sleep(1)
        request.send_response(status)
        request.send_header("Content-Length", str(len(content)))
        if status == 429:
            request.send_header("Retry-After", "1")
        request.end_headers()
        request.wfile.write(content[: len(content) // 2] if fault == "cut" else content)
        return None

    def webhook(self, path, query):
        return 200, {}

    def cnemc(self, path, query):
        newest = (self.now - pd.Timedelta(minutes=30)).floor("h")
        hour = pd.Timestamp(query["date"], tz=BEIJING_TIME) if "His" in path else newest
        if hour in self.missing_hours or hour > newest:
            if hour.hour % 2:
                return 200, []
            hour = newest
        stamp = f"{hour:%Y-%m-%dT%H:%M:%S}" if "His" in path else f"/Date({hour.value // 10**6})/"
        values = {k.replace(".", "_"): str(v) for k, v in readings_at(hour).items()}
        rest = {"TimePointStr": f"{hour:%Y年%m月%d日 %H时}", "O3_24h": "—", "AQI": None} | values
        return 200, [
            {"TimePoint": stamp, "StationCode": code, "PositionName": "示例站", "Area": city} | rest
            for city, code in CITIES.items()
        ]

    def archive(self, path, query):
        day = pd.Timestamp(path[-12:-4], tz=BEIJING_TIME)
        if day in self.missing_days or day >= self.now.normalize():
            return 404, b"<html>Not Found</html>"
        lines = [
            f"{day:%Y%m%d},{hour.hour},{name},{value},{value}"
            for hour in pd.date_range(day, periods=24, freq="h")
            for name, value in readings_at(hour).items()
        ]
        return 200, "\n".join(["\ufeffdate,hour,type,北京,天津", *lines]).encode()

    def cma(self, path, query):
        echo = {"requestParams": "&".join(f"{k}={v}" for k, v in query.items())}
        first, last = (pd.Timestamp(t, tz="UTC") for t in query["timeRange"].strip("[]").split(","))
        stations = query["staIDs"].split(",")
        if query["pwd"] != PASSWORD or len(stations) > 30 or (self.now - first).days >= 7:
            return 200, echo | {"returnCode": "-1", "returnMessage": f"refused {query['pwd']}"}
        rows = [
            {"Station_Id_C": station, "Year": str(t.year), "Mon": str(t.month), "Day": str(t.day)}
            | {"Hour": str(t.hour), "TEM": f"{t.hour}.0000", "PRS": "999999", "RHU": "40"}
            | {"WIN_S_Avg_2mi": "0", "WIN_D_Avg_2mi": "999017", "PRE_1h": "999990", "PRE_3h": "3"}
            for station in stations
            for t in pd.date_range(first, last, freq="h")
        ]
        return 200, echo | {"returnCode": "0", "returnMessage": "Query Succeed", "DS": rows}

    def _places(self, query, start):
        times = pd.date_range(start, periods=24 * int(query["forecast_days"]), freq="h")
        units = {name: UNITS[name] for name in query["hourly"].split(",")}
        if query.get("wind_speed_unit") == "ms":
            units["wind_speed_10m"] = ("m/s", 5)
        place = {
            "utc_offset_seconds": 0,
            "hourly_units": {name: unit for name, (unit, _) in units.items()},
            "hourly": {"time": list(times.strftime("%Y-%m-%dT%H:%M"))}
            | {name: [value] * (len(times) - 6) + [None] * 6 for name, (_, value) in units.items()},
        }
        count = len(query["latitude"].split(","))
        return 200, place if count == 1 else [place] * count

    def open_meteo(self, path, query):
        run = pd.Timestamp(query["run"], tz="UTC")
        if run in self.missing_runs or self.now < run + pd.Timedelta(hours=7):
            return 400, {"error": True, "reason": "The requested model run is not available."}
        return self._places(query, run)

    def cams(self, path, query):
        if "run" in query:
            return 400, {"error": True, "reason": "Parameter 'run' is not supported"}
        return self._places(query, self.now.tz_convert("UTC").normalize())
