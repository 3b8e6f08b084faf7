"""What a gallery's assets share."""

from dataclasses import dataclass
from typing import Any

from streetnet_platform.settings.features import Feature
from streetnet_platform.settings.geolocation import (
    CODE_OPTIONS,
    FeatureName,
    GeolocationSettings,
    VideoFeatureName,
)
from streetnet_platform.settings.project import GallerySettings, Settings
from streetnet_platform.settings.weights_file import dump_weights_keys


@dataclass(frozen=True)
class GalleryPlan:
    name: str
    gallery: GallerySettings
    options: GeolocationSettings
    features: FeatureName
    synthetic: bool
    stored_px: int

    @classmethod
    def of(cls, name: str, settings: Settings) -> GalleryPlan:
        city, gallery = settings.gallery_city(name), settings.galleries[name]
        assert city.imagery is not None
        features = settings.gallery_features(name)
        return cls(
            name, gallery, settings.geolocation, features, city.synthetic, city.imagery.size_px
        )

    @property
    def key(self) -> str:
        return f"galleries/{self.name}"

    @property
    def image_sets(self) -> list[str]:
        return self.gallery.image_sets(self.name)

    @property
    def origin(self) -> str:
        return str(self.gallery.folder or f"galleries.{self.name}")

    @property
    def experiment(self) -> str:
        return f"{self.name} gallery"

    @property
    def video_features(self) -> VideoFeatureName:
        return self.gallery.video_features or (
            "backbone" if self.features == "backbone" else "mpeg7"
        )

    @property
    def locator_options(self) -> dict[str, Any]:
        options = self.options.model_dump(mode="json", exclude={"locators"})
        return options | dump_weights_keys(self.options)

    @property
    def scoring(self) -> dict[str, Any]:
        return self.gallery.model_dump(include={"thresholds_km", "correct_km", "apart_m"})

    @property
    def splitting(self) -> dict[str, Any]:
        return self.gallery.model_dump(include={"folds", "index", "refit_growth"})

    @property
    def feature(self) -> Feature:
        return self.options.feature(self.features)

    def rows_key(self, multimodal: bool) -> str:
        """The asset that holds the rows which such a locator learns from."""
        return f"{self.key}/{'modalities' if multimodal else 'vectors'}"

    def params(self, features: str, codes: bool, multimodal: bool = False) -> dict[str, Any]:
        """The settings that have an effect on such a locator, as MLflow lists them."""
        used = {"seed", "clusters", "cells"} | (CODE_OPTIONS if codes else set())
        used |= {"topics", "video_frames"} if multimodal else set()
        used |= {"backbone": {"backbone", "weights"}, "sift": {"sift_words"}}.get(features, set())
        options = self.options.model_dump(mode="json", include=used)
        return {"gallery": self.name, "features": features} | options | self.scoring
