"""Services that are asked place by place, and cut each view from the panorama themselves."""

from abc import abstractmethod
from dataclasses import asdict

import pandas as pd

from streetnet_platform.imagery.providers.captures import Capture, Searched
from streetnet_platform.imagery.providers.remote import RemoteProvider


class RenderingProvider(RemoteProvider):
    @abstractmethod
    def captures_near(self, latitude: float, longitude: float) -> list[Capture]: ...

    def requests_to_download(self, images: pd.DataFrame) -> int:
        return len(images)

    def probe(self, latitude: float, longitude: float) -> None:
        self.captures_near(latitude, longitude)

    def search_area(self, viewpoints: pd.DataFrame) -> pd.Series:
        return viewpoints["place"]

    def search(self, viewpoints: pd.DataFrame) -> Searched:
        latitude, longitude = viewpoints[["latitude", "longitude"]].iloc[0].tolist()
        listed = self.journal.search(
            f"near {self.url} {latitude} {longitude} {self.settings.max_distance_m}",
            lambda: [asdict(capture) for capture in self.captures_near(latitude, longitude)],
        )
        return Searched([Capture(**entry) for entry in listed])
