"""`aq ui`: Dagster's web server and daemon and MLflow's server, started and stopped together."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from aq_pipeline.cli.options import settings_for
from aq_pipeline.domain.errors import UserError
from aq_pipeline.orchestration.launch import dagster_home
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.registry import Registry, tracking_uri

HOST = "127.0.0.1"
SECONDS_TO_STOP = 30


def _refuse_if_taken(port: int, variable: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(f"Port {port} is in use; choose another with {variable}") from error


def _stop(servers: list[subprocess.Popen[bytes]]) -> None:
    for server in servers:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
    for server in servers:
        with suppress(subprocess.TimeoutExpired):
            server.wait(SECONDS_TO_STOP)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def serve(folder: Path | None) -> None:
    settings = settings_for(folder)
    lake = Lake.open(settings.lake)
    _refuse_if_taken(settings.dagster_port, "AQ_DAGSTER_PORT")
    _refuse_if_taken(settings.mlflow_port, "AQ_MLFLOW_PORT")
    Registry(lake)
    home = dagster_home(lake)
    environment = os.environ | {
        "AQ_LAKE": str(lake.root),
        "DAGSTER_HOME": str(home),
        # MLflow would otherwise keep several idle job workers, for features that are not used.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    commands = (
        ["dagster", "dev", "-m", "aq_pipeline.definitions", "--port", str(settings.dagster_port)],
        [
            "mlflow",
            "server",
            "--backend-store-uri",
            tracking_uri(lake),
            "--workers",
            "1",
            "--port",
            str(settings.mlflow_port),
        ],
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    servers = [
        subprocess.Popen(
            [sys.executable, "-m", *command, "--host", HOST],
            env=environment,
            cwd=home,
            start_new_session=True,
        )
        for command in commands
    ]
    print(
        f"Dagster: http://{HOST}:{settings.dagster_port}\nMLflow:  http://{HOST}:{settings.mlflow_port}",
        flush=True,
    )
    try:
        while all(server.poll() is None for server in servers):
            time.sleep(0.5)
        raise UserError("A server stopped; its messages are above")
    except KeyboardInterrupt:
        pass
    finally:
        _stop(servers)
