# Copied into a new lake. With no storage section, Dagster keeps SQLite files beside this one.
telemetry:
  enabled: false

concurrency:
  runs:
    max_concurrent_runs: 1
  pools:
    # Counted by run, so that a cancelled run cannot leave a slot taken.
    granularity: run
    default_limit: 1
