"""Per dataset: what photos add to what else is known."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from streetnet_platform.evaluation.scores import write_scores
from streetnet_platform.evaluation.verdict import with_verdicts
from streetnet_platform.experiments.results import ADDED, SCORES_FILE
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.reports.added import added_sentences
from streetnet_platform.settings.project import Dataset, Settings
from streetnet_platform.settings.ranking import AREA, ROADS, RankingSettings

from .counts import create_experiment
from .labels import label_settings, labeller
from .models import model_inputs, ranker_methods
from .results import leaderboard_markdown

if TYPE_CHECKING:
    pass


def create_incremental_value_steps(dataset: Dataset, settings: Settings) -> Iterator[Step]:
    if AREA in settings.count_models(dataset):
        yield _create_step(dataset, settings.ranking_of(dataset.city))


def _create_step(dataset: Dataset, ranking: RankingSettings) -> Step:
    name, city = dataset.city_name, dataset.city
    features, streets = (
        model_inputs(dataset, AREA, ranking)[0],
        model_inputs(dataset, ROADS, ranking)[1],
    )

    def build(build: Build) -> Outcome:
        from streetnet_platform.experiments.added import added_rows

        experiment = create_experiment(build, dataset, AREA, ranking, streets)
        tracked = experiment.tracked(build.tracker, f"{dataset.name} counts", "on top", "study")
        with tracked as run:
            rows = with_verdicts(list(added_rows(experiment, labeller(build, name, city))))
            run.describe(summary := " ".join(added_sentences(rows)))
        write_scores(build.out / SCORES_FILE, rows)
        return Outcome(
            summary,
            metadata={
                "mlflow_url": run.url,
                "mlflow_run_id": run.run_id,
                "synthetic": city.synthetic,
            },
            previews={"scores": leaderboard_markdown(rows)},
        )

    return Step(
        f"{dataset.name}/{ADDED}",
        "What photos add to the roads, to nearby records, and to a place's own history.",
        Stage.MODELS,
        build,
        inputs=[f"{dataset.name}/labels", f"{name}/crimes", f"{name}/shards", *features, *streets],
        settings=[ranking.recipe(AREA), label_settings(city)],
        seed=ranking.seed,
        methods=["added", "labels", "splits", *ranker_methods([AREA, ROADS, "nearby-labels"])],
    )
