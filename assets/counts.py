"""Per dataset: each model's counts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from streetnet_platform.common.plugins import slug
from streetnet_platform.evaluation.scores import write_scores
from streetnet_platform.experiments.results import SCORES_FILE, CountUse
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.reports.leaderboard import model_summary
from streetnet_platform.settings.catalogue import RANKERS
from streetnet_platform.settings.project import Dataset, Settings
from streetnet_platform.settings.ranking import RankingSettings

from .count_champions import create_count_champion_steps
from .features import get_feature_columns, weights_used
from .models import model_inputs, ranker_methods
from .results import leaderboard_markdown

if TYPE_CHECKING:
    from streetnet_platform.experiments.ranking import Experiment


def count_steps(dataset: Dataset, settings: Settings) -> Iterator[Step]:
    ranking, models = settings.ranking_of(dataset.city), settings.count_models(dataset)
    yield from (_counts(dataset, model, ranking) for model in models)
    yield from create_count_champion_steps(dataset, settings)


def create_experiment(
    build: Build, dataset: Dataset, model: str, ranking: RankingSettings, streets: list[str]
) -> Experiment:
    """On all of the dataset's images."""
    from streetnet_platform.experiments.ranking import Experiment
    from streetnet_platform.labels.label_set import LabelSet
    from streetnet_platform.ranking.ranker import Runtime

    return Experiment(
        dataset,
        LabelSet.read(build.input(f"{dataset.name}/labels")),
        model,
        ranking,
        next(map(build.input, model_inputs(dataset, model, ranking)[0]), None),
        runtime=Runtime(build.services.compute, build.unfinished),
        streets=next(map(build.input, streets), None),
    )


def _set_holdout_region(build: Build, experiment: Experiment) -> dict[str, object]:
    """Exclude a region from the final fit of `experiment`, and return its fields for the card."""
    from streetnet_platform.evaluation.stored_splits import StoredSplits
    from streetnet_platform.experiments.promotion.holdout import select_holdout_region

    dataset, images = experiment.dataset, experiment.labels.images
    splitter = experiment.labels.splitter(dataset.radius_m, experiment.ranking.seed)
    uses = list(CountUse) if RANKERS[experiment.model].single_photo else [CountUse.ESTIMATES]
    names = [use.get_model_name(dataset.name) for use in uses]
    if not (region := select_holdout_region(build.tracker, names, images, splitter)):
        return {}
    experiment.splits = StoredSplits.of(images, splitter, region.fold(images, splitter))
    return region.card_fields


def _counts(dataset: Dataset, model: str, ranking: RankingSettings) -> Step:
    features, streets = model_inputs(dataset, model, ranking)

    def build(build: Build) -> Outcome:
        from streetnet_platform.experiments.counting import score_counts
        from streetnet_platform.ranking.ranker import COUNTS

        experiment = create_experiment(build, dataset, model, ranking, streets)
        experiment.labels, experiment.task = experiment.labels.for_counting(), COUNTS
        about = {
            "weights_hash": weights_used(build, features),
            "feature_columns": get_feature_columns(build, features),
            **(_set_holdout_region(build, experiment) if experiment.uses_photo else {}),
        }
        with experiment.tracked(build.tracker, f"{dataset.name} counts") as run:
            row = score_counts(experiment, about, build.out)
        write_scores(build.out / SCORES_FILE, [row])
        shown = row.model_dump(include={"skill", "synthetic", "mlflow_run_id"})
        return Outcome(
            model_summary(row),
            metadata=shown | {"mlflow_url": run.url, "model_uri": row.model_uri},
            previews={"scores": leaderboard_markdown([row])},
            provisional=experiment.lacked_weights,
        )

    return Step(
        f"{dataset.name}/counts/{slug(model)}",
        f"Learns how many crimes are recorded around a place. {RANKERS[model].description}",
        Stage.MODELS,
        build,
        inputs=[f"{dataset.name}/labels", *features, *streets],
        settings=ranking.recipe(model),
        seed=ranking.seed,
        methods=["counts", "splits", *ranker_methods([model])],
        intact=lambda services, metadata: services.tracker.has_model(metadata["model_uri"]),
    )
