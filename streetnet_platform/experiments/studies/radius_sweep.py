"""Which radius a photo speaks for (the paper's Figure 5)."""

from collections.abc import Sequence

import numpy as np

from streetnet_platform.common.plugins import slug
from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.experiments.studies.runner import StudyRunner
from streetnet_platform.labels.label_set import Labeller
from streetnet_platform.settings.project import Dataset
from streetnet_platform.tracking.tracker import Run


def sweep_radii(
    runner: StudyRunner, datasets: Sequence[Dataset], labeller: Labeller
) -> list[RankingScore]:
    """Score each radius on the same images: those labelled at every radius that can be run."""
    label_sets = labeller.label([dataset.radius_m for dataset in datasets])
    feasible = [
        labels.labelled
        for dataset, labels in zip(datasets, label_sets, strict=True)
        if labels.where(labels.labelled).splitter(dataset.radius_m, runner.ranking.seed).can_split()
    ]
    common = np.all(feasible, axis=0)
    return runner.score(
        [
            (
                runner.experiment(dataset, labels.where(labels.labelled & common), model),
                "{} {}".format(*dataset.radius),
            )
            for dataset, labels in zip(datasets, label_sets, strict=True)
            for model in runner.models
        ]
    )


def log_sweep(run: Run, rows: Sequence[RankingScore]) -> None:
    """Each model's skill with the radius in feet as its step, and a mark on the best."""
    scored = [row for row in rows if row.skill is not None]
    for row in scored:
        run.log_metrics("skill_by_radius_ft", {slug(row.model): row.skill}, row.radius_ft)
    if best := max((r for r in scored if r.uses_photo), key=lambda r: r.skill or 0, default=None):
        run.log_metrics("best", best.model_dump(include={"skill", "radius_ft"}))
        for run_id in (run.run_id, best.mlflow_run_id):
            run.client.set_tag(run_id, "best", f"{best.model} at {best.variant}")
