"""Dagster resources, and the watch over runs whose process has died."""
