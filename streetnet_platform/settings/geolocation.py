"""The `[geolocation]` table of the settings."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from streetnet_platform.common.validation import Table, distinct, listed
from streetnet_platform.settings.catalogue import LOCATORS, LocatorName, feature_name
from streetnet_platform.settings.features import CLIP, DINOV2, Feature
from streetnet_platform.settings.weights_file import WeightsPath

FeatureName = Annotated[str, feature_name("backbone", "im2gps", "sift")]
VideoFeatureName = Literal["backbone", "mpeg7"]
GAZETTEER_CREDIT = "Place names are from GeoNames (geonames.org), under CC BY 4.0."
KEYPOINTS = Feature("keypoints", 224)
SIZES_PX = {"sift": 224, "im2gps": 64, "mpeg7": 160}
PRIOR_OPTIONS = {"clusters", "dimensions", "samples_per_path", "cells"}
CODE_OPTIONS = PRIOR_OPTIONS | {"atoms", "non_zeros", "seed"}
Atoms = Annotated[int, Field(ge=2, le=4096)]


class CodingSettings(Table):
    """The prior and the dictionaries."""

    # k and d of the paper: 64 and 100, scaled down for a small gallery, unless they are set.
    clusters: Annotated[int, Field(ge=2, le=255)] | None = None
    dimensions: Annotated[int, Field(ge=2)] | None = None
    cells: Literal["median", "grid"] = "median"
    samples_per_path: Annotated[int, Field(ge=2, le=1000)] = 5
    atoms: tuple[Atoms, Atoms] = (512, 256)
    non_zeros: PositiveInt = 8

    @model_validator(mode="after")
    def _codes_fit_the_dictionaries(self) -> Self:
        if self.non_zeros > min(self.atoms):
            raise ValueError(f"non_zeros ({self.non_zeros}) is more than a layer's atoms")
        return self


class GeolocationSettings(CodingSettings):
    locators: Annotated[list[LocatorName], BeforeValidator(listed)] = list(LOCATORS)
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    backbone: str = DINOV2
    weights: WeightsPath | None = None
    clip_weights: WeightsPath | None = None
    sift_words: Annotated[int, Field(ge=8, le=100_000)] = 800
    topics: Annotated[int, Field(ge=8, le=2000)] = 100
    video_frames: Annotated[int, Field(ge=1, le=256)] = 8

    @property
    def scored_locators(self) -> list[str]:
        """Those named, after the baselines that stand in every table."""
        names = ["nearest-neighbour", *self.locators]
        mixed = [name for name in names if LOCATORS[name].multimodal]
        return distinct([n for n in names if n not in mixed] + (["tfidf", *mixed] if mixed else []))

    @property
    def clip(self) -> Feature:
        """What compares a photo with the names of places."""
        return Feature("backbone", 224, CLIP, self.clip_weights)

    def feature(self, name: FeatureName | VideoFeatureName) -> Feature:
        if name == "backbone":
            return Feature(name, 224, self.backbone, self.weights)
        return Feature(name, SIZES_PX.get(name, 224))
