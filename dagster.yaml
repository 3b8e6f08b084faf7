# Copied into the home folder, which every command uses as the Dagster instance.
telemetry:
  enabled: false

nux:
  enabled: false  # no sign-up dialog over the graph

concurrency:
  runs:
    max_concurrent_runs: 1  # one training already uses every core

run_monitoring:
  enabled: true
