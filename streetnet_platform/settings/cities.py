"""The `[cities.NAME]` tables of the settings."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from streetnet_platform.common.plugins import Plugin
from streetnet_platform.common.validation import (
    LocalPath,
    Patterns,
    Seconds,
    Table,
    check_name,
    distinct,
    listed,
)
from streetnet_platform.settings.catalogue import ProviderName
from streetnet_platform.settings.presets import PRESETS, preset_named

METRES_PER_FOOT = 0.3048
DateOrder = Literal["mdy", "dmy", "ymd"]


def _known_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"{name!r} is not a time zone name such as America/Chicago") from None
    return name


def _plain_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s@?#]+", url):
        raise ValueError("a URL starts with https://, and holds no query, key or password")
    return url


Radii = Annotated[
    list[Annotated[int, Field(gt=0, le=1_000_000)]],
    BeforeValidator(listed),
    AfterValidator(distinct),
    Field(min_length=1),
]
Layers = Annotated[list[str], BeforeValidator(listed)]
Url = Annotated[str, AfterValidator(_plain_url)]
Position = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]

PresetName = Annotated[str, AfterValidator(lambda name: check_name("preset", name, PRESETS))]


class Radius(NamedTuple):
    size: int
    unit: Literal["ft", "m"] = "ft"

    @property
    def metres(self) -> float:
        return self.size * (METRES_PER_FOOT if self.unit == "ft" else 1)

    @property
    def feet(self) -> int:
        return round(self.metres / METRES_PER_FOOT)

    def __str__(self) -> str:
        return f"{self.size:,} {self.unit}"


class WithRadii(Table):
    """Radii in metres replace the default ones in feet, and join any that are named."""

    radii_ft: Radii = [1000, 2000]
    radii_m: Radii | None = None

    @property
    def radii(self) -> list[Radius]:
        feet = self.radii_ft if "radii_ft" in self.model_fields_set or not self.radii_m else []
        return [*map(Radius, feet), *(Radius(size, "m") for size in self.radii_m or ())]


class ColumnSettings(Table):
    id: str | None = None
    time: str | None = None
    time_of_day: str | None = None
    year: str | None = None
    month: str | None = None
    day: str | None = None
    hour: str | None = None
    minute: str | None = None
    type: str | None = None
    latitude: str | None = None
    longitude: str | None = None
    x: str | None = None
    y: str | None = None
    position: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_column_for_both_is_a_position(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not (both := values.get("latitude")):
            return values
        joined = {"latitude": None, "longitude": None, "position": both}
        return values | joined if both == values.get("longitude") else values

    @model_validator(mode="after")
    def _roles_fit_together(self) -> Self:
        needs = {"month": "year", "day": "month", "minute": "hour"}
        for role, needed in needs.items():
            if getattr(self, role) and not getattr(self, needed):
                raise ValueError(f"{role} needs {needed} too")
        rivals = [("time", "year"), ("time_of_day", "hour")]
        for first, second in (*rivals, ("position", "latitude"), ("position", "x")):
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"name {first} or {second}, not both")
        return self


class NetworkSettings(Table):
    connections: Annotated[int, Field(ge=1, le=128)] = 16
    requests_per_second: Annotated[float, Field(ge=1e-4)] | None = None
    timeout_s: Seconds = 60.0
    attempts: PositiveInt = 8
    first_wait_s: Seconds = 0.5


class PortalSettings(Table):
    kind: Literal["arcgis", "socrata"]
    url: Url
    layers: Layers = []
    where: str = ""

    @model_validator(mode="after")
    def _socrata_names_its_sets(self) -> Self:
        ids = [re.fullmatch(r"\w{4}-\w{4}", name) for name in self.layers]
        if self.kind == "socrata" and not (ids and all(ids)):
            raise ValueError('a Socrata portal needs the ids of its sets: layers = ["qgea-i56i"]')
        return self


class DateRange(Table):
    since: date | None = None
    until: date | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since and self.since > (self.until or date.today()):
            raise ValueError(f"since is after {'until' if self.until else 'today'}")
        return self


class CrimePortalSettings(PortalSettings, DateRange):
    lookback_days: Annotated[int, Field(ge=0, le=36_500)] = 90


class CrimeSettings(Table):
    files: Patterns = []
    portal: CrimePortalSettings | None = None
    quiet_days: PositiveInt | None = None
    # The first and last dates with complete records. Each overrides the inferred one.
    complete_from: date | None = None
    complete_until: date | None = None
    layer: Layers = []
    columns: ColumnSettings = ColumnSettings()
    # The type of every row, for files with no column for it.
    type: Annotated[str, Field(min_length=1)] | None = None
    clock: Literal["local", "stated"] | None = None
    offences: dict[str, Annotated[str, Field(min_length=1)]] = {}
    crs: str | int | None = None
    date_order: DateOrder | None = None
    # Where very many records share a position: those that are right, and those that are not.
    real_places: list[Position] = []
    false_places: list[Position] = []

    @model_validator(mode="after")
    def _check_complete_range(self) -> Self:
        first, last = self.complete_from, self.complete_until
        if first and last and first > last:
            raise ValueError(f"complete_from ({first}) is after complete_until ({last})")
        if last and last > date.today():
            raise ValueError(f"complete_until ({last}) is in the future")
        return self


class RoadSettings(Table):
    files: Patterns = []
    layer: Layers = []
    portal: PortalSettings | None = None
    counties: Annotated[
        list[Annotated[str, Field(pattern=r"^\d{5}$")]], BeforeValidator(listed)
    ] = []
    tiger_year: Annotated[int, Field(ge=2011)] = 2024
    tiger_url: Url = "https://www2.census.gov/geo/tiger"
    crs: str | int | None = None
    exclude: dict[str, Annotated[list[str | int], BeforeValidator(listed)]] | None = None

    @property
    def downloaded(self) -> bool:
        return bool(self.portal or self.counties)


class ViewpointSettings(Table):
    placement: Literal["crimes", "even"] = "crimes"
    headings: Literal["perpendicular", "compass", "along"] = "perpendicular"
    samples_per_crime: Annotated[int, Field(ge=1, le=1000)] = 2
    sigma_m: Annotated[float, Field(gt=0, le=100_000)] = 30.0
    max_road_distance_m: Annotated[float, Field(gt=0, le=100_000)] = 50.0
    spacing_m: Annotated[float, Field(ge=1, le=100_000)] = 20.0
    seed: NonNegativeInt = 0


class ImagerySettings(DateRange):
    provider: ProviderName
    folder: LocalPath | None = None
    # For views that another tool has described: its table, and the column that names each view.
    file: LocalPath | None = None
    id: str | None = None
    # The table's columns to use, with wildcards. It is dumped only if set, as dumps are cache keys.
    features: Annotated[list[str], BeforeValidator(listed), Field(min_length=1)] | None = Field(
        default=None, exclude_if=lambda patterns: patterns is None
    )
    captured: date | None = None
    group: str | None = None
    date_order: DateOrder | None = None
    size_px: Annotated[int, Field(ge=32, le=2048)] = 224
    max_images: Annotated[int, Field(ge=4)] = 20_000
    max_new_images: NonNegativeInt = 2_000
    url: Url | None = None
    max_distance_m: Annotated[float, Field(gt=0, le=100)] = 15.0
    heading_tolerance_deg: Annotated[float, Field(ge=0, le=180)] = 25.0
    google_permission: bool = False

    @model_validator(mode="after")
    def _folder_goes_with_its_provider(self) -> Self:
        if (self.provider == "folder") != (self.folder is not None):
            raise ValueError('provider = "folder" and the folder key go together')
        if (self.provider == "table") != (self.file is not None):
            raise ValueError('provider = "table" and the file key go together')
        if self.features and self.provider != "table":
            raise ValueError(f'features is for provider = "table", not "{self.provider}"')
        if self.provider == "google" and not self.google_permission:
            raise ValueError(
                "Google's terms forbid storing its images and training on them. Set "
                "google_permission = true only if Google has given you separate permission"
            )
        return self

    @property
    def source(self) -> Path | None:
        """The user's own folder or table, which brings its own viewpoints."""
        return self.folder or self.file


class ForecastSettings(Table):
    enabled: bool = True
    period_days: Annotated[int, Field(ge=1, le=3650)] = 91


class CitySettings(WithRadii):
    preset: PresetName | None = None
    timezone: Annotated[str, AfterValidator(_known_timezone)]
    boundary: LocalPath | None = None
    boundary_portal: PortalSettings | None = None
    zones: LocalPath | None = None
    window_days: Annotated[int, Field(ge=1, le=36_500)] = 182
    label_window: Literal["capture", "latest"] = "capture"
    min_crimes: PositiveInt = 10
    crimes: CrimeSettings = CrimeSettings()
    roads: RoadSettings = RoadSettings()
    viewpoints: ViewpointSettings = ViewpointSettings()
    imagery: ImagerySettings | None = None
    network: NetworkSettings = NetworkSettings()
    # In place of the `[forecast]` of all cities.
    forecast: ForecastSettings | None = None
    # For a city with no records: the dataset whose model estimates its streets.
    estimate_with: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _none_is_no_imagery(cls, values: Any) -> Any:
        imagery = values.get("imagery") if isinstance(values, dict) else None
        absent = isinstance(imagery, dict) and imagery.get("provider") == "none"
        return values | {"imagery": None} if absent else values

    @model_validator(mode="before")
    @classmethod
    def _no_records_means_even_places(cls, values: Any) -> Any:
        if not (isinstance(values, dict) and values.get("estimate_with")):
            return values
        defaults = {"label_window": "latest", "viewpoints": {"placement": "even"}}
        return _merged(defaults, values)

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, values: Any) -> Any:
        if not isinstance(values, dict) or "preset" not in values:
            return values
        preset = PRESETS[check_name("preset", str(values["preset"]), PRESETS)]
        replaced = "radii_ft" if values.keys() & {"radii_m", "radii-m"} else None
        defaults = {key: value for key, value in preset.settings.items() if key != replaced}
        # A preset's portals serve only where the user brings no source of their own.
        for table, portals in preset.portals.items():
            own = (
                {"files": []}
                if table == "crimes" and values.get("estimate_with")
                else values.get(table)
            )
            if (
                not isinstance(own, dict)
                or "portal" in own
                or not own.keys() & {"files", "counties"}
            ):
                defaults = _merged(defaults, portals)
        return _merged(defaults, values)

    @model_validator(mode="after")
    def _columns_are_named(self) -> Self:
        columns = self.crimes.columns
        if self.estimate_with and (self.crimes.files or self.crimes.portal):
            raise ValueError("estimate_with is for a city with no crimes of its own")
        if self.estimate_with and not (self.imagery and self.viewpoints.placement == "even"):
            raise ValueError('estimate_with needs imagery, at viewpoints with placement = "even"')
        if self.crimes.type and (columns.type or self.crimes.offences):
            raise ValueError("crimes.type is for files with no column of types or offences")
        if self.crimes.portal and columns.year:
            raise ValueError("a portal is pulled by date, so it needs crimes.columns.time")
        if (self.crimes.files or self.crimes.portal) and (problem := self.unnamed_columns):
            raise ValueError(problem)
        if (columns.x or columns.y) and not (self.crimes.crs or self.preset):
            raise ValueError("crimes.columns x and y need crimes.crs, such as 'EPSG:2263'")
        return self

    @property
    def unnamed_columns(self) -> str | None:
        """What the settings still have to say before a crime file can be read."""
        columns = self.crimes.columns
        if not (self.preset or columns.time or columns.year):
            return "a city with no preset needs crimes.columns, with time and type"
        if not (self.preset or columns.type or self.crimes.type):
            return "name crimes.columns.type, or give every row one type with crimes.type"
        return None

    @property
    def generated(self) -> bool:
        """Whether the town's roads and records are made up."""
        return self.preset == "demo"

    @property
    def named_types(self) -> set[str] | None:
        """The types that a record can have, or None if each offence is a type of its own."""
        if self.crimes.type:
            return {self.crimes.type}
        preset = preset_named(self.preset)
        mappings = (preset.codes, preset.offences, self.crimes.offences)
        return {name for mapping in mappings for name in mapping.values()} or None

    @property
    def samples_viewpoints(self) -> bool:
        """A photo folder brings its own viewpoints and needs no roads, and so may a plug-in."""
        if self.imagery and not isinstance(self.imagery.provider, Plugin):
            return not self.imagery.source
        return bool(self.roads.files or self.roads.downloaded or self.generated)

    @property
    def has_records(self) -> bool:
        return not self.estimate_with

    @property
    def has_roads(self) -> bool:
        """A preset's roads are not downloaded for photos that come with their positions."""
        roads = self.roads
        named = roads.files or roads.counties or (roads.portal and not self.preset)
        return bool(named or self.generated or self.samples_viewpoints)

    @property
    def described(self) -> bool:
        """Whether its views are rows of another tool's features, with no pictures."""
        return bool(self.imagery and self.imagery.file)

    def get_table_feature_settings(self) -> list[Any]:
        """Return the settings that select a table's features, or [] if the city has no table."""
        if not (self.imagery and self.imagery.file):
            return []
        return [self.imagery.features, sorted(self.named_types or ())]

    @property
    def views_follow_crimes(self) -> bool:
        """If so, where there are views gives the records away."""
        return self.samples_viewpoints and self.viewpoints.placement == "crimes"

    @property
    def downloads_boundary(self) -> bool:
        return not self.boundary and bool(self.boundary_portal or self.roads.counties)

    @property
    def synthetic(self) -> bool:
        """Whether its pictures are."""
        return self.imagery is not None and self.imagery.provider == "synthetic"


def _merged(defaults: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    merged = defaults | values
    for key, default in defaults.items():
        if isinstance(default, dict) and isinstance(values.get(key), dict):
            merged[key] = _merged(default, values[key])
    return merged
