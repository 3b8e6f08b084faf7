"""Forecasts, estimates and predictions, aggregated over the user's polygons."""

from pathlib import Path

from streetnet_platform.common.files import existing, with_sidecars
from streetnet_platform.common.plugins import slug
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.project import Dataset, Settings

from .summaries import ROWS


def create_dataset_zones_step(dataset: Dataset, zones: Path, settings: Settings) -> Step:
    name = dataset.city_name
    models = {
        model: f"{dataset.name}/models/{slug(model)}"
        for model in settings.ranking_of(dataset.city).scored_models
    }

    def build(build: Build) -> Outcome:

        from streetnet_platform.experiments.ranking import read_predictions
        from streetnet_platform.experiments.zones import ZONES_FILE, summarise_zones
        from streetnet_platform.reports.previews import markdown_table

        crimes = build.table(f"{name}/crimes")
        predictions = {model: read_predictions(build.input(key)) for model, key in models.items()}
        table = summarise_zones(zones, crimes, predictions).assign(synthetic=dataset.city.synthetic)
        crimes_metadata = build.input_metadata(f"{name}/crimes")
        for column, key in (("since_records", "first"), ("until_records", "last")):
            table[column] = crimes_metadata[key].partition("T")[0]
        table.to_parquet(build.out / ZONES_FILE, index=False)
        return Outcome(
            f"{table['zone'].nunique():,} zones",
            metadata={ROWS: len(table), "synthetic": dataset.city.synthetic},
            previews={"preview": markdown_table(table)},
        )

    return Step(
        f"{dataset.name}/zones",
        "Held-out predictions over the user's own polygons, beside the recorded counts.",
        Stage.RESULTS,
        build,
        inputs=[f"{name}/crimes", *models.values()],
        methods=["zones"],
        sources=lambda: with_sidecars([existing(zones)]),
    )


def create_street_zones_step(name: str, settings: Settings, answers: list[str]) -> Step:
    city = settings.cities[name]
    made = [] if city.zones else [f"{name}/town"]

    def build(build: Build) -> Outcome:
        from streetnet_platform.demo.town import WARDS_FILE
        from streetnet_platform.experiments.forecast_totals import (
            compute_zone_intervals,
            read_totals_table,
        )
        from streetnet_platform.experiments.tables import FORECAST_DATE_COLUMNS, streets_table
        from streetnet_platform.experiments.zones import STREET_ZONES_FILE, streets_by_zone
        from streetnet_platform.reports.previews import markdown_table

        if not (keys := [key for key in answers if build.optional_input(key)]):
            build.input(answers[0])  # says why it was not run
        path: Path = city.zones or build.input(made[0]) / WARDS_FILE
        streets = streets_table(build.services.home, name, keys)
        # The length that a sensitive type flags in a zone could identify its streets.
        sensitive_flags = [
            column
            for column in streets.filter(regex="^flagged_")
            if settings.report.is_sensitive(column.removeprefix("flagged_"))
        ]
        table = streets_by_zone(path, streets.drop(columns=sensitive_flags))
        if (key := f"{name}/forecast") in keys:
            dates = {column: build.input_metadata(key)[column] for column in FORECAST_DATE_COLUMNS}
            intervals = compute_zone_intervals(table, read_totals_table(build.input(key)))
            table = table.join(intervals.assign(**dates))
        table.to_parquet(build.out / STREET_ZONES_FILE, index=False)
        preview = markdown_table(table)
        return Outcome(f"{len(table):,} zones", {ROWS: len(table)}, {"preview": preview})

    return Step(
        f"{name}/street-zones",
        "The streets' forecasts summed over zones, and how the flagged streets spread over them.",
        Stage.RESULTS,
        build,
        inputs=[f"{name}/streets", *answers, *made],
        settings=settings.report.sensitive_types,
        methods=["zones"],
        sources=lambda: with_sidecars([existing(city.zones)] if city.zones else []),
    )
