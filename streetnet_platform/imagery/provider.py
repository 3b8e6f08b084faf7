"""What every source of pictures implements."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from streetnet_platform.common.plugins import slug
from streetnet_platform.errors import InputError
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.catalogue import PROVIDERS
from streetnet_platform.settings.cities import CitySettings

IMAGES_FILE = "images.parquet"
REQUIRED_COLUMNS = ("image_id", "latitude", "longitude")
IMAGE_SCHEMA = {
    # A hash of whatever decides the pixels. An id already in a shard is never fetched again.
    "image_id": "str",
    # Views that share a place, such as those of one panorama, stay on one side of a split.
    "place": "str",
    "latitude": "float64",
    "longitude": "float64",
    "heading_deg": "float64",
    "captured": "datetime64[us, UTC]",
    "source": "str",
    "credit": "str",
    "link": "str",
    # What the provider needs to fetch the picture: a file name, or an id of its own.
    "reference": "str",
}


@dataclass(frozen=True)
class FoundImages:
    images: pd.DataFrame
    # Reason -> how many were left out for it.
    skipped: dict[str, int] = field(default_factory=dict)
    # Anything else that the user should hear of, as clauses.
    notes: list[str] = field(default_factory=list)
    # Some were lost to a fault that may pass, so the next run should try again.
    provisional: bool = False

    def table(self, provider: str) -> pd.DataFrame:
        """With every column of `IMAGE_SCHEMA`. Without `place`, equal positions are one place."""
        images = conform(self.images)
        if missing := [name for name in REQUIRED_COLUMNS if images[name].isna().any()]:
            raise InputError(f"{provider}: some of its images have no {' or '.join(missing)}.")
        ids = images["image_id"]
        if not (ids.is_unique and ids.str.fullmatch(r"[A-Za-z0-9_-]{1,90}").all()):
            raise InputError(
                f"{provider}: each image_id must be unique, and of letters and digits."
            )
        spot = images["latitude"].astype(str) + "," + images["longitude"].astype(str)
        return images.fillna({"place": spot, "source": provider, "credit": provider})


@dataclass(frozen=True)
class FetchedImage:
    """A picture as JPEG bytes, or why there is none."""

    image_id: str
    jpeg: bytes | None
    problem: str = ""
    # Latitude and longitude, where they come only with the picture.
    position: tuple[float, float] | None = None


class Provider(ABC):
    def __init__(self, city_name: str, city: CitySettings, home: Home) -> None:
        assert city.imagery is not None
        self.cache = home.cache / city_name / slug(city.imagery.provider)
        self.dry_run = bool(home.trial_of)
        self.city_name, self.city, self.settings = city_name, city, city.imagery

    @property
    def name(self) -> str:
        """How messages refer to this source."""
        return f"{self.city_name}'s {self.settings.provider} imagery"

    @abstractmethod
    def find(
        self, viewpoints: pd.DataFrame | None, records_middle: pd.Timestamp | None
    ) -> FoundImages:
        """Choose the pictures, as rows of `IMAGE_SCHEMA`, without fetching any.

        `viewpoints` is None where the city has no roads. A photo folder gets neither argument.
        """

    @abstractmethod
    def fetch(self, images: pd.DataFrame) -> Iterator[FetchedImage]:
        """One result for each of the rows from `find`."""

    def replace_unusable(self, images: pd.DataFrame, held: Collection[str]) -> FoundImages:
        """The images, with others in place of bad ones, and why those were replaced.

        `held` are the ids of pictures that need no fetching.
        """
        return FoundImages(images)

    def secrets(self) -> Sequence[str]:
        """Read the credentials, or say which variable to set."""
        return ()

    def short_name(self, reference: str) -> str:
        """How messages refer to one picture."""
        return reference

    def forget_fetched(self, image_ids: Iterable[str]) -> None:  # noqa: B027
        """Called once the shards hold these pictures."""

    def requests_to_download(self, images: pd.DataFrame) -> int:
        return 0


def create_provider(city_name: str, city: CitySettings, home: Home) -> Provider:
    assert city.imagery is not None
    provider: Provider = PROVIDERS.load(city.imagery.provider, Provider)(city_name, city, home)
    return provider


def conform(images: pd.DataFrame) -> pd.DataFrame:
    return images.reindex(columns=list(IMAGE_SCHEMA)).astype(IMAGE_SCHEMA).reset_index(drop=True)
