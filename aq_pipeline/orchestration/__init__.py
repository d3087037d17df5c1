"""Dagster assets, checks and jobs; the only importer of dagster."""

import warnings

warnings.filterwarnings("ignore", "Parameter `backfill_policy`.* is currently in beta")
