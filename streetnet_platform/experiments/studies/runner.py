"""Runs the variants of a study, each as a child of its MLflow run."""

import itertools
import operator
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from streetnet_platform.common.arrays import Ints
from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.experiments.ranking import Experiment
from streetnet_platform.labels.label_set import LabelSet
from streetnet_platform.ranking.ranker import Runtime
from streetnet_platform.settings.features import Feature
from streetnet_platform.settings.project import Dataset
from streetnet_platform.settings.ranking import RankingSettings
from streetnet_platform.tracking.tracker import Run, Tracker


@dataclass(frozen=True)
class StudyRunner:
    tracker: Tracker
    mlflow_experiment: str
    ranking: RankingSettings
    models: Sequence[str]
    # The folder of a feature, for the image set of that name.
    features: Callable[[str, Feature], Path]
    runtime: Runtime
    made: list[Experiment] = field(default_factory=list)

    def experiment(
        self,
        dataset: Dataset,
        labels: LabelSet,
        model: str,
        image_set: str | None = None,
        later_counts: Ints | None = None,
    ) -> Experiment:
        feature = self.ranking.options(model).feature()
        folder = self.features(image_set or dataset.city_name, feature) if feature else None
        experiment = Experiment(
            dataset, labels, model, self.ranking, folder, later_counts, self.runtime
        )
        self.made.append(experiment)
        return experiment

    def tracked(
        self, experiment: Experiment, variant: str, role: str = ""
    ) -> AbstractContextManager[Run]:
        return experiment.tracked(self.tracker, self.mlflow_experiment, variant, role)

    @property
    def lacked_weights(self) -> bool:
        return any(experiment.lacked_weights for experiment in self.made)

    def score(
        self, variants: Sequence[tuple[Experiment, str]], split: str = "spatial"
    ) -> list[RankingScore]:
        """Cross-validate each on the spatial folds in a child run, and name the rows' split.

        The folds of all the variants are one stream of tasks, so that a cluster works ahead.
        """
        fits = [experiment.fits("spatial") for experiment, _ in variants]
        results = self.runtime.compute.map(operator.call, itertools.chain.from_iterable(fits))
        rows = []
        for (experiment, variant), own in zip(variants, fits, strict=True):
            with self.tracked(experiment, variant):
                fitted = itertools.islice(results, len(own))
                rows.append(experiment.score(fitted, len(own), split)[0].replace(variant=variant))
                deque(fitted, 0)  # the folds after one that was not run
        return rows
