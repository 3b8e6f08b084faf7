"""The studies that the settings name. Each is slow, so none exists unless it is asked for."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from streetnet_platform.errors import InputError
from streetnet_platform.evaluation.comparison import judged
from streetnet_platform.evaluation.scores import RankingScore, write_scores
from streetnet_platform.experiments.results import STUDY_FILE
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.reports.leaderboard import study_summary
from streetnet_platform.settings.project import Dataset, RadiusSweep, Settings, Study

from .features import feature_key, feature_steps, features_of
from .imagery import imagery_steps
from .labels import label_settings, labeller
from .models import ranker_methods
from .results import leaderboard_markdown
from .streets import turned_viewpoints

if TYPE_CHECKING:
    from streetnet_platform.experiments.studies.runner import StudyRunner

Work = Callable[[Build, "StudyRunner"], list[RankingScore]]


def study_steps(settings: Settings) -> Iterator[Step]:
    if sweep := settings.studies.radius_sweep:
        for name in dict.fromkeys(dataset.city_name for dataset in settings.study_datasets(sweep)):
            yield from _radius_sweep(settings, sweep, name)
    if study := settings.studies.camera_direction:
        datasets = [d for d in settings.study_datasets(study) if d.city.samples_viewpoints]
        if not datasets:
            raise InputError("studies.camera_direction needs a city whose imagery is not a folder.")
        for dataset in datasets:
            yield from _camera_direction(settings, study, dataset)
    if study := settings.studies.transfer:
        pairs = itertools.permutations(settings.study_datasets(study), 2)
        matching = [
            (source, target)
            for source, target in pairs
            if source.radius == target.radius and source.city.described == target.city.described
        ]
        if not matching:
            raise InputError("studies.transfer needs two cities that share a radius.")
        for source, target in matching:
            yield from _transfer(settings, study, source, target)
    if study := settings.studies.temporal:
        for dataset in settings.study_datasets(study):
            yield from _temporal(settings, study, dataset)


def _radius_sweep(settings: Settings, study: RadiusSweep, name: str) -> Iterator[Step]:
    city = settings.cities[name]
    datasets = [Dataset(name, city, r) for r in sorted(study.radii, key=lambda r: r.metres)]

    def work(build: Build, runner: StudyRunner) -> list[RankingScore]:
        from streetnet_platform.experiments.studies.radius_sweep import sweep_radii

        return sweep_radii(runner, datasets, labeller(build, name, city))

    description = (
        "How large an area does a photo speak for? Each radius is scored on the same photos."
    )
    return _study(settings, study, f"{name}/studies/radius-sweep", description, datasets, work)


def _camera_direction(settings: Settings, study: Study, dataset: Dataset) -> Iterator[Step]:
    name, city = dataset.city_name, dataset.city
    other = "compass" if city.viewpoints.headings == "perpendicular" else "perpendicular"
    image_sets = {city.viewpoints.headings: name, other: f"{name}/{other}"}

    def work(build: Build, runner: StudyRunner) -> list[RankingScore]:
        from streetnet_platform.experiments.studies.camera_direction import compare_headings

        sets = {kind: (at, labeller(build, name, city, at)) for kind, at in image_sets.items()}
        return compare_headings(runner, dataset, sets)

    yield turned_viewpoints(name, other)
    yield from imagery_steps(name, city, image_sets[other])
    key = f"{dataset.name}/studies/camera-direction"
    description = f"{' against '.join(image_sets).capitalize()} headings, at the same places."
    yield from _study(settings, study, key, description, [dataset], work, [image_sets[other]])


def _transfer(settings: Settings, study: Study, source: Dataset, target: Dataset) -> Iterator[Step]:
    def work(build: Build, runner: StudyRunner) -> list[RankingScore]:
        from streetnet_platform.experiments.studies.transfer import transfer

        home, away = (
            (d, labeller(build, d.city_name, d.city).label([d.radius_m])[0])
            for d in (source, target)
        )
        return transfer(runner, home, away)

    key = f"{target.name}/studies/transfer-from-{source.city_name}"
    description = f"Trained on {source.name} and scored here, on the types that both have."
    return _study(settings, study, key, description, [target, source], work)


def _temporal(settings: Settings, study: Study, dataset: Dataset) -> Iterator[Step]:
    def work(build: Build, runner: StudyRunner) -> list[RankingScore]:
        from streetnet_platform.experiments.studies.temporal import score_later_period

        return score_later_period(runner, dataset, labeller(build, dataset.city_name, dataset.city))

    description = "Scores on a later period, beside each place's own past counts."
    key = f"{dataset.name}/studies/temporal"
    return _study(settings, study, key, description, [dataset], work)


def _study(
    settings: Settings,
    study: Study,
    key: str,
    description: str,
    datasets: Sequence[Dataset],
    work: Work,
    more_image_sets: Sequence[str] = (),
) -> Iterator[Step]:
    """The features that a study needs, then the study: a parent run with a child per score."""
    cities = {dataset.city_name: dataset.city for dataset in datasets}
    ranking = settings.study_ranking(study, cities.values())
    models = ranking.scored_models
    image_sets = [*cities, *more_image_sets]
    features = [
        step for at in image_sets for step in feature_steps(at, features_of(models, ranking))
    ]
    owner, _, name = key.split("/")
    synthetic = any(city.synthetic for city in cities.values())

    def build(build: Build) -> Outcome:
        from streetnet_platform.experiments.studies.radius_sweep import log_sweep
        from streetnet_platform.experiments.studies.runner import StudyRunner
        from streetnet_platform.experiments.tables import scores_table
        from streetnet_platform.ranking.ranker import Runtime
        from streetnet_platform.reports.figures import sweep_figure
        from streetnet_platform.reports.previews import markdown_figure

        tracker, experiment = build.tracker, f"{owner} studies"
        runner = StudyRunner(
            tracker,
            experiment,
            ranking,
            models,
            features=lambda *at: build.input(feature_key(*at)),
            runtime=Runtime(build.services.compute, build.unfinished),
        )
        params = study.model_dump(exclude={"cities"}, exclude_none=True) | {"models": models}
        with tracker.run(experiment, name, params, synthetic, "study") as run:
            rows = judged([row.replace(study=name, subject=owner) for row in work(build, runner)])
            write_scores(build.out / STUDY_FILE, rows)
            run.log_table("scores", scores_table(rows).to_dict("records"))
            run.describe(f"The {study_summary(rows)}. {description}")
            previews = {"scores": leaderboard_markdown(rows)}
            if isinstance(study, RadiusSweep):
                log_sweep(run, rows)
                run.client.log_figure(run.run_id, plot := sweep_figure(rows), "sweep.png")
                previews["plot"] = markdown_figure(plot)
        metadata = {"mlflow_url": run.url, "mlflow_run_id": run.run_id, "synthetic": synthetic}
        return Outcome(study_summary(rows), metadata, previews, provisional=runner.lacked_weights)

    yield from features
    yield Step(
        key,
        description,
        Stage.STUDIES,
        build,
        inputs=[
            *(f"{city}/crimes" for city in cities),
            *(f"{at}/shards" for at in image_sets),
            *(step.key for step in features),
        ],
        settings=[
            [(dataset.radius, label_settings(dataset.city)) for dataset in datasets],
            [ranking.recipe(model) for model in models],
        ],
        seed=ranking.seed,
        methods=["studies", "labels", "splits", *ranker_methods(models)],
    )
