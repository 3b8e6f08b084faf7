"""The `[ranking]` table of the settings, with a table per model."""

import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    model_validator,
)

from streetnet_platform.common.validation import Table, distinct, listed
from streetnet_platform.settings.catalogue import RANKERS, RankerName, feature_name
from streetnet_platform.settings.features import (
    CLIP,
    DINOV2,
    TABLE,
    TABLE_FEATURE,
    Feature,
)
from streetnet_platform.settings.geolocation import SIZES_PX, CodingSettings
from streetnet_platform.settings.weights_file import WeightsPath, dump_weights_keys

AREA, ROADS = "streetnet-area", "roads"
BACKBONE_TABLES = ("streetnet_plus", "streetnet_area", "geoprior_codes")
BatchSize = Annotated[int, Field(ge=2)]
LearningRate = Annotated[float, Field(gt=0, le=100)]
Models = Annotated[
    list[RankerName],
    BeforeValidator(
        lambda names: [m for name in listed(names) for m in (RANKERS if name == "all" else [name])]
    ),
]


def with_priors(models: list[str]) -> list[str]:
    """The models, after the two that use no image and stand in every table."""
    return distinct(["city-prior", "nearby-labels", *models])


class ModelSettings(Table):
    def feature(self) -> Feature | None:
        """What the model reads of an image, if anything."""
        return None

    def caveat(self) -> str:
        """How training was cut down, to be stated beside the scores."""
        return ""

    def in_use(self) -> dict[str, Any]:
        """The settings that have any effect, as MLflow lists them."""
        values, feature = self.model_dump(mode="json"), self.feature()
        idle = {"epochs"} if values.get("max_steps") else set()
        idle |= set() if feature and feature.network else {"backbone"}
        idle |= set() if feature and feature.size_px == values.get("image_px") else {"image_px"}
        own = {f"parameters.{key}": value for key, value in values.pop("parameters", {}).items()}
        return {key: value for key, value in values.items() if key not in idle} | own


class TrainingSettings(ModelSettings):
    # A small dataset gets this many steps, even if they are more than `epochs` passes.
    least_steps: ClassVar[int]
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 8
    max_steps: Annotated[int, Field(ge=1, le=10**8)] | None = None
    batch_size: BatchSize = 64
    patience: PositiveInt = 4

    def steps(self, n_images: int) -> int:
        """The most steps that a network may train for."""
        passes = math.ceil(self.epochs * n_images / self.batch_size)
        return self.max_steps or max(self.least_steps, passes)

    def budget(self) -> str:
        scaled = f"{self.epochs} passes or {self.least_steps} steps, whichever is more"
        return f"at most {f'{self.max_steps} steps' if self.max_steps else scaled}"


class StreetNetSettings(TrainingSettings):
    least_steps = 600
    image_px: Annotated[int, Field(ge=16, le=512)] = 64
    learning_rate: LearningRate = 1.0

    def feature(self) -> Feature:
        return Feature("pixels", self.image_px)

    def caveat(self) -> str:
        return f"{self.image_px} px, {self.budget()}"


class StreetNetPlusSettings(ModelSettings):
    backbone: str = DINOV2
    weights: WeightsPath | None = None
    image_px: Annotated[int, Field(ge=28, le=1024)] = 224

    def feature(self) -> Feature:
        return _feature("backbone", self.image_px, self.backbone, self.weights)


def _feature(kind: str, size_px: int, backbone: str, weights: Path | None) -> Feature:
    return TABLE_FEATURE if backbone == TABLE else Feature(kind, size_px, backbone, weights)


class CodesSettings(StreetNetPlusSettings, CodingSettings):
    pass


class HogSettings(ModelSettings):
    image_px: Annotated[int, Field(ge=16, le=128, multiple_of=8)] = 64

    def feature(self) -> Feature:
        return Feature("hog", self.image_px)

    def caveat(self) -> str:
        return f"{self.image_px} px"


class SiftSettings(ModelSettings):
    image_px: Annotated[int, Field(ge=32, le=1024)] = 224
    words: Annotated[int, Field(ge=2, le=100_000)] = 256

    def feature(self) -> Feature:
        return Feature("sift", self.image_px)


class SvmSettings(ModelSettings):
    loss: Literal["squared-hinge", "logistic"] = "squared-hinge"
    # The RBF kernel is exact up to this many training images, and a Nyström approximation beyond.
    landmarks: Annotated[int, Field(ge=2)] = 1000


class SvmHogSettings(SvmSettings, HogSettings):
    pass


class SvmSiftSettings(SvmSettings, SiftSettings):
    pass


class FineTuneSettings(TrainingSettings):
    least_steps = 120
    network: ClassVar[str]
    weights: WeightsPath | None = None
    fine_tune: Literal["top", "all"] = "top"
    image_px: Annotated[int, Field(ge=64, le=512)] = 224
    learning_rate: LearningRate = 1e-4

    def feature(self) -> Feature:
        if self.fine_tune == "all":
            return Feature("pixels", self.image_px)
        return Feature("fc6", self.image_px, self.network, self.weights)

    def caveat(self) -> str:
        frozen = "layers up to fc6 frozen, " if self.fine_tune == "top" else ""
        return f"{frozen}{self.image_px} px, {self.budget()}"


class AlexNetSettings(FineTuneSettings):
    network = "alexnet"


class Vgg16Settings(FineTuneSettings):
    network = "vgg16"


class PlacesNetSettings(FineTuneSettings):
    network = "placesnet"


OwnFeature = Annotated[str, feature_name("backbone", "hog", "sift", "im2gps", "pixels", "none")]


class OwnModelTable(BaseModel):
    """As the user writes it: `features`, and then the model's own parameters."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)
    features: OwnFeature = "backbone"


class OwnModelSettings(ModelSettings):
    features: OwnFeature
    parameters: dict[str, Any] = {}
    image_px: int = 224
    backbone: str = ""
    weights: WeightsPath | None = None
    words: int | None = None

    def feature(self) -> Feature | None:
        if self.features == "none":
            return None
        return _feature(self.features, self.image_px, self.backbone, self.weights)


class AreaSettings(StreetNetPlusSettings):
    backbone: str = CLIP
    features: Annotated[str, feature_name("backbone", "hog", "im2gps")] = "backbone"

    def feature(self) -> Feature:
        if self.features == "backbone":
            return super().feature()
        return Feature(self.features, {"hog": 64, **SIZES_PX}.get(self.features, self.image_px))


class RankingSettings(Table):
    models: Models = ["streetnet", "streetnet-plus", AREA]
    # Whether to score counts beside the mix.
    counts: bool = True
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    streetnet: StreetNetSettings = StreetNetSettings()
    streetnet_plus: StreetNetPlusSettings = StreetNetPlusSettings()
    streetnet_area: AreaSettings = AreaSettings()
    geoprior_codes: CodesSettings = CodesSettings()
    rsvm_hog: SvmHogSettings = SvmHogSettings()
    rsvm_sift: SvmSiftSettings = SvmSiftSettings()
    rls_hog: HogSettings = HogSettings()
    rls_sift: SiftSettings = SiftSettings()
    alexnet: AlexNetSettings = AlexNetSettings()
    vgg16: Vgg16Settings = Vgg16Settings()
    placesnet: PlacesNetSettings = PlacesNetSettings()
    own: dict[RankerName, OwnModelTable] = {}

    @model_validator(mode="before")
    @classmethod
    def _gather_own_tables(cls, values: Any) -> Any:
        if not (own := isinstance(values, dict) and {k: v for k, v in values.items() if ":" in k}):
            return values
        return {key: value for key, value in values.items() if key not in own} | {"own": own}

    @property
    def scored_models(self) -> list[str]:
        return with_priors(self.models)

    def count_models(self, has_roads: bool) -> list[str]:
        models = with_priors([*[ROADS] * has_roads, *self.models]) if self.counts else []
        return [model for model in models if RANKERS[model].gives_counts]

    def for_described_views(self) -> RankingSettings:
        """A table's columns take the backbone's place, and models that need pixels drop out."""
        described = {"backbone": TABLE, "weights": None}
        tables = {n: getattr(self, n).model_copy(update=described) for n in BACKBONE_TABLES}
        # `model_copy` does not validate, so `features` is set only on the table that declares it.
        tables["streetnet_area"] = tables["streetnet_area"].model_copy(
            update={"features": "backbone"}
        )
        changed = self.model_copy(update=tables)
        features = {model: changed.options(model).feature() for model in self.models}
        models = [model for model, each in features.items() if not each or each.kind == TABLE]
        return changed.model_copy(update={"models": models})

    def options(self, model: str) -> ModelSettings:
        """The model's own table. A model with none has no options."""
        if ":" in model:
            return self.own_options(self.own.get(model, OwnModelTable()))
        table: ModelSettings = getattr(self, model.replace("-", "_"), ModelSettings())
        return table

    def own_options(self, table: OwnModelTable) -> OwnModelSettings:
        """A feature is set up as for the built-in model that reads it, so both share it."""
        like = {"backbone": "streetnet-plus", "hog": "rls-hog", "sift": "rls-sift"}
        like |= {"pixels": "streetnet"}
        borrowed = dict(self.options(like[table.features])) if table.features in like else {}
        setup = {
            key: value for key, value in borrowed.items() if key in OwnModelSettings.model_fields
        }
        setup.setdefault("image_px", SIZES_PX.get(table.features, 224))
        return OwnModelSettings(
            features=table.features, parameters=table.model_extra or {}, **setup
        )

    def recipe(self, model: str) -> list[Any]:
        """The settings that decide what this model learns."""
        options = self.options(model)
        return [model, self.seed, options.model_dump() | dump_weights_keys(options)]
