"""What `streetnet ui` and `dg dev` load."""

import dagster as dg

from streetnet_platform.assets.definitions import build_definitions
from streetnet_platform.pipeline.home import TEMPLATES, Home
from streetnet_platform.pipeline.ownership import refuse_taken_names
from streetnet_platform.settings.project import load_settings, optional_settings


@dg.definitions
def defs() -> dg.Definitions:
    """With no settings file at all, the demo."""
    settings = optional_settings(None) or load_settings(TEMPLATES / "demo.toml")
    refuse_taken_names(home := Home.at(), settings)
    definitions: dg.Definitions = build_definitions(settings, home)
    return definitions
