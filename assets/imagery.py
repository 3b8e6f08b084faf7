"""Per city: which pictures to use, and the shards that hold them."""

from collections.abc import Iterator
from pathlib import Path

from streetnet_platform.common.files import existing
from streetnet_platform.common.plugins import plugins_in
from streetnet_platform.errors import InputError, NotRunError, TooFewPhotosError
from streetnet_platform.pipeline.provenance import named_sources
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.cities import CitySettings, ImagerySettings

from .city import area_files, area_inputs, area_settings, titled, with_boundary
from .summaries import ROWS, counted

IMAGE_COLUMNS = ("latitude", "longitude", "heading_deg", "captured", "credit")


def imagery_steps(name: str, city: CitySettings, image_set: str = "") -> Iterator[Step]:
    """`image_set` prefixes the keys. It is the city's name, except for a study's own pictures."""
    if city.imagery:
        yield _images(name, city, city.imagery, image_set or name)
        yield _index(name) if city.described else _shards(name, city, image_set or name)


def _images(name: str, city: CitySettings, imagery: ImagerySettings, image_set: str) -> Step:
    dated_by_records = city.has_records and not imagery.source

    def sources() -> list[Path]:
        from streetnet_platform.imagery.listing import folder_files

        if imagery.file:
            return [existing(imagery.file), *area_files(city)]
        return folder_files(imagery.folder) + area_files(city) if imagery.folder else []

    def build(build: Build) -> Outcome:
        import pandas as pd

        from streetnet_platform.crimes.coverage.inference import read_coverage
        from streetnet_platform.imagery.provider import IMAGES_FILE, create_provider
        from streetnet_platform.labels.periods import RecordPeriod
        from streetnet_platform.reports.previews import mapped

        viewpoints = middle = None
        bounded = with_boundary(build, name, city) if imagery.source else city
        if city.samples_viewpoints:
            viewpoints = build.table(f"{image_set}/viewpoints")
        if dated_by_records:
            crimes = build.table(f"{name}/crimes", columns=["time"])
            period = RecordPeriod(read_coverage(build.input(f"{name}/crimes"), city))
            middle = pd.Timestamp(period.compute_middle_us(crimes), unit="us", tz="UTC")
        provider = create_provider(name, bounded, build.services.home)
        try:
            found = provider.find(viewpoints, middle)
        except TooFewPhotosError:
            if image_set.startswith("galleries/"):
                raise NotRunError("the folder has no photos") from None
            raise
        origin = (
            f"the {imagery.provider} {imagery.source.name}" if imagery.source else imagery.provider
        )
        images, title = found.table(imagery.provider), titled(name, "images", city.synthetic)
        if images.empty and not provider.dry_run:
            hint = " `streetnet run --dry-run` shows what other views would yield."
            raise InputError(
                f"{provider.name}: no picture can be used{counted(found.skipped)}."
                + hint * city.samples_viewpoints
            )
        images.to_parquet(build.out / IMAGES_FILE)
        kind = "synthetic pictures" if city.synthetic else "views" if city.described else "photos"
        return Outcome(
            f"{len(images):,} {kind}" + "; ".join([counted(found.skipped), *found.notes]),
            metadata={ROWS: len(images), "skipped": found.skipped, "synthetic": city.synthetic},
            previews={}
            if images.empty
            else mapped(images.drop(columns="reference"), title, IMAGE_COLUMNS),
            provisional=found.provisional,
            provenance=named_sources(f"{name} images", [origin]),
        )

    unused = {"folder", "file", "max_images", "max_new_images"}
    return Step(
        f"{image_set}/images",
        "The pictures to use, each with its real position, heading, date, source and credit.",
        Stage.SEARCH,
        build,
        inputs=area_inputs(name, city)
        if imagery.source
        else [f"{image_set}/viewpoints"] * city.samples_viewpoints
        + [f"{name}/crimes"] * dated_by_records,
        settings=[
            area_settings(city),
            city.label_window,
            imagery.model_dump(exclude=unused),
            *city.get_table_feature_settings(),
        ],
        methods=["images", *plugins_in(imagery)],
        sources=sources,
        source_folder=imagery.folder,
    )


def _index(name: str) -> Step:
    def build(build: Build) -> Outcome:
        from streetnet_platform.imagery.shards import INDEX_FILE

        (images := build.table(f"{name}/images")).to_parquet(build.out / INDEX_FILE)
        return Outcome(f"{len(images):,} views, with no pictures", {ROWS: len(images)})

    description = "The index of the described views. They have no pictures to store."
    return Step(
        f"{name}/shards",
        description,
        Stage.IMAGES,
        build,
        [f"{name}/images"],
        methods=["shards"],
        is_data=True,
    )


def _shards(name: str, city: CitySettings, image_set: str) -> Step:
    def build(build: Build) -> Outcome:

        from streetnet_platform.imagery.provider import create_provider
        from streetnet_platform.imagery.shards import INDEX_FILE, pack
        from streetnet_platform.reports.previews import contact_sheet, markdown_table

        images = build.table(f"{image_set}/images")
        provider = create_provider(name, city, build.services.home)
        packed = pack(images, provider, build.folder)
        packed.index.to_parquet(build.out / INDEX_FILE)
        packed.unreadable.to_parquet(build.out / "unreadable.parquet")
        summary = f"{len(packed.index):,} images"
        previews = {"contact_sheet": contact_sheet(build.folder, packed.index)}
        if packed.skipped:
            summary += f"{counted(packed.skipped)}, such as {packed.unreadable.iloc[0, 0]}"
            previews["unreadable"] = markdown_table(packed.unreadable, max_rows=50)
        summary += counted(packed.replaced, "took the next capture for")
        return Outcome(
            summary,
            metadata={
                ROWS: len(packed.index),
                "skipped": packed.skipped,
                "replaced": packed.replaced,
                "synthetic": city.synthetic,
            },
            previews=previews,
            kept_files=packed.files,
            provisional=packed.provisional,
            publish=lambda: provider.forget_fetched(packed.index["image_id"]),
            work={"fetched": packed.fetched},
        )

    return Step(
        f"{image_set}/shards",
        "The pictures themselves, packed in archives for fast reading. None is fetched twice.",
        Stage.IMAGES,
        build,
        inputs=[f"{image_set}/images"],
        methods=["shards"],
        is_data=True,
    )
