"""The scores of rankers and locators, as they are stored and as `--json` prints them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from streetnet_platform.common.files import read_json, write_json
from streetnet_platform.common.validation import Record
from streetnet_platform.evaluation.paired import Contributions
from streetnet_platform.settings.catalogue import LOCATORS

METRICS = ("ndcg_3", "ndcg_5", "ndcg_7", "p_3", "p_5", "p_7", "map")
# For a field that only some rows have.
_IF_SET = Field(exclude_if=lambda value: value is None)


class Skill(Record):
    """With 95% intervals. A figure is None where it is undefined."""

    skill: float | None = None
    skill_low: float | None = None
    skill_high: float | None = None
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None


class Difference(Record):
    """A score less that of the model `against`, with its paired 95% interval."""

    against: str
    difference: float
    low: float | None
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


class Comparable(Record):
    contributions: Contributions | None = None
    # Set once the row stands beside its rivals.
    against_best: Difference | None = None


class RankingMeasures(Comparable, Skill):
    n_test: int = 0
    n_blocks: int | None = None
    # Before any allowance for the other models that were tried.
    p_value_alone: float | None = None
    ndcg_3: float | None = None
    ndcg_5: float | None = None
    ndcg_7: float | None = None
    p_3: float | None = None
    p_5: float | None = None
    p_7: float | None = None
    map: float | None = None
    rmse_by_type: dict[str, float] = {}
    # For a model that pools the views of a place: its figures from a single photo.
    one_view: Skill | None = None


class Identity(Record):
    dataset: str
    model: str
    split: str
    synthetic: bool
    not_run: str | None = None
    mlflow_run_id: str
    model_uri: Annotated[str | None, _IF_SET] = None

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"contributions"})


class RankingScore(RankingMeasures, Identity):
    # Ranking is of the mix of types. An "added" row scores a model against one with no photo.
    task: Literal["ranking", "counts", "added"] = "ranking"
    radius_ft: int
    uses_photo: bool
    caveat: str = ""
    window_coverage: float | None = None
    skill_by_fold: list[float | None] = []
    # Both are None until the row is judged beside its rivals.
    p_value: float | None = None
    photo_helps: bool | None = None
    # A study's name, the city or dataset that it is of, and what this row varies.
    study: Annotated[str | None, _IF_SET] = None
    subject: Annotated[str | None, _IF_SET] = None
    variant: Annotated[str | None, _IF_SET] = None
    # For an "added" row: what is known without the photos. Its gain is over a model of that.
    on_top_of: Annotated[str | None, _IF_SET] = None

    @property
    def table(self) -> str:
        if self.study:
            return f"{self.subject}: {self.study}"
        return self.dataset + {"counts": " counts", "added": ": what photos add"}.get(self.task, "")

    def as_json(self) -> dict[str, Any]:
        unranked = () if self.task == "ranking" else METRICS
        return {key: value for key, value in super().as_json().items() if key not in unranked}

    @property
    def test_set(self) -> object:
        """Rows of one table are rivals if this is equal."""
        return self.split, self.variant

    @property
    def for_one_photo(self) -> Self:
        return self.replace(**dict(self.one_view or ()))


class Guess(Record):
    """How a guess that ignores the query does."""

    within_km: dict[str, float]
    median_km: float


class LocatorMeasures(Comparable):
    """Shares are keyed by their threshold in km."""

    n_test: int
    n_groups: int
    n_folds: int = 1
    within_km: dict[str, float]
    within_km_low: dict[str, float]
    within_km_high: dict[str, float]
    median_km: float
    median_km_low: float
    median_km_high: float
    apart_m: float
    within_km_apart: dict[str, float]
    within_km_gps: dict[str, float]
    correct_km: float
    recall_at: dict[str, float]
    precision: list[float]
    recall: list[float]
    mean_confidence: float
    validation_score: float
    tuned: dict[str, float] = {}
    # By "chance", a gallery photo drawn by lot, and by "centre", the gallery's most central one.
    guesses: dict[str, Guess] = {}


class LocatorScore(LocatorMeasures, Identity):
    task: Literal["geolocation"] = "geolocation"
    modalities: list[str] = ["image"]
    features: str
    video_features: Annotated[str | None, _IF_SET] = None

    @property
    def test_set(self) -> object:
        return self.modalities

    @property
    def multimodal(self) -> bool:
        return LOCATORS[self.model].multimodal

    @property
    def table(self) -> str:
        return f"{self.dataset} gallery" + (", by modality" if self.multimodal else "")


class ForecastMeasures(Comparable):
    """With 95% intervals. The hit rate is None where no type has enough crimes in a period."""

    n_test: int = 0
    n_periods: int = 0
    deviance_explained: float | None = None
    deviance_explained_low: float | None = None
    deviance_explained_high: float | None = None
    hit_rate: float | None = None
    hit_rate_low: float | None = None
    hit_rate_high: float | None = None
    pai: float | None = None
    pai_low: float | None = None
    pai_high: float | None = None
    hit_rate_by_type: dict[str, float] = {}
    # The types with too few records in every period, which the hit rate leaves out.
    hit_rate_omitted_types: list[str] = []
    # The share of counts within their 90% range: all, and those expected to be at least one.
    ranges_held: float | None = None
    ranges_held_busy: float | None = None


class ForecastScore(ForecastMeasures, Identity):
    task: Literal["forecast"] = "forecast"
    # What is forecast for: "streets", or "cells" of a grid.
    unit: str
    since: str | None = None
    until: str | None = None
    # The length of the forecast's period, and of the backtest's, which a short history shortens.
    period_days: int | None = None
    backtest_days: int | None = None
    # Whether the published forecast is this model's.
    chosen: bool = False
    # For a model that adds roads or photos to another: what they add.
    added: Difference | None = None

    @property
    def table(self) -> str:
        return f"{self.dataset} forecast"

    @property
    def test_set(self) -> object:
        return self.split


class GalleryCase(Record):
    variant: str
    within_km: dict[str, float]
    subject: str = ""
    features: str = ""
    synthetic: bool = False


class AblationScore(GalleryCase):
    size: str | None
    n_test: int
    score: float
    # Against the variant that it is compared with, if there is one.
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None

    @property
    def changes(self) -> list[float]:
        return [x for x in (self.change, self.change_low, self.change_high) if x is not None]


class NovelPlacesScore(GalleryCase):
    trials: int
    accuracy: float
    accuracy_sd: float
    median_km: float


Score = RankingScore | LocatorScore | ForecastScore


def write_scores(path: Path, rows: Iterable[Record]) -> None:
    write_json(path, [row.model_dump(mode="json") for row in rows])


def read_scores[R: Record](path: Path, kind: type[R]) -> list[R]:
    return [kind.model_validate(row) for row in read_json(path)]
