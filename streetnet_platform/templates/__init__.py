"""Files that commands write out: starter settings and Dagster's own configuration."""
