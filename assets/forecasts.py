"""Per city: an answer for every street, from its history and from the views around it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from streetnet_platform.common.files import write_json
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.scores import (
    ForecastScore,
    write_scores,
)
from streetnet_platform.experiments.results import SCORES_FILE
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.reports.forecasts import forecast_summary
from streetnet_platform.settings.project import Settings
from streetnet_platform.settings.ranking import AREA

from .estimates import create_estimates_step
from .features import feature_key, feature_steps, features_of
from .results import leaderboard_markdown
from .summaries import ROWS
from .zones import create_street_zones_step

if TYPE_CHECKING:
    from streetnet_platform.common.arrays import Floats
    from streetnet_platform.streets.network import Network

# Dagster, MLflow and the report show this many issued forecasts. An export has them all.
SHOWN_OUTCOME_COUNT = 26


def street_answer_steps(name: str, settings: Settings) -> Iterator[Step]:
    city, answers = settings.cities[name], []
    if name in settings.forecasts:
        answers.append(_forecast(name, settings))
    if dataset := settings.estimated_with(name):
        model = str(settings.estimator(dataset))
        (feature,) = features_of([model], settings.ranking_of(dataset.city))
        yield from feature_steps(name, [feature])
        answers.append(create_estimates_step(name, city, dataset, feature))
    yield from answers
    if answers and (city.zones or city.generated):
        yield create_street_zones_step(name, settings, [step.key for step in answers])


def _forecast(name: str, settings: Settings) -> Step:
    city, period_days = settings.cities[name], settings.forecasts[name].period_days
    ranking = settings.ranking_of(city)
    # Views that were drawn around crimes would carry later records into earlier forecasts.
    usable = bool(city.imagery) and AREA in ranking.models and not city.views_follow_crimes
    features = [feature_key(name, each) for each in features_of([AREA] * usable, ranking)]
    bounded = bool(city.boundary or city.downloads_boundary)

    def looks(build: Build, network: Network) -> Floats | None:
        from streetnet_platform.experiments.estimates import street_looks

        with suppress(NotRunError):  # the records alone will do
            for key in features:
                return street_looks(network, build.table(f"{name}/shards"), build.input(key))
        return None

    def build(build: Build) -> Outcome:
        from streetnet_platform.crimes.coverage.inference import read_coverage
        from streetnet_platform.crimes.table import CRIME_COLUMNS
        from streetnet_platform.experiments import forecasting, issued_scores
        from streetnet_platform.experiments.forecast_archive import ForecastArchive
        from streetnet_platform.experiments.forecast_dataset import CityHistory
        from streetnet_platform.forecasting.models import HISTORY
        from streetnet_platform.streets.network import STREETS_FILE, Network

        archive = ForecastArchive.open(build.services.home, name)
        network = Network.read(streets_directory := build.input(f"{name}/streets"))
        crimes = build.table(f"{name}/crimes", columns=CRIME_COLUMNS)
        coverage = read_coverage(build.input(f"{name}/crimes"), city)
        identity = {"dataset": name, "split": "temporal", "synthetic": city.generated}
        identity |= {"unit": "cells" if network.is_grid else "streets", "mlflow_run_id": ""}
        try:
            history = CityHistory.create(
                network, crimes, coverage, period_days, bounded, settings.report.is_sensitive
            )
        except NotRunError as reason:
            row = ForecastScore.model_validate(
                identity | {"model": HISTORY, "not_run": str(reason)}
            )
            write_scores(build.out / SCORES_FILE, [row])
            raise
        outcomes, errors = issued_scores.score_issued_forecasts(archive, history)
        params = {"period_days": period_days}
        with build.tracker.run(f"{name} forecast", "forecast", params, city.generated) as run:
            identity["mlflow_run_id"] = run.run_id
            result = forecasting.run_backtest(history, looks(build, network), identity, errors)
            forecasting.log_scores(run, result.scores, outcomes[-SHOWN_OUTCOME_COUNT:])
            run.describe(f"{forecast_summary(result.scores)}.")
        result.write(build.out)
        write_json(build.out / issued_scores.ISSUED_SCORES_FILE, outcomes)
        total = result.totals.iloc[-1]
        return Outcome(
            f"{len(result.streets):,} {identity['unit']}, {total['since']} to {total['until']}: "
            f"{total['forecast']:,.0f} records [{total['low']:,}, {total['high']:,}]; "
            f"{forecast_summary(result.scores)}",
            metadata={
                ROWS: len(result.streets),
                "mlflow_url": run.url,
                "mlflow_run_id": run.run_id,
                **result.dates,
                "types": history.types,
                "notes": list(history.describe_inputs()),
                "outcomes": outcomes[-SHOWN_OUTCOME_COUNT:],
            },
            previews={"scores": leaderboard_markdown(result.scores)},
            publish=lambda: archive.add_forecast(
                result.streets, streets_directory / STREETS_FILE, history.pooled_types
            ),
        )

    def unfinished(metadata: Mapping[str, Any]) -> str | None:
        found = (note for note in metadata["notes"] if "fully published" in note)
        return next((f"{name}: {note}" for note in found), None)

    return Step(
        f"{name}/forecast",
        "Each street's records of each type in the coming period, scored on the last four.",
        Stage.MODELS,
        build,
        inputs=[f"{name}/streets", f"{name}/crimes", *[f"{name}/shards"] * usable, *features],
        settings=[period_days, city.timezone, bounded, settings.report.sensitive_types],
        methods=["forecast"],
        warnings={"fully_published": ("The records do not thin out at their end.", unfinished)},
    )
