"""Trains and scores one model on one dataset, and records all of it in MLflow."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Ints
from streetnet_platform.common.files import digest
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.common.state import require_round_trip
from streetnet_platform.errors import NotRunError, NoWeightsError
from streetnet_platform.evaluation.scores import RankingMeasures, RankingScore, Skill
from streetnet_platform.evaluation.splits import SPLITS
from streetnet_platform.evaluation.stored_splits import StoredSplits
from streetnet_platform.evaluation.training_rows import TrainingRows
from streetnet_platform.experiments.results import PREDICTIONS_FILE
from streetnet_platform.experiments.run_log import RunLog
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.labels.label_set import LabelSet
from streetnet_platform.ranking.evaluator import Evaluator, Fitted, Predictions
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.ranker import MIX, Around, Ranker, Runtime, Task, Views
from streetnet_platform.ranking.saved import RankerCard, SavedRanker
from streetnet_platform.ranking.training.curves import CURVES_FILE
from streetnet_platform.settings.catalogue import RANKERS
from streetnet_platform.settings.project import Dataset
from streetnet_platform.settings.ranking import AREA, ROADS, ModelSettings, RankingSettings
from streetnet_platform.sources.tables.gis import write_geoparquet
from streetnet_platform.streets.network import Network
from streetnet_platform.tracking.tracker import Run, Tracker


@dataclass
class Experiment:
    dataset: Dataset
    labels: LabelSet  # labelled images only
    model: str
    ranking: RankingSettings
    # The folder of the model's feature if it reads one, or else a row per image.
    features: Path | FeatureRows | None
    # Counts to score against in place of the training labels, such as a later period's.
    later_counts: Ints | None = None
    runtime: Runtime = field(default_factory=Runtime)
    # The dataset's own folds. A study has other labels, and folds are made for them.
    splits: StoredSplits | None = None
    # For a model that is not in the settings: the object to copy, and its options.
    own: tuple[object, ModelSettings] | None = None
    lacked_weights: bool = False
    task: Task = MIX
    # The folder of the city's streets, for the model that reads them.
    streets: Path | None = None
    # Set by `tracked`.
    _log: RunLog = field(init=False, repr=False)

    @property
    def options(self) -> ModelSettings:
        return self.own[1] if self.own else self.ranking.options(self.model)

    @property
    def uses_photo(self) -> bool:
        return self.options.feature() is not None

    @cached_property
    def evaluator(self) -> Evaluator:
        if self.task == MIX and len(self.labels.types) < 2:
            raise NotRunError("fewer than two types of crime are labelled, so none can be ranked")
        images = self.labels.images
        splitter = self.labels.splitter(self.dataset.radius_m, self.ranking.seed)
        features = self.features
        if isinstance(features, Path):
            features = FeatureRows.read(features, images["image_id"])
        position = images["latitude"].to_numpy(), images["longitude"].to_numpy()
        views, labels = Views(splitter.place, *position, features), self.labels
        if self.model == AREA and isinstance(self.features, Path):
            every = FeatureRows.read(self.features, labels.views["image_id"])
            views_m = labels.views[["x_m", "y_m"]].to_numpy()
            views = replace(views, around=Around(every, views_m, splitter.xy_m, splitter.radius_m))
        if self.streets:
            roads = Network.read(self.streets).measures_around(images, splitter.radius_m)
            views = replace(views, roads=roads)
        return Evaluator(views, labels.counts, splitter, self.later_counts, labels.types, self.task)

    @property
    def _own_runtime(self) -> Runtime:
        """The variants of a study share a step, and must not share their curves."""
        source = self.features if isinstance(self.features, Path) else None
        return self.runtime.within(digest(self.model, self.dataset.name, source))

    def create(self, fit: str = "final") -> Callable[[], Ranker]:
        """`fit` names the folder of its checkpoints, and its curves in MLflow."""
        model, runtime = self.own[0] if self.own else self.model, self._own_runtime.within(fit)
        return partial(create_ranker, model, self.options, self.ranking.seed, runtime, self.task)

    @contextmanager
    def tracked(
        self, tracker: Tracker, experiment: str, variant: str = "", role: str = ""
    ) -> Iterator[Run]:
        city = self.dataset.city
        params = {
            "model": self.model,
            "task": self.task.name,
            "dataset": self.dataset.name,
            "seed": self.ranking.seed,
            "radius_ft": self.dataset.radius.feet,
            **city.model_dump(include={"window_days", "label_window"}),
            "min_crimes": city.min_crimes if self.task == MIX else None,
            "n_images": len(self.labels.images),
            **self.options.in_use(),
        }
        name, role = f"{self.model} {variant}".strip(), role or RANKERS[self.model].role
        with tracker.run(experiment, name, params, city.synthetic, role) as run:
            self._log = RunLog(run, self.model)
            with self._log.curves.watching(self._own_runtime.checkpoints, CURVES_FILE):
                yield run

    def row(
        self, split: str, measures: RankingMeasures | NotRunError, folds: Sequence[Skill] = ()
    ) -> RankingScore:
        """A line of the leaderboard. Its figures go to the tracked run as well."""
        not_run = None
        if isinstance(measures, NotRunError):
            self.lacked_weights |= isinstance(measures, NoWeightsError)
            not_run, measures = str(measures), RankingMeasures()
        row = RankingScore(
            task=self.task.name,
            dataset=self.dataset.name,
            radius_ft=self.dataset.radius.feet,
            model=self.model,
            split=split,
            synthetic=self.dataset.city.synthetic,
            uses_photo=self.uses_photo,
            caveat=self.options.caveat(),
            window_coverage=self.labels.window_coverage,
            not_run=not_run,
            mlflow_run_id=self._log.run.run_id,
            skill_by_fold=[fold.skill for fold in folds],
            **dict(measures),
        )
        self._log.add(row, folds)
        return row

    def fits(self, split: str) -> list[Callable[[], Fitted]]:
        """A task per fold, which can run anywhere."""
        try:
            splitter = self.evaluator.splitter
            folds = (self.splits or splitter).folds(split)
        except NotRunError as reason:
            return [partial(type(reason), str(reason))]
        return [
            partial(self.evaluator.try_fold, self.create(_fit_name(split, number)), split, fold)
            for number, fold in enumerate(folds)
        ]

    def cross_validate(self, split: str) -> tuple[RankingScore, Predictions | None]:
        fits = self.fits(split)
        return self.score(self.runtime.compute.map(operator.call, fits), len(fits), split)

    def score(
        self, fitted: Iterable[Fitted], n_folds: int, name: str
    ) -> tuple[RankingScore, Predictions | None]:
        """The pooled scores under `name`, and the held-out predictions unless it was not run."""
        by_fold = []
        with progress_bar(f"{self.dataset.name} {self.model}, {name} folds", n_folds) as advance:
            for number, result in enumerate(fitted):
                if isinstance(result, NotRunError):
                    return self.row(name, result), None
                by_fold.append(result[0])
                self._log.curves.add(_fit_name(name, number), result[1])
                advance(1)
        pooled = Predictions.pooled(by_fold)
        scores = self.evaluator.score(pooled, test_link=self.uses_photo and name != "random")
        folds = list(map(self.evaluator.score, by_fold)) if n_folds > 1 else []
        return self.row(name, scores, folds), pooled

    def score_splits(self) -> tuple[list[RankingScore], list[pd.DataFrame]]:
        """A row per split, and the held-out predictions of those that could be run."""
        results = {split: self.cross_validate(split) for split in SPLITS}
        tables = [self._table(split, found) for split, (_, found) in results.items() if found]
        return [row for row, _ in results.values()], tables

    def score_and_store(self, about: dict[str, Any], out: Path) -> list[RankingScore]:
        """Score every split, save the predictions in `out`, and store a final model in MLflow.

        `about` goes on the model's card.
        """
        rows, tables = self.score_splits()
        if not tables:
            return rows
        write_geoparquet(pd.concat(tables), out / PREDICTIONS_FILE)
        uri = self.fit_final(tables[0]["split"].iloc[0], about)
        return [row.replace(model_uri=uri) for row in rows]

    def _table(self, split: str, predictions: Predictions) -> pd.DataFrame:
        images = self.labels.table().iloc[predictions.rows].reset_index(drop=True)
        recorded = images.filter(regex="^(image_id|place|latitude|longitude|n_crimes|share_.*)$")
        columns = [f"predicted_{name}" for name in self.labels.types]
        predicted = pd.DataFrame(predictions.model, columns=columns)
        fold = 0 if predictions.fold is None else predictions.fold
        about = {"split": split, "fold": fold, "synthetic": self.dataset.city.synthetic}
        return recorded.assign(**about).join(predicted)

    def fit_final(self, split: str, about: dict[str, Any]) -> str | None:
        """Fit on all but the audit area and its buffer, and return the stored model's URI."""
        if self.model == ROADS:  # served alone, it would have no roads to read
            return None
        audit = self.splits and self.splits.audit
        train = audit.train if audit else np.arange(len(self.labels.counts))
        fit = partial(self.evaluator.fit, self.create(), split)
        (ranker,) = (map if self.create()().spreads_work else self.runtime.compute.map)(
            fit, [train]
        )
        self._log.curves.add("final", ranker.curves)
        imagery = self.dataset.city.imagery
        assert imagery is not None
        card = RankerCard(
            model=self.model,
            options=self.options.model_dump(mode="json"),
            seed=self.ranking.seed,
            dataset=self.dataset.name,
            synthetic=self.dataset.city.synthetic,
            types=self.labels.types,
            city_shares=self.labels.shares.mean(axis=0).tolist(),
            stored_px=imagery.size_px,
            window_coverage=self.labels.window_coverage,
            **about,
        )
        rows = TrainingRows.from_images(self.labels.images.iloc[train], self.dataset.radius_m)
        saved = SavedRanker(ranker, card, training_rows=rows)
        sample = self.evaluator.views.take(train[:8])
        require_round_trip(self.model, saved, lambda each: each.ranker.predict(sample))
        return self._log.run.log_model(self.model, saved)


def _fit_name(split: str, number: int) -> str:
    return "random" if split == "random" else f"fold_{number + 1}"


def read_predictions(folder: Path) -> pd.DataFrame | None:
    """A model's held-out answers on the spatial split, else on the random one, else None."""
    if not (folder / PREDICTIONS_FILE).exists():
        return None
    table = pd.read_parquet(folder / PREDICTIONS_FILE).drop(columns="geometry")
    return table[table["split"] == table["split"].iloc[0]]
