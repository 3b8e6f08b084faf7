"""The job `try_settings`: score one model under other settings, and change nothing."""

from collections.abc import Callable

import dagster as dg
from pydantic import Field, ValidationError

from streetnet_platform.errors import InputError
from streetnet_platform.experiments.results import ranking_results
from streetnet_platform.pipeline.steps import Build, Outcome, Services, Stage, Step
from streetnet_platform.reports.leaderboard import model_summary
from streetnet_platform.settings.project import Dataset, Settings, described
from streetnet_platform.settings.ranking import RankingSettings
from streetnet_platform.settings.variations import varied

from .adapter import working
from .features import feature_steps, features_of
from .labels import label_settings, labeller
from .models import model_inputs
from .results import leaderboard_markdown


def trial_job(settings: Settings) -> dg.JobDefinition:
    first, *others = settings.datasets()

    def usual(value_of: Callable[[Dataset], int | None]) -> int | None:
        """The Launchpad shows a default, which is only right if all datasets share it."""
        return (
            value_of(first) if all(value_of(each) == value_of(first) for each in others) else None
        )

    feet = usual(lambda each: each.radius.size if each.radius.unit == "ft" else None)
    days = usual(lambda each: each.city.window_days)

    class TrialConfig(dg.Config):
        dataset: str = Field(first.name, description="The dataset to start from.")
        model: str = Field(
            settings.ranking_of(first.city).scored_models[-1],
            description="Any built-in model, or one of your own that the settings name.",
        )
        radius_ft: int | None = Field(feet, description="Count the crimes within this distance.")
        radius_m: int | None = Field(None, description="In metres, in place of radius_ft.")
        window_days: int | None = Field(days, description="Days either side of a photo's date.")
        min_crimes: int | None = Field(None, description="A label needs this many crimes.")
        seed: int | None = Field(None, description="Decides the folds and the training.")
        parameters: dict = Field({}, description="Keys of the model's own table in the settings.")  # type: ignore[type-arg]

    @dg.op(name="trial")
    def score(
        context: dg.OpExecutionContext, config: TrialConfig, services: dg.ResourceParam[Services]
    ) -> None:
        changes = {name: value for name, value in dict(config).items() if value is not None}
        with working("trial", services, context.log):
            try:
                dataset, model, ranking = varied(settings, **changes)
            except ValidationError as error:
                raise InputError(f"{described(error)}.") from None
            for step in feature_steps(dataset.city_name, features_of([model], ranking)):
                Build(step, services).ensure()
            outcome = Build(_trial(config.dataset, dataset, model, ranking), services).ensure()
            assert outcome is not None
            if reason := outcome.metadata.get("not_run"):
                raise InputError(f"{model} was not run, as {reason}.")
        usual = [
            f" Under the settings it has {model_summary(row)}."
            for row in ranking_results(services.home, settings)
            if (row.table, row.model, row.split) == (config.dataset, model, "spatial")
        ]
        context.log.info(summary := f"{model} has {outcome.summary}.{''.join(usual)}")
        links = {name: dg.MetadataValue.url(url) for name, url in outcome.metadata.items()}
        scores = dg.MetadataValue.md(outcome.previews["scores"])
        context.add_output_metadata({"summary": summary, **links, "scores": scores})

    @dg.job(description="Try another radius, window, model or parameter. The champion stays.")
    def try_settings() -> None:
        score()

    return try_settings


def _trial(mlflow_experiment: str, dataset: Dataset, model: str, ranking: RankingSettings) -> Step:
    name = dataset.city_name
    features, streets = model_inputs(dataset, model, ranking)

    def build(build: Build) -> Outcome:
        from streetnet_platform.experiments.ranking import Experiment
        from streetnet_platform.ranking.ranker import Runtime

        counter = labeller(build, name, dataset.city)
        (labels,) = counter.label([dataset.radius_m])
        if not labels.labelled.any():
            raise InputError(counter.why_unlabelled(dataset.radius_m))
        experiment = Experiment(
            dataset,
            labels.where(labels.labelled),
            model,
            ranking,
            next(map(build.input, features), None),
            runtime=Runtime(build.services.compute, build.unfinished),
            streets=next(map(build.input, streets), None),
        )
        variant = f"at {dataset.radius}"
        with experiment.tracked(build.tracker, mlflow_experiment, variant, "trial") as run:
            rows, _ = experiment.score_splits()
        links = {"mlflow_url": run.url, "compare_url": build.tracker.runs_page(mlflow_experiment)}
        return Outcome(model_summary(rows[0]), links, {"scores": leaderboard_markdown(rows)})

    return Step(
        f"{name}/trial",
        "The latest trial.",
        Stage.MODELS,
        build,
        inputs=[f"{name}/crimes", f"{name}/shards", *features, *streets],
        settings=[dataset.radius, label_settings(dataset.city), ranking.recipe(model)],
        seed=ranking.seed,
        live=True,
    )
