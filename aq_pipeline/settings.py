"""Settings that belong to the installation, read from `AQ_*` environment variables."""

from pathlib import Path
from typing import Literal, Self

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

_POSTGRES = "postgresql+psycopg2://"


class WarningRule(BaseModel, frozen=True, extra="forbid"):
    """A tier is suggested when `days` running are over `above`, one of them over `peak`."""

    tier: Literal["yellow", "orange", "red"]
    above: PositiveInt
    days: int = Field(ge=1, le=3)
    peak: int = 0


BEIJING_2023_PLAN = (
    WarningRule(tier="yellow", above=200, days=1),
    WarningRule(tier="yellow", above=150, days=2),
    WarningRule(tier="orange", above=200, days=2),
    WarningRule(tier="orange", above=150, days=3),
    WarningRule(tier="red", above=200, days=3, peak=300),
)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="AQ_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    lake: str | Path = "data_lake"
    workers: PositiveInt = 2
    dagster_port: PositiveInt = 3000
    mlflow_port: PositiveInt = 5000

    models: str = ""
    pollutants: str = ""
    # The stamp 16:00 is published at about 16:30, and the bulletin is due by 20:00.
    cycle_cron: str = "45 16 * * *"
    cycle_limit_minutes: PositiveFloat = 100
    last_call_cron: str = "45 18 * * *"
    settle_seconds: NonNegativeFloat = 20
    keep_days: PositiveInt = 14
    warning_rules: tuple[WarningRule, ...] = BEIJING_2023_PLAN
    webhook_url: SecretStr | None = None
    webhook_style: Literal["plain", "dingtalk", "wecom"] = "plain"

    cnemc_url: str = "https://air.cnemc.cn:18007/HourChangesPublish"
    archive_url: str = "https://quotsoft.net/air/data"
    cma_url: str = "http://api.data.cma.cn:8090/api"
    cma_user: SecretStr | None = None
    cma_password: SecretStr | None = None
    cma_dataset: Literal["SURF_CHN_MUL_HOR", "SURF_CHN_MUL_HOR_3H"] = "SURF_CHN_MUL_HOR"
    open_meteo_url: str = "https://single-runs-api.open-meteo.com/v1/forecast"
    cams_url: str = "https://air-quality-api.open-meteo.com/v1/air-quality"
    timeout_seconds: PositiveFloat = 60
    backoff_seconds: NonNegativeFloat = 2

    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    mlflow_url: str | None = None
    worker_lost_seconds: PositiveInt = 60

    @model_validator(mode="after")
    def _services_fit_together(self) -> Self:
        if self.database_url and not self.database_url.get_secret_value().startswith(_POSTGRES):
            raise ValueError(f"AQ_DATABASE_URL must start with {_POSTGRES}")
        is_shared = self.broker_url or "://" in str(self.lake)
        if is_shared and not (self.database_url and self.mlflow_url):
            raise ValueError(
                "SQLite cannot be shared: workers, and a lake on S3, need AQ_DATABASE_URL "
                "and AQ_MLFLOW_URL"
            )
        return self
