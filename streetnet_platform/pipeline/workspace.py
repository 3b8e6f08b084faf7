"""A home, with the settings that it is used under."""

import os
from dataclasses import dataclass
from pathlib import Path

from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.ownership import refuse_taken_names
from streetnet_platform.settings.project import Settings, optional_settings
from streetnet_platform.tracking.tracker import Tracker

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Workspace:
    home: Home
    settings: Settings | None
    tracker: Tracker

    @classmethod
    def at(cls, home: PathLike | None, config: PathLike | None) -> Workspace:
        """The default settings file may be absent."""
        place = Home.at(Path(home) if home else None)
        settings = optional_settings(Path(config) if config else None)
        refuse_taken_names(place, settings)
        return cls(place, settings, place.tracker(settings))
