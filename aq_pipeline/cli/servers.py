"""`aq ui`: Dagster's web server and daemon and MLflow's server, started and stopped together."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

from aq_pipeline.cli.options import settings_for
from aq_pipeline.domain.errors import BusyError, RegistryError, UserError
from aq_pipeline.orchestration.instance import close_daemons_runs, dagster_home
from aq_pipeline.settings import Settings
from aq_pipeline.storage.lake import Lake
from aq_pipeline.storage.registry import Registry, tracking_uri

HOST = "127.0.0.1"
SECONDS_TO_STOP = 15


def _refuse_if_taken(port: int, variable: str) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(f"Port {port} is in use; choose another with {variable}") from error


def _signal_group(server: subprocess.Popen[bytes], number: int) -> bool:
    """Whether any process of the server's is left."""
    server.poll()
    try:
        os.killpg(server.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _stop(servers: list[subprocess.Popen[bytes]]) -> None:
    """Each server first stops its own children; signalled all at once, Dagster's hang."""
    for server in servers:
        server.terminate()
    for last_resort in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + SECONDS_TO_STOP
        while any(_signal_group(s, 0) for s in servers) and time.monotonic() < deadline:
            time.sleep(0.2)
        for server in servers:
            _signal_group(server, last_resort)


def serve(folder: str | None) -> None:
    settings = settings_for(folder)
    lake = Lake.of(settings)
    try:
        with lake.lock("ui", wait_seconds=0):
            _serve(settings, lake)
    except BusyError:
        raise UserError(f"aq ui is already running for {lake.root}") from None


def _serve(settings: Settings, lake: Lake) -> None:

    _refuse_if_taken(settings.dagster_port, "AQ_DAGSTER_PORT")
    if not settings.mlflow_url:
        _refuse_if_taken(settings.mlflow_port, "AQ_MLFLOW_PORT")
        # A broken store must not keep the schedule from starting.
        with suppress(RegistryError):
            Registry(lake)
    home = dagster_home(lake, settings)
    close_daemons_runs(home)
    (lake.root / "inbox").mkdir(parents=True, exist_ok=True)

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
    # A shell starts background jobs with SIGINT ignored, and Dagster could then stop nothing.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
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
    print(f"Inbox:   {lake.root / 'inbox'}\nPages:   {lake.reports('index.html')}")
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
