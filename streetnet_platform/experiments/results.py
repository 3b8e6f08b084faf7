"""Every model's scores, gathered from the home and judged beside its rivals."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

from streetnet_platform.common.plugins import slug
from streetnet_platform.errors import InputError
from streetnet_platform.evaluation.comparison import against_the_best, judged
from streetnet_platform.evaluation.scores import (
    ForecastScore,
    LocatorScore,
    RankingScore,
    Score,
    read_scores,
)
from streetnet_platform.evaluation.verdict import with_verdicts
from streetnet_platform.imagery.listing import other_modalities
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.catalogue import LOCATORS
from streetnet_platform.settings.project import Dataset, Settings
from streetnet_platform.settings.ranking import AREA

SCORES_FILE, STUDY_FILE = "scores.json", "study.json"
PREDICTIONS_FILE, ANSWERS_FILE = "predictions.parquet", "answers.parquet"
CHAMPION_FILE = "champion.json"
MIN_WORLD_THRESHOLD_KM = 25
TEMPORAL, ADDED = "studies/temporal", "photos-add"


class CountUse(StrEnum):
    """A use of a dataset's count models. Each has a registered model and a champion."""

    RANK = "counts"
    ESTIMATES = "estimates"

    def get_model_name(self, dataset: str) -> str:
        """Return the name of the registered model of `dataset` for this use."""
        return f"{dataset}.{self}"

    def get_asset_key(self, dataset: str) -> str:
        """Return the key of the asset that promotes the model of `dataset` for this use."""
        return f"{dataset}/{self}-champion"


def gallery_locators(settings: Settings, name: str) -> list[str]:
    """Video and tags need a folder that has some. Place names need a gallery that may be wide."""
    gallery = settings.galleries[name]
    others, pretrained = (
        other_modalities(gallery.folder),
        settings.gallery_features(name) == "backbone",
    )
    wide = gallery.folder and pretrained and max(gallery.thresholds_km) >= MIN_WORLD_THRESHOLD_KM
    parts = {model: LOCATORS[model] for model in settings.geolocation.scored_locators}
    return [m for m, p in parts.items() if (others or not p.multimodal) and (wide or not p.names)]


def ranking_results(
    home: Home, settings: Settings | None, task: str = "ranking"
) -> list[RankingScore]:
    """Of the models that the settings name; without settings, of all in the home."""
    if settings is None:
        patterns = _folders(task, ["*"], temporal=True)
        folders = sorted(path for end in patterns for path in home.asset("").glob(f"*/{end}"))
    else:
        folders = [
            home.asset(f"{dataset.name}/{end}")
            for dataset in settings.datasets()
            for end in _folders(task, list(map(slug, _models(settings, dataset, task))), False)
        ]
        if task == "ranking" and (study := settings.studies.temporal):
            folders += [home.asset(f"{d.name}/{TEMPORAL}") for d in settings.study_datasets(study)]
    paths = (folder / (STUDY_FILE if folder.match(TEMPORAL) else SCORES_FILE) for folder in folders)
    rows = [row for path in paths if path.exists() for row in read_scores(path, RankingScore)]
    judge = with_verdicts if task == "added" else judged
    return [row for table in by_table(rows) for row in judge(table)]


def _models(settings: Settings, dataset: Dataset, task: str) -> list[str]:
    if task == "ranking":
        return settings.ranking_of(dataset.city).scored_models
    return [model for model in settings.count_models(dataset) if task == "counts" or model == AREA]


def _folders(task: str, models: Sequence[str], temporal: bool) -> list[str]:
    """Within a dataset's."""
    if task == "added":
        return [ADDED] * bool(models)
    group = "models" if task == "ranking" else task
    return [f"{group}/{model}" for model in models] + [TEMPORAL] * (temporal and task == "ranking")


def forecast_results(home: Home, settings: Settings | None) -> list[ForecastScore]:
    if settings is None:
        paths = sorted(home.asset("").glob(f"*/forecast/{SCORES_FILE}"))
    else:
        paths = [home.asset(f"{name}/forecast") / SCORES_FILE for name in settings.forecasts]
    return [r for p in paths if p.exists() for r in against_the_best(read_scores(p, ForecastScore))]


def locator_results(home: Home, settings: Settings | None) -> list[LocatorScore]:
    if settings is None:
        paths = sorted(home.asset("galleries").glob(f"*/locators/*/{SCORES_FILE}"))
    else:
        pairs = ((at, name) for at in settings.galleries for name in gallery_locators(settings, at))
        paths = [home.asset(f"galleries/{at}/locators/{slug(m)}/{SCORES_FILE}") for at, m in pairs]
    rows = [row for path in paths if path.exists() for row in read_scores(path, LocatorScore)]
    if settings is None:
        order = {name: number for number, name in enumerate(LOCATORS)}
        rows.sort(key=lambda row: (row.dataset, row.multimodal, order.get(row.model, len(order))))
    return [row for table in by_table(rows) for row in against_the_best(table)]


def read_results(home: Home, settings: Settings | None) -> list[Score]:
    of_photos = (ranking_results(home, settings, task) for task in ("ranking", "counts", "added"))
    rows: list[Score] = [*itertools.chain(*of_photos), *forecast_results(home, settings)]
    return [*rows, *locator_results(home, settings)]


def by_table[S: Score](rows: Iterable[S]) -> Iterator[list[S]]:
    return (list(table) for _, table in itertools.groupby(rows, lambda row: row.table))


def rows_to_compare(rows: Sequence[Score], model: str, name: str | None) -> list[Score]:
    """Those of the named dataset or gallery, or else of the first that has this model."""
    if not rows:
        raise InputError("No model has been scored yet. `streetnet run` does that.")
    # A gallery may share its name with a dataset.
    first = min(rows, key=lambda row: (name not in (None, row.dataset), row.model != model))
    if name not in (None, first.dataset):
        known = ", ".join(dict.fromkeys(row.dataset for row in rows))
        raise InputError(f"There are no scores for {name}. These have some: {known}.")
    return [row for row in rows if (row.task, row.dataset) == (first.task, first.dataset)]
