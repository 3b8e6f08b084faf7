"""The settings file as a whole, and reading it."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from streetnet_platform.common.compute import Compute
from streetnet_platform.common.files import named_in_utf8
from streetnet_platform.common.text import read_text
from streetnet_platform.common.validation import LocalPath, Table, check_name, listed
from streetnet_platform.errors import InputError
from streetnet_platform.settings.cities import (
    CitySettings,
    ForecastSettings,
    ImagerySettings,
    Radii,
    Radius,
    Url,
    WithRadii,
)
from streetnet_platform.settings.geolocation import (
    FeatureName,
    GeolocationSettings,
    VideoFeatureName,
)
from streetnet_platform.settings.ranking import AREA, ROADS, Models, RankingSettings

DEFAULT_CONFIG = Path("streetnet.toml")


def plain_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name):
        raise ValueError("a name takes lower-case letters, digits, - and _ only")
    if name in ("galleries", "leaderboard", "report", "studies"):
        raise ValueError("that name is taken by the platform's own assets")
    return name


Name = Annotated[str, AfterValidator(plain_name)]


class Study(Table):
    """Where `cities` or `models` is left out, a study takes them all."""

    cities: Annotated[list[str], BeforeValidator(listed)] | None = None
    models: Models | None = None


class RadiusSweep(Study, WithRadii):
    radii_ft: Radii = list(range(300, 2101, 200))


class GalleryStudy(Table):
    """Where `galleries` or `features` is left out, a study takes them all, or their own."""

    galleries: Annotated[list[str], BeforeValidator(listed)] | None = None
    features: Annotated[list[FeatureName], BeforeValidator(listed)] | None = None


class NovelPlaces(GalleryStudy):
    trials: Annotated[int, Field(ge=1, le=10_000)] = 10


class StudySettings(Table):
    radius_sweep: RadiusSweep | None = None
    camera_direction: Study | None = None
    transfer: Study | None = None
    temporal: Study | None = None
    ablations: GalleryStudy | None = None
    novel_places: NovelPlaces | None = None

    @model_validator(mode="before")
    @classmethod
    def _true_means_the_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {k: {} if v is True else v for k, v in values.items() if v is not False}


MIN_INDEXED_ROWS = 50_000


class GallerySettings(Table):
    folder: LocalPath | None = None
    city: str | None = None
    queries: LocalPath | None = None
    group: str | None = None
    features: FeatureName | None = None
    video_features: VideoFeatureName | None = None
    keypoints: bool = True
    thresholds_km: Annotated[
        list[PositiveFloat], AfterValidator(lambda km: sorted(set(km))), Field(min_length=1)
    ] = [0.025, 0.1, 1, 25, 750]
    correct_km: PositiveFloat | None = None
    apart_m: Annotated[float, Field(ge=0)] = 15
    # Unset, both follow the gallery's size.
    folds: Literal[1, 5] | None = None
    index: bool | None = None
    # An indexed gallery takes new photos in without a refit, until it has grown by this share.
    refit_growth: Annotated[float, Field(ge=0)] = 0.1

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.folder) == bool(self.city):
            raise ValueError("a gallery takes one of folder and city")
        return self

    @property
    def confidence_km(self) -> float:
        """An answer this near counts as right: by default, the middle threshold."""
        return self.correct_km or self.thresholds_km[(len(self.thresholds_km) - 1) // 2]

    def indexed(self, n_rows: int) -> bool:
        return n_rows >= MIN_INDEXED_ROWS if self.index is None else self.index

    def image_sets(self, name: str) -> list[str]:
        """The key prefixes of its pictures, and then of its query pictures."""
        own = f"galleries/{name}"
        return [self.city or own, *([f"{own}/queries"] if self.queries else [])]

    def as_city(self, folder: Path | None) -> CitySettings:
        """Settings that read a folder as a city's photos are read. Dates play no part."""
        group = self.group if folder == self.folder else None
        imagery = ImagerySettings(provider="folder", folder=folder, group=group, date_order="dmy")
        return CitySettings(timezone="UTC", label_window="latest", imagery=imagery)


def _cron_line(line: str) -> str:
    from croniter import croniter

    try:
        if len(croniter(line).expanded) == 5 and croniter(line).get_next():
            return line
    except ValueError:
        pass
    raise ValueError(f'{line!r} is no cron line that ever comes round. "0 4 * * *" is daily at 4')


class RetrainingSettings(Table):
    enabled: bool = True
    schedule: Annotated[str, AfterValidator(_cron_line)] = "0 4 * * *"
    watch_interval_s: Annotated[int, Field(ge=1, le=31 * 86_400)] = 60


def _has_instance(folder: Path) -> Path:
    if not (folder / "dagster.yaml").is_file():
        raise ValueError(f"{folder} holds no dagster.yaml")
    return folder


class TrackingSettings(Table):
    url: Url | None = None
    dagster_home: Annotated[LocalPath, AfterValidator(_has_instance)] | None = None


Port = Annotated[int, Field(ge=1, le=65535)]


class UiSettings(Table):
    dagster_port: Port = 3000
    mlflow_port: Port = 5000
    report_port: Port = 3100

    @property
    def report_url(self) -> str:
        return f"http://127.0.0.1:{self.report_port}/"


# The lookbehinds exclude "Essex", "Sussex", "Middlesex", "scrape", "grape", "drape", "parapet",
# "therapeutic" and "non-domestic". A match may start inside a word, as in "AggravatedRape".
SENSITIVE_NAME_PATTERN = re.compile(
    r"(?<!\bes)(?<!\bsus)(?<!middle)sex|(?<!\bsc)(?<!\b[gd])(?<!\bpa)(?<!\bthe)rape|child"
    r"|(?<!non )(?<!non)domestic|\bdv\b|incest|sodomy|fondling|molest"
)
# The name under which a forecast pools the rare types that are sensitive.
SENSITIVE_POOL = "other_sensitive_types"
UNMATCHED_TYPE_WARNING = (
    'report.sensitive_types: no city has the type "{}", so it withholds nothing.'
)


def normalize_type_name(name: str) -> str:
    """Return `name` case-folded and in NFC, with one space for each run of punctuation."""
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFC", name).casefold()).strip()


class ReportSettings(Table):
    # How many photos the maps may embed, in all. With 0, the report embeds no photo anywhere.
    map_photos: Annotated[int, Field(ge=0, le=100_000)] = 2400
    # Crime types that the report and exports give by zone only. None selects them by name.
    sensitive_types: Annotated[list[str], BeforeValidator(listed)] | None = None

    def is_sensitive(self, crime_type: str) -> bool:
        """Return True if `crime_type` may appear in the report and exports by zone only."""
        if crime_type == SENSITIVE_POOL:
            return self.sensitive_types != []
        name = normalize_type_name(crime_type)
        if self.sensitive_types is None:
            return bool(SENSITIVE_NAME_PATTERN.search(name))
        return name in map(normalize_type_name, self.sensitive_types)

    def filter_public_types(self, crime_types: Iterable[str]) -> list[str]:
        """Return those of `crime_types` that may appear by street and by place, in order."""
        return [crime_type for crime_type in crime_types if not self.is_sensitive(crime_type)]


@dataclass(frozen=True)
class Dataset:
    """A city's images, labelled at one radius."""

    city_name: str
    city: CitySettings
    radius: Radius

    @property
    def name(self) -> str:
        size, unit = self.radius
        short = f"{size}m" if unit == "m" else size if size % 1000 else f"{size // 1000}k"
        return f"{self.city_name}-{short}"

    @property
    def radius_m(self) -> float:
        return self.radius.metres


class Settings(Table):
    cities: dict[Name, CitySettings] = {}
    ranking: RankingSettings = RankingSettings()
    forecast: ForecastSettings = ForecastSettings()
    galleries: dict[Name, GallerySettings] = {}
    geolocation: GeolocationSettings = GeolocationSettings()
    studies: StudySettings = StudySettings()
    retraining: RetrainingSettings = RetrainingSettings()
    compute: Compute = Compute()
    tracking: TrackingSettings = TrackingSettings()
    report: ReportSettings = ReportSettings()
    ui: UiSettings = UiSettings()
    _file: Path | None = None

    def model_post_init(self, context: Any) -> None:
        self._file = (context or {}).get("file")

    @property
    def file(self) -> Path | None:
        """Where these settings were read from."""
        return self._file

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        pictured = [dataset.city_name for dataset in self.datasets()]
        for gallery in self.galleries.values():
            if gallery.city:
                with_pictures = [n for n, c in self.cities.items() if c.imagery and not c.described]
                check_name("city with imagery", gallery.city, with_pictures)
        for city in self.cities.values():
            if city.estimate_with:
                self._check_lender(city, city.estimate_with)
        for name, study in self.studies:
            if isinstance(study, GalleryStudy):
                for gallery_name in study.galleries or ():
                    check_name("gallery", gallery_name, self.galleries)
                if not self.galleries:
                    raise ValueError(f"studies.{name} needs a gallery")
            elif study:
                for city_name in study.cities or ():
                    check_name("city with imagery", city_name, pictured)
                if not self.study_datasets(study):
                    raise ValueError(f"studies.{name} needs a city with imagery")
        return self

    def _check_lender(self, city: CitySettings, name: str) -> None:
        datasets = {dataset.name: dataset for dataset in self.datasets()}
        lender = datasets[check_name("dataset", name, datasets)]
        if lender.city.described != city.described:
            raise ValueError(f"estimate_with: {name} and this city need the same kind of views")
        if not self.estimator(lender):
            raise ValueError(f"estimate_with: {name} needs a model of counts, such as {AREA}")

    @property
    def has_results(self) -> bool:
        return any(self.datasets()) or bool(self.galleries or self.forecasts)

    @property
    def forecasts(self) -> dict[str, ForecastSettings]:
        """By city, for those that have one."""
        own = {
            name: c.forecast or self.forecast for name, c in self.cities.items() if c.has_records
        }
        return {name: forecast for name, forecast in own.items() if forecast.enabled}

    def remove_imagery(self, city_names: Collection[str]) -> Self:
        """Return a copy without the imagery of `city_names`, and without what depends on it."""
        if not city_names:
            return self
        lost = {dataset.name for dataset in self.datasets() if dataset.city_name in city_names}
        changes = {
            "cities": {
                name: city.model_copy(update={"imagery": None}) if name in city_names else city
                for name, city in self.cities.items()
                if city.estimate_with not in lost
            },
            "galleries": {n: g for n, g in self.galleries.items() if g.city not in city_names},
            "studies": StudySettings(),
        }
        return self.model_copy(update=changes)

    def ranking_of(self, city: CitySettings) -> RankingSettings:
        return self.ranking.for_described_views() if city.described else self.ranking

    def count_models(self, dataset: Dataset) -> list[str]:
        return self.ranking_of(dataset.city).count_models(dataset.city.has_roads)

    def estimator(self, dataset: Dataset) -> str | None:
        """The model that estimates streets from their views."""
        ranking = self.ranking_of(dataset.city)
        models = [m for m in self.count_models(dataset) if ranking.options(m).feature()]
        return AREA if AREA in models else next(iter(models), None)

    def estimated_with(self, name: str) -> Dataset | None:
        """The dataset whose model estimates a city's streets: the one it names, or its first."""
        city = self.cities[name]
        found = (d for d in self.datasets() if name == d.city_name or city.estimate_with == d.name)
        dataset = next(found, None)
        return dataset if dataset and self.estimator(dataset) else None

    def gallery_city(self, name: str) -> CitySettings:
        """The settings that a gallery's own pictures are read with."""
        gallery = self.galleries[name]
        return self.cities[gallery.city] if gallery.city else gallery.as_city(gallery.folder)

    def gallery_features(self, name: str) -> FeatureName:
        synthetic = self.gallery_city(name).synthetic
        return self.galleries[name].features or ("im2gps" if synthetic else "backbone")

    def study_datasets(self, study: Study) -> list[Dataset]:
        return [d for d in self.datasets() if not study.cities or d.city_name in study.cities]

    def study_ranking(self, study: Study, cities: Iterable[CitySettings]) -> RankingSettings:
        """With the study's own models. Studies are of photos, so the roads have no part in them."""
        models = [
            m for m in (self.ranking.models if study.models is None else study.models) if m != ROADS
        ]
        ranking = self.ranking.model_copy(update={"models": models})
        return ranking.for_described_views() if any(city.described for city in cities) else ranking

    def datasets(self) -> Iterator[Dataset]:
        for name, city in self.cities.items():
            if city.imagery and city.has_records:
                yield from (Dataset(name, city, radius) for radius in city.radii)


def load_settings(path: Path) -> Settings:
    if not path.is_file():
        raise InputError(f"{path}: no such settings file. `streetnet init` writes one.")
    try:
        values = tomllib.loads(text := read_text(path))
        file = named_in_utf8(path.resolve())
        return Settings.model_validate(values, context={"file": file, "folder": file.parent})
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}.{_toml_hint(text, str(error))}"
        ) from None
    except ValidationError as error:
        raise InputError(f"{path}: {described(error)}.") from None


def optional_settings(path: Path | None) -> Settings | None:
    """The settings at `path`, else at `STREETNET_CONFIG`. The default file alone may be absent."""
    path = path or Path(os.environ.get("STREETNET_CONFIG") or DEFAULT_CONFIG)
    return None if path == DEFAULT_CONFIG and not path.exists() else load_settings(path)


def described(error: ValidationError) -> str:
    return "; ".join(map(_describe, error.errors()))


def _describe(error: ErrorDetails) -> str:
    where = ".".join(str(part) for part in error["loc"] if part != "[key]")
    problem = error["msg"].removeprefix("Value error, ")
    return f"{where}: {problem}" if where else problem


def _toml_hint(text: str, message: str) -> str:
    found = re.search(r"line (\d+)", message)
    line = text.split("\n")[int(found[1]) - 1 if found else -1]
    hints = {
        "[\u201c\u201d\u2018\u2019]": "Use straight quotation marks, as a plain text editor types.",
        r"\\": "Write a path with /, or between single quotes.",
        r"=\s*-?\d+,\d": "Write numbers with a decimal point, and without grouping.",
        "\u00a0": "The line holds a no-break space.",
    }
    return next((f" {hint}" for pattern, hint in hints.items() if re.search(pattern, line)), "")
