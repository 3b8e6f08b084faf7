"""The Python API for notebooks. docs/python.md describes it."""

import os
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import geopandas as gpd
import numpy as np
import pandas as pd
from pydantic import ValidationError

from streetnet_platform.assets import all_steps
from streetnet_platform.assets.features import feature_key, feature_steps
from streetnet_platform.commands.run import Until, bring_up_to_date
from streetnet_platform.common.arrays import Array
from streetnet_platform.common.plugins import slug
from streetnet_platform.errors import InputError
from streetnet_platform.evaluation.comparison import compare_models, judged
from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.evaluation.stored_splits import StoredSplits
from streetnet_platform.experiments.ranking import Experiment
from streetnet_platform.experiments.results import (
    ANSWERS_FILE,
    PREDICTIONS_FILE,
    gallery_locators,
    ranking_results,
    read_results,
    rows_to_compare,
)
from streetnet_platform.experiments.tables import places_table, scores_table, streets_table
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.labels.label_set import LabelSet
from streetnet_platform.pipeline.home import DEFAULT_HOME, FORMAT_VERSION
from streetnet_platform.pipeline.provenance import with_provenance
from streetnet_platform.pipeline.steps import (
    Build,
    Services,
    Stage,
    known_stale_steps,
    read_stamp,
    upstream_of,
)
from streetnet_platform.pipeline.workspace import PathLike, Workspace
from streetnet_platform.settings.features import TABLE_FEATURE, Feature
from streetnet_platform.settings.project import DEFAULT_CONFIG, Dataset, Settings, load_settings
from streetnet_platform.settings.ranking import ModelSettings, OwnModelSettings, OwnModelTable
from streetnet_platform.sources.tables.gis import as_points

MAX_TAG_CHARACTERS = 5000


@dataclass(frozen=True)
class Evaluation:
    """A model that was scored from Python. `scores` has its rows among the dataset's others."""

    name: str
    dataset: str
    scores: pd.DataFrame = field(repr=False)
    predictions: gpd.GeoDataFrame = field(repr=False)
    rows: Sequence[RankingScore] = field(repr=False)


class Project:
    """A settings file and its home. `city`, `dataset` and `gallery` default to the first."""

    def __init__(self, config: PathLike | None = None, home: PathLike | None = None) -> None:
        """`config` may be a folder, which then holds both under their usual names."""
        if config and Path(config).is_dir():
            config, home = Path(config, DEFAULT_CONFIG), home or Path(config, DEFAULT_HOME)
        self.config = Path(config or os.environ.get("STREETNET_CONFIG") or DEFAULT_CONFIG).resolve()
        self.home = Workspace.at(home, self.config).home

    @property
    def settings(self) -> Settings:
        """Read afresh each time, as they and the plug-ins are edited while a notebook is open."""
        return load_settings(self.config)

    def run(self, until: str | None = None) -> pd.DataFrame:
        """Do as `streetnet run` does, and return the scores."""
        stages = {name: Stage[name.upper()] for name in get_args(Until)}
        last = stages[_chosen("stage", until, stages)] if until else max(Stage)
        bring_up_to_date(self.settings, self.home, last)
        return self.scores()

    def crimes(self, city: str | None = None) -> gpd.GeoDataFrame:
        """A row per record that was kept."""
        return as_points(self._table(f"{_chosen('city', city, self.settings.cities)}/crimes"))

    def images(self, city: str | None = None) -> gpd.GeoDataFrame:
        """A row per image, with its place, heading, date, source and credit."""
        index = self._table(f"{_chosen('city', city, self.settings.cities)}/shards")
        return as_points(index.drop(columns=["shard", "offset", "size"], errors="ignore"))

    def places(self, city: str | None = None) -> gpd.GeoDataFrame:
        """A row per place that has images."""
        return places_table(self.images(city))

    def streets(self, city: str | None = None) -> gpd.GeoDataFrame:
        """A row per street, with its records, its forecast and its estimate from photos."""
        name, keys = (
            _chosen("city", city, self.settings.cities),
            [s.key for s in all_steps(self.settings)],
        )
        self._made(f"{name}/streets")
        return streets_table(self.home, name, keys)

    def labels(self, dataset: str | None = None) -> gpd.GeoDataFrame:
        """A row per labelled image. `folds` and `features` have the same rows in the same order."""
        table = self._table(f"{self._dataset(dataset).name}/labels")
        return as_points(table[table.pop("labelled")].reset_index(drop=True))

    def folds(self, dataset: str | None = None) -> pd.DataFrame:
        """A column per fold, which says `train`, `test` or `buffer`."""
        return self._table(f"{self._dataset(dataset).name}/splits")

    def features(self, kind: str = "backbone", dataset: str | None = None) -> Array:
        """An array with a row per labelled image. It is computed if need be, and then kept."""
        own = self._dataset(dataset)
        folder = self._feature_folder(own, self._options(kind, own))
        if folder is None:
            raise InputError('"none" is no feature.')
        return FeatureRows.read(folder, self.labels(dataset)["image_id"]).load()

    def predictions(self, model: str, dataset: str | None = None) -> gpd.GeoDataFrame:
        """A model's held-out answers beside the labels, each with its `split` and `fold`."""
        own = self._dataset(dataset)
        model = _chosen("model", model, self.settings.ranking_of(own.city).scored_models)
        key = f"{own.name}/models/{slug(model)}"
        return as_points(self._table(key, PREDICTIONS_FILE))

    def answers(self, locator: str, gallery: str | None = None) -> gpd.GeoDataFrame:
        """A row per held-out query: its true position, where it was placed, and its best match."""
        gallery = _chosen("gallery", gallery, self.settings.galleries)
        locator = _chosen("locator", locator, gallery_locators(self.settings, gallery))
        table = self._table(f"galleries/{gallery}/locators/{slug(locator)}", ANSWERS_FILE)
        return as_points(table.drop(columns=["photo", "match"]))

    def scores(self) -> pd.DataFrame:
        """The rows of every leaderboard."""
        return scores_table(read_results(self.home, self.settings))

    def evaluate(
        self,
        model: object,
        features: str | Array = "backbone",
        dataset: str | None = None,
        name: str | None = None,
        *,
        from_photos: bool = False,
    ) -> Evaluation:
        """Score a scikit-learn regressor or a `Ranker` on the dataset's folds, in an MLflow run.

        `features` is a kind, or an array in the order of `labels`. No model is stored.
        An array can hold anything, so its rows get `uses_photo`, `gain` and `photo_helps` only if
        `from_photos` declares that it was computed from the photos alone.
        """
        settings, own = self.settings, self._dataset(dataset)
        name = name or getattr(model, "__name__", type(model).__name__)
        rivals = [row for row in ranking_results(self.home, settings) if row.table == own.name]
        if name in {row.model for row in rivals}:
            raise InputError(f"{own.name} has a model called {name}. Give another name.")
        folds, labels = (self._made(f"{own.name}/{end}") for end in ("splits", "labels"))
        labelled = LabelSet.read_labelled(labels)
        rows: Path | FeatureRows | None
        options: ModelSettings
        if isinstance(features, str):
            rows = self._feature_folder(own, options := self._options(features, own))
        else:
            rows = _as_rows(features, len(labelled.counts))
            options = _GivenFeatures(from_photos=from_photos)
        splits = StoredSplits.read(folds, labelled.images["image_id"])
        experiment = Experiment(
            own, labelled, name, settings.ranking, rows, splits=splits, own=(model, options)
        )
        tracker = with_provenance(self.home.tracker(settings), read_stamp(folds)["provenance"])
        with experiment.tracked(tracker, own.name, role="trial") as run:
            run.client.set_tag(run.run_id, "estimator", repr(model)[:MAX_TAG_CHARACTERS])
            scored, tables = experiment.score_splits()
        if not tables:
            raise InputError(f"{name} was not run, as {scored[0].not_run}.")
        scores = scores_table(sorted(judged([*rivals, *scored]), key=lambda r: r.split == "random"))
        return Evaluation(name, own.name, scores, as_points(pd.concat(tables)), scored)

    def compare(
        self, first: str | Evaluation, second: str | Evaluation, dataset: str | None = None
    ) -> dict[str, Any]:
        """What `streetnet compare --json` prints: `difference`, `low` and `high`."""
        evaluated = [each for each in (first, second) if isinstance(each, Evaluation)]
        names = [each.name if isinstance(each, Evaluation) else each for each in (first, second)]
        if len(evaluated) == 2 and names[0] == names[1]:
            raise InputError(f"Both are called {names[0]}. Give `evaluate` a name for each.")
        rows = read_results(self.home, self.settings) + [r for e in evaluated for r in e.rows]
        dataset = dataset or next((each.dataset for each in evaluated), None)
        return compare_models(rows_to_compare(rows, names[0], dataset), *names).as_json()

    def _dataset(self, name: str | None) -> Dataset:
        datasets = {dataset.name: dataset for dataset in self.settings.datasets()}
        return datasets[_chosen("dataset", name, datasets)]

    def _made(self, key: str) -> Path:
        """The folder of an asset, with a warning if it is out of date."""
        settings, stamp = self.settings, read_stamp(self.home.asset(key))
        if stamp.get("format") != FORMAT_VERSION:
            raise InputError(f"{key} has not been made by this release. Call run() first.")
        if "not_run" in stamp["metadata"]:
            raise InputError(f"{key} was {stamp['summary']}.")
        steps = upstream_of([key], all_steps(settings))
        if known_stale_steps(steps, Services.at(self.home, settings)):
            warnings.warn(f"{key} may be out of date. run() makes it again.", stacklevel=4)
        return self.home.asset(key)

    def _table(self, key: str, file: str | None = None) -> pd.DataFrame:
        folder = self._made(key)
        if file and not (folder / file).exists():
            raise InputError(f"{key} was {read_stamp(folder)['summary']}.")
        table = pd.read_parquet(folder / file) if file else self.home.table(key)
        return table.drop(columns="geometry", errors="ignore")

    def _options(self, kind: str, dataset: Dataset) -> OwnModelSettings:
        try:
            table = OwnModelTable.model_validate(
                {"features": kind}, context={"folder": self.config.parent}
            )
        except ValidationError as error:
            raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return self.settings.ranking_of(dataset.city).own_options(table)

    def _feature_folder(self, dataset: Dataset, options: ModelSettings) -> Path | None:
        if not (feature := options.feature()):
            return None
        if dataset.city.described:
            if feature != TABLE_FEATURE:
                raise InputError(f"{dataset.name} has a table's features, and no pictures.")
            return self._made(feature_key(dataset.city_name, feature))
        self._made(f"{dataset.city_name}/shards")
        (step,) = feature_steps(dataset.city_name, [feature])
        build = Build(step, Services.at(self.home, self.settings))
        if (outcome := build.ensure()) and outcome.provisional:
            raise InputError(f"{step.key} was {outcome.summary}.")
        return build.folder


class _GivenFeatures(ModelSettings):
    from_photos: bool

    def feature(self) -> Feature | None:
        return Feature("given", 0) if self.from_photos else None

    def caveat(self) -> str:
        return "features that were given as an array"


def _as_rows(features: Array, count: int) -> FeatureRows:
    array = np.asarray(features)
    if array.ndim < 2 or len(array) != count or array.dtype.kind not in "biuf":
        raise InputError(f"features must be numbers, in {count:,} rows as labels() has them.")
    return FeatureRows.of(array)


def _chosen(kind: str, name: str | None, choices: Collection[str]) -> str:
    if not choices:
        raise InputError(f"The settings name no {kind}.")
    if name is not None and name not in choices:
        raise InputError(f"No {kind} is called {name!r}. Choose from: {', '.join(choices)}.")
    return name or next(iter(choices))
