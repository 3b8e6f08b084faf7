"""Asks what photos add to roads, to nearby records, and to a place's own history."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streetnet_platform.common.arrays import Ints
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.scores import RankingMeasures, RankingScore
from streetnet_platform.experiments.ranking import Experiment
from streetnet_platform.labels.label_set import Labeller
from streetnet_platform.ranking.models.added import (
    Base,
    added_by_photos,
    known_everywhere,
    nearby_records,
)
from streetnet_platform.ranking.ranker import COUNTS, MIX, Task

ROADS, NEARBY, HISTORY = "roads", "nearby records", "a place's own history"
# An earlier period's mix is drawn towards the city's by this many crimes.
STEADYING_CRIMES = 10

Found = dict[str, RankingMeasures | NotRunError]


def added_rows(experiment: Experiment, labeller: Labeller) -> Iterator[RankingScore]:
    """`experiment` is the area model's, on all of the dataset's images."""
    for measure, base, result in score_increments(experiment, labeller):
        name = f"{measure} on {base}".replace(" ", "_").replace("'", "")
        row = experiment.row(name, result)
        yield row.replace(task="added", split="spatial", variant=measure, on_top_of=base)


def score_increments(
    experiment: Experiment, labeller: Labeller
) -> Iterator[tuple[str, str, RankingMeasures | NotRunError]]:
    """Yield each measure and base with what `experiment`'s photos add, and log nothing.

    `labeller` counts the two periods that the history base needs.
    """
    for task, measure in ((MIX, "mix"), (COUNTS, "counts")):
        labels = experiment.labels
        rows = labels.where(labels.labelled) if task == MIX else labels.for_counting()
        own = replace(experiment, labels=rows, task=task)
        for base, result in (_on_the_map(own) | _on_history(own, labeller)).items():
            yield measure, base, result


def _on_the_map(experiment: Experiment) -> Found:
    found: Found = {ROADS: NotRunError("the city has no roads")}
    try:
        evaluator, bases = experiment.evaluator, dict[str, Base]()
        if evaluator.views.roads is not None:
            bases[ROADS] = known_everywhere(evaluator.views.roads)
        bases[NEARBY] = nearby_records(evaluator)
        return found | added_by_photos(evaluator, bases, experiment.ranking.seed)
    except NotRunError as reason:
        return dict.fromkeys((ROADS, NEARBY), reason)


def _on_history(experiment: Experiment, labeller: Labeller) -> Found:
    try:
        later, earlier = labeller.last_two_periods(experiment.dataset.radius_m)
        rows = later.labelled | (experiment.task == COUNTS)
        evaluator = replace(experiment, labels=later.where(rows), streets=None).evaluator
        bases = {HISTORY: _history(earlier[rows], experiment.task)}
        return dict(added_by_photos(evaluator, bases, experiment.ranking.seed))
    except NotRunError as reason:
        return {HISTORY: reason}


def _history(earlier: Ints, task: Task) -> Base:
    usual = earlier.sum(axis=0) / max(int(earlier.sum()), 1)
    start = task.targets(earlier + STEADYING_CRIMES * usual * (task == MIX))
    total = np.log1p(earlier.sum(axis=1))
    return known_everywhere(
        np.column_stack([start, total * start.std() / (total.std() + 1e-9)]), start
    )
