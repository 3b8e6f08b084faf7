"""Perpendicular against compass headings, at the same places (the paper's section 5.4.3)."""

from collections.abc import Mapping

from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.experiments.studies.runner import StudyRunner
from streetnet_platform.labels.label_set import Labeller
from streetnet_platform.settings.project import Dataset


def compare_headings(
    runner: StudyRunner, dataset: Dataset, image_sets: Mapping[str, tuple[str, Labeller]]
) -> list[RankingScore]:
    """`image_sets` maps a kind of heading to the name of its image set, and to its labeller."""
    label_sets = {kind: each.label([dataset.radius_m])[0] for kind, (_, each) in image_sets.items()}
    shared = set.intersection(*(set(s.images["place"][s.labelled]) for s in label_sets.values()))
    variants = []
    for kind, labels in label_sets.items():
        labels = labels.where(labels.labelled & labels.images["place"].isin(shared).to_numpy())
        for model in runner.models:
            experiment = runner.experiment(dataset, labels, model, image_set=image_sets[kind][0])
            variants.append((experiment, kind))
    return runner.score(variants)
