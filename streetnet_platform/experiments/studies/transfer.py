"""Train in one city and score in another (the paper's section 5.5)."""

import numpy as np

from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.experiments.ranking import Experiment
from streetnet_platform.experiments.studies.runner import StudyRunner
from streetnet_platform.labels.label_set import LabelSet
from streetnet_platform.ranking.evaluator import predict
from streetnet_platform.settings.project import Dataset
from streetnet_platform.tracking.curves import CurveLog
from streetnet_platform.tracking.tracker import Run


def transfer(
    runner: StudyRunner, source: tuple[Dataset, LabelSet], target: tuple[Dataset, LabelSet]
) -> list[RankingScore]:
    """Scores on the types that both cities have. Skill is against the source city's prior."""
    types = [name for name in source[1].types if name in target[1].types]
    variant = f"trained on {source[0].name}"
    rows = []
    for model in runner.models:
        if model == "nearby-labels":  # nothing is nearby in another city
            continue
        trained, scored = (
            runner.experiment(dataset, labels.with_types(types, dataset.city.min_crimes), model)
            for dataset, labels in (source, target)
        )
        with runner.tracked(scored, variant) as run:
            synthetic = source[0].city.synthetic or target[0].city.synthetic
            rows.append(_score(trained, scored, run).replace(variant=variant, synthetic=synthetic))
    return rows


def _score(trained: Experiment, scored: Experiment, run: Run) -> RankingScore:
    try:
        home, away = trained.evaluator, scored.evaluator
        for city in (home, away):
            city.splitter.folds("random")  # raises where too few images are labelled
        ranker = home.fit(trained.create(), "spatial", np.arange(len(home.counts)))
    except NotRunError as reason:
        return scored.row("transfer", reason)
    CurveLog(run).add("transfer", ranker.curves)
    answers = predict(ranker, np.arange(len(away.counts)), away.views, home.views, home.counts)
    return scored.row("transfer", away.score(answers, test_link=scored.uses_photo))
