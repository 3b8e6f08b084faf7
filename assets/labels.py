"""Per dataset: the counts of crime around each image."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from streetnet_platform.evaluation.coverage import coverage_notes
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.cities import CitySettings
from streetnet_platform.settings.project import Dataset

from .city import titled
from .summaries import ROWS

if TYPE_CHECKING:
    from streetnet_platform.labels.label_set import Labeller


def label_settings(city: CitySettings) -> dict[str, object]:
    return city.model_dump(include={"timezone", "window_days", "label_window", "min_crimes"})


def labeller(build: Build, name: str, city: CitySettings, image_set: str = "") -> Labeller:
    from streetnet_platform.crimes.coverage.inference import read_coverage
    from streetnet_platform.crimes.table import CRIME_COLUMNS
    from streetnet_platform.labels.label_set import Labeller

    images = build.table(f"{image_set or name}/shards")
    crimes = build.table(f"{name}/crimes", columns=CRIME_COLUMNS)
    return Labeller(images, crimes, read_coverage(build.input(f"{name}/crimes"), city), city)


def create_labels_step(dataset: Dataset) -> Step:
    name, city = dataset.city_name, dataset.city

    def build(build: Build) -> Outcome:
        from streetnet_platform.reports.previews import mapped, markdown_text

        counter = labeller(build, name, city)
        (labels,) = counter.label([dataset.radius_m])
        labelled = labels.where(labels.labelled)
        if labelled.images.empty:
            files = ", ".join(city.crimes.files) or name
            problem = f"{dataset.name}: {counter.why_unlabelled(dataset.radius_m)} Records: {files}"
            return Outcome("", problems={"label_coverage": problem})
        labels.write(build.out)
        unlabelled = len(labels.images) - len(labelled.images)
        coverage = labelled.window_coverage
        title = titled(dataset.name, "labels", city.synthetic)
        table, first = labelled.table(), f"share_{labels.types[0]}"
        shown = ["n_crimes", *table.filter(regex="^share_")]
        previews = mapped(table, title, shown, 100 * table[first], "% of the crimes nearby")
        previews["map"] += "\n\n" + markdown_text(f"The colour is the share of {labels.types[0]}.")
        return Outcome(
            f"{len(labelled.images):,} images labelled, {unlabelled:,} with too few crimes; "
            f"records cover {min(coverage or 0, 1):.0%} of the window",
            metadata={
                ROWS: len(labels.images),
                "unlabelled": unlabelled,
                "window_coverage": coverage,
                "gaps": counter.gaps,
                "types": labels.types,
                "synthetic": city.synthetic,
            },
            previews=previews,
            problems={"label_coverage": None},
        )

    def uncovered(metadata: Mapping[str, Any]) -> str | None:
        notes = coverage_notes(metadata["window_coverage"], metadata["gaps"])
        return f"{dataset.name}: {' '.join(notes)}" if notes else None

    return Step(
        f"{dataset.name}/labels",
        f"What models are to predict: the crimes recorded within {dataset.radius} of each photo.",
        Stage.LABELS,
        build,
        inputs=[f"{name}/crimes", f"{name}/shards"],
        settings=[dataset.radius, label_settings(city)],
        methods=["labels"],
        checks={"label_coverage": "The records reach the images, in space and in time."},
        warnings={"window_covered": ("The records cover most of the labels' window.", uncovered)},
    )
