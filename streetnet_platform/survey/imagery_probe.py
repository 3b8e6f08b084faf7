"""Tries a source of pictures: a dense search, a download, and a view cut from it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from streetnet_platform.common.geometry import LocalFrame
from streetnet_platform.errors import InputError
from streetnet_platform.imagery.photos import photo_size
from streetnet_platform.imagery.provider import Provider, create_provider
from streetnet_platform.imagery.providers.matching import SEARCH_FAILED, capture_of
from streetnet_platform.imagery.providers.remote import RemoteProvider
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.streets.viewpoints import with_headings

# Records lie near roads and not on them, so a grid around each spot is searched.
GRID_SIDE, GRID_STEP_M = 3, 30.0
PICTURES_TRIED = 5


def try_imagery(
    name: str, city: CitySettings, home: Home, spots: Sequence[tuple[float, float]]
) -> str:
    provider = create_provider(name, city, home)
    if city.described:
        return f"{len(provider.find(None, None).images):,} described views"
    if provider.settings.folder:
        images = provider.find(None, None).images
        return f"{len(images):,} photos; read one {_first_picture(provider, images)}"
    if not isinstance(provider, RemoteProvider):
        return "made on this machine"
    if not spots:
        with provider.session():
            provider.require_service()
        raise InputError(
            f"{provider.service} answers, but no record was read to say where to search."
        )
    found = provider.find(_views_around(spots), None)
    searched = f"{len(spots) * GRID_SIDE**2} places in the busiest part of the city"
    if SEARCH_FAILED in found.skipped:
        raise InputError(f"{provider.service} answers, but its search fails at some of {searched}.")
    if (images := found.images).empty:
        raise InputError(f"{provider.service} answers, but has no usable capture at {searched}.")
    panoramas = images[[capture_of(each).panorama for each in images["reference"]]]
    counts = f"{searched} have {images['place'].nunique()} captures"
    if panoramas.empty:
        scarce = "none is a panorama, so see `streetnet run --dry-run`"
        return f"{counts}, but {scarce}; fetched a photo {_first_picture(provider, images)}"
    return f"{counts}; fetched a panorama's view {_first_picture(provider, panoramas)}"


def _views_around(spots: Sequence[tuple[float, float]]) -> pd.DataFrame:
    """With no roads to go by, each view is taken to be along one, so that any capture will do."""
    grid_m = GRID_STEP_M * (np.indices((GRID_SIDE, GRID_SIDE)).reshape(2, -1).T - GRID_SIDE // 2)
    latitude, longitude = np.hstack([LocalFrame(*spot).to_degrees(grid_m) for spot in spots])
    places = pd.DataFrame({"latitude": latitude, "longitude": longitude})
    views = with_headings(places.assign(place=places.index.astype("str")), "compass")
    return views.assign(road_deg=views["heading_deg"])


def _first_picture(provider: Provider, images: pd.DataFrame) -> str:
    """Its size. One bad picture is no fault of the source."""
    problem = "there is none"
    for _, row in images.drop_duplicates("place")[:PICTURES_TRIED].groupby(level=0):
        (fetched,) = provider.fetch(row)
        if fetched.jpeg:
            return "of {} × {} px".format(*photo_size(fetched.jpeg))
        problem = fetched.problem
    raise InputError(f"{provider.name}: pictures are listed, but none can be had: {problem}.")
