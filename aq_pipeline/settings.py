"""Settings that belong to the machine, read from `AQ_*` environment variables."""

from pathlib import Path

from pydantic import PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="AQ_", env_ignore_empty=True, frozen=True)

    lake: Path = Path("data_lake")
    workers: PositiveInt = 2
    dagster_port: PositiveInt = 3000
    mlflow_port: PositiveInt = 5000
