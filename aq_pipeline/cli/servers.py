"""`aq ui`: Dagster's web server and daemon and MLflow's server, started and stopped together."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from aq_pipeline.cli.options import settings_for
from aq_pipeline.domain.errors import RegistryError, UserError
from aq_pipeline.orchestration.instance import dagster_home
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


def serve(folder: str | None) -> None:
    settings = settings_for(folder)
    lake = Lake.of(settings)
    _refuse_if_taken(settings.dagster_port, "AQ_DAGSTER_PORT")
    if not settings.mlflow_url:
        _refuse_if_taken(settings.mlflow_port, "AQ_MLFLOW_PORT")
        # A broken store must not keep the schedule from starting.
        with suppress(RegistryError):
            Registry(lake)
    home = dagster_home(lake, settings)
    environment = os.environ | {
        "AQ_LAKE": str(lake.root),
        "DAGSTER_HOME": str(home),
        # MLflow would otherwise keep several idle job workers, for features that are not used.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    dagster = ["dagster", "dev", "-m", "aq_pipeline.definitions"]
    commands = [[*dagster, "--port", str(settings.dagster_port)]]
    if not settings.mlflow_url:
        mlflow = ["mlflow", "server", "--backend-store-uri", tracking_uri(lake), "--workers", "1"]
        commands.append([*mlflow, "--port", str(settings.mlflow_port)])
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
    print(f"Dagster: http://{HOST}:{settings.dagster_port}")
    print(f"MLflow:  {settings.mlflow_url or f'http://{HOST}:{settings.mlflow_port}'}", flush=True)
    try:
        # MLflow's server only shows the store, so the schedule carries on without it.
        servers[0].wait()
        raise UserError("Dagster stopped; its messages are above")
    except KeyboardInterrupt:
        pass
    finally:
        _stop(servers)
