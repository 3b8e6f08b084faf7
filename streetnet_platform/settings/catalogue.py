"""The built-in providers, features, rankers and locators. None is imported until it is used."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator, ValidationInfo

from streetnet_platform.common.plugins import Plugin
from streetnet_platform.common.validation import check_name
from streetnet_platform.errors import InputError

MODALITIES = ("image", "video", "tags")


class Part(NamedTuple):
    target: str  # module:Class, within this package
    description: str = ""
    # For a locator: what it reads besides features, and whether it may become the default.
    codes: bool = False
    keypoints: bool = False
    names: bool = False
    multimodal: bool = False
    contends: bool = False
    # For a ranker: whether it can also give counts, and whether one photo is all that it needs.
    gives_counts: bool = False
    single_photo: bool = True
    # "baseline" for one that is there for the others to beat.
    role: str = "model"


class Catalogue(dict[str, Part]):
    """The built-in parts of one kind. A name with a colon is the user's own."""

    def __init__(self, kind: str, parts: Mapping[str, Part]) -> None:
        super().__init__(parts)
        self.kind = kind

    def __missing__(self, name: str) -> Part:
        return Part(name, f"Your own {self.kind}, {name}.", contends=True, gives_counts=True)

    def checked(self, name: object, info: ValidationInfo) -> str:
        if isinstance(name, Plugin):
            return name
        if ":" in str(name):
            return Plugin.named(str(name), (info.context or {}).get("folder", Path.cwd()))
        return check_name(self.kind, str(name), self, ", or name your own as module:Class")

    def load(self, name: str, base: type | None = None) -> Any:
        """The class. A user's own must be a whole `base`."""
        if not isinstance(name, Plugin):
            return resolve_name(f"streetnet_platform.{self[name].target}")
        found = name.load()
        if base and not (inspect.isclass(found) and issubclass(found, base)):
            raise InputError(f"{name} is no subclass of streetnet_platform.{base.__name__}.")
        if missing := sorted(getattr(found, "__abstractmethods__", ())):
            raise InputError(f"{name} does not define {' and '.join(missing)}.")
        return found

    def method(self, name: str) -> str:
        """What a step that uses the part lists among its methods."""
        return name if isinstance(name, Plugin) else f"{self.kind} {name}"


PROVIDERS = Catalogue(
    "provider",
    {
        name: Part(f"imagery.providers.{name}:{name.capitalize()}Provider")
        for name in (
            "folder",
            "mapillary",
            "panoramax",
            "cyclomedia",
            "google",
            "synthetic",
            "table",
        )
    },
)

EXTRACTORS = Catalogue(
    "feature",
    {
        name: Part(f"features.{name}:{name.capitalize()}")
        for name in ("pixels", "hog", "sift", "keypoints", "im2gps", "mpeg7", "sketch", "backbone")
    }
    | {"fc6": Part("features.classic:Fc6"), "int8": Part("features.towers:Int8Backbone")},
)

FINE_TUNED = "ranking.models.fine_tuned:FineTuned"
_SVM, _RLS = "ranking.models.svm:RankingSvm", "ranking.models.least_squares:LeastSquares"
RANKERS = Catalogue(
    "model",
    {
        "city-prior": Part(
            "ranking.models.priors:CityPrior",
            "A baseline that gives one answer for the whole city, and sees no photo.",
            role="baseline",
            gives_counts=True,
        ),
        "nearby-labels": Part(
            "ranking.models.priors:NearbyLabels",
            "A baseline that answers with the ten nearest places' records. It sees no photo.",
            role="baseline",
            gives_counts=True,
        ),
        "roads": Part(
            "ranking.models.roads:RoadsAround",
            "A baseline that reads the lengths, junctions and classes of the roads, and no photo.",
            role="baseline",
            gives_counts=True,
        ),
        "rsvm-hog": Part(_SVM, "A ranking SVM on the directions of a photo's edges (HOG)."),
        "rsvm-sift": Part(_SVM, "A ranking SVM on a photo's distinct spots (SIFT)."),
        "rls-hog": Part(
            _RLS, "A ridge regression on the directions of edges (HOG).", gives_counts=True
        ),
        "rls-sift": Part(_RLS, "A ridge regression on distinct spots (SIFT).", gives_counts=True),
        "alexnet": Part(FINE_TUNED, "AlexNet from ImageNet, fine-tuned."),
        "vgg16": Part(FINE_TUNED, "VGG-16 from ImageNet, fine-tuned."),
        "placesnet": Part(FINE_TUNED, "AlexNet from Places365, fine-tuned."),
        "streetnet": Part(
            "ranking.models.streetnet:StreetNet",
            "The paper's network, trained on these photos alone.",
        ),
        "streetnet-plus": Part(
            "ranking.models.plus:StreetNetPlus",
            "A regression on how a pretrained network describes the photo.",
            gives_counts=True,
        ),
        "streetnet-area": Part(
            "ranking.models.area:StreetNetArea",
            "A regression on all the views within the radius.",
            gives_counts=True,
            single_photo=False,
        ),
        "geoprior-codes": Part(
            "ranking.models.codes:GeoPriorCodes",
            "Least squares on the pooled sparse codes.",
            gives_counts=True,
        ),
    },
)

LOCATORS = Catalogue(
    "locator",
    {
        "nearest-neighbour": Part(
            "geolocation.locators.nearest:NearestNeighbour",
            "A baseline that answers with the position of the most similar photo.",
            role="baseline",
        ),
        "retrieval": Part(
            "geolocation.locators.retrieval:Retrieval",
            "Finds similar photos by a learned measure, checks their geometry, and lets them vote.",
            keypoints=True,
            contends=True,
        ),
        "geoprior-paper": Part(
            "geolocation.locators.paper:LabelVectors",
            "The paper's method, which classifies a photo's sparse codes.",
            codes=True,
        ),
        "geoprior": Part(
            "geolocation.locators.geoprior:GeoPrior",
            "Retrieval, helped by the area that the sparse codes point to.",
            codes=True,
            keypoints=True,
            contends=True,
        ),
        "place-names": Part(
            "geolocation.names.locator:PlaceNames",
            "Weighs similar photos against the names of places that the gallery may lack.",
            names=True,
            contends=True,
        ),
        "tfidf": Part(
            "geolocation.multimodal.tfidf:TfIdf",
            "A baseline that answers with the position of the most similar tags.",
            role="baseline",
            multimodal=True,
        ),
        "multimodal-paper": Part(
            "geolocation.multimodal.aligned:AlignedLabelVectors",
            "The paper's label vectors, on the aligned codes of image, video and tags.",
            codes=True,
            multimodal=True,
        ),
        "multimodal": Part(
            "geolocation.multimodal.fusion:Fusion",
            "Image, video and tags, weighed together in one vote.",
            multimodal=True,
            contends=True,
        ),
        "multimodal-names": Part(
            "geolocation.names.locator:NamedFusion",
            "Image, video and tags, with the places that a photo looks like or a tag names.",
            names=True,
            multimodal=True,
            contends=True,
        ),
    },
)


ProviderName = Annotated[str, PlainValidator(PROVIDERS.checked)]
RankerName = Annotated[str, PlainValidator(RANKERS.checked)]
LocatorName = Annotated[str, PlainValidator(LOCATORS.checked)]


def feature_name(*built_in: str) -> PlainValidator:
    return PlainValidator(Catalogue("feature", dict.fromkeys(built_in, Part(""))).checked)
