"""Air-quality forecasts for Chinese cities."""

import os

# Set before either tool is imported, and inherited by every process that the product starts.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("DAGSTER_DISABLE_TELEMETRY", "true")
