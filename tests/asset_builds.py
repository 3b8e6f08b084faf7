"""Builds assets without Dagster or the report, which take most of a small run's time."""

from streetnet_platform.assets import all_steps

from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import Build, Services, read_stamp, upstream_of
from streetnet_platform.settings.project import load_settings


def materialize_assets(project, *keys):
    """Build the assets `keys` of `project` and their inputs, and return the last one's metadata."""
    settings = load_settings(project.config)
    services = Services.at(Home.at(project.home), settings)
    services.home.create()
    for step in upstream_of(keys, all_steps(settings)):
        Build(step, services).ensure()
    return read_stamp(project.asset(keys[-1]))["metadata"]
