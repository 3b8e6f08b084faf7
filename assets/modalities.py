"""Per gallery in a folder that has videos or tags: its rows, and their vectors."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from streetnet_platform.common.files import digest
from streetnet_platform.errors import InputError, NotRunError
from streetnet_platform.imagery.listing import VIDEO_SUFFIXES, folder_files
from streetnet_platform.pipeline.provenance import named_sources
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step

from .features import feature_methods, weights_files, weights_of, weights_used
from .gallery_plan import GalleryPlan
from .summaries import ROWS, counted


def entry_steps(plan: GalleryPlan, videos: bool) -> Iterator[Step]:
    folders = filter(None, (plan.gallery.folder, plan.gallery.queries))
    for image_set, folder in zip(plan.image_sets, folders, strict=True):
        yield _entries(plan, image_set, folder)
        if videos:
            yield _videos(plan, image_set, folder)


def _entries(plan: GalleryPlan, image_set: str, folder: Path) -> Step:
    def build(build: Build) -> Outcome:
        from streetnet_platform.galleries.entries import ENTRIES_FILE, read_entries
        from streetnet_platform.imagery.providers.folder import FolderProvider
        from streetnet_platform.reports.previews import markdown_table

        provider = FolderProvider(plan.name, plan.gallery.as_city(folder), build.services.home)
        entries, skipped = read_entries(provider)
        videos, tagged = entries[["video", "tags"]].count().tolist()
        if image_set == plan.key and not (videos or tagged):
            raise NotRunError(f"the folder has no videos or tags{counted(skipped)}")
        entries.to_parquet(build.out / ENTRIES_FILE)
        return Outcome(
            f"{len(entries):,} rows, {videos:,} with a video and {tagged:,} with tags"
            + counted(skipped),
            metadata={ROWS: len(entries), "skipped": skipped},
            previews={"preview": markdown_table(entries)},
            provenance=named_sources(f"{plan.name} videos and tags", [folder]),
        )

    return Step(
        f"{image_set}/entries",
        "The folder's rows, each with any of a photo, a video and tags.",
        Stage.SEARCH,
        build,
        inputs=[f"{image_set}/images"],
        settings=plan.gallery.group,
        methods=["entries"],
        is_data=True,
        sources=lambda: folder_files(folder, VIDEO_SUFFIXES),
        source_folder=folder,
    )


def _videos(plan: GalleryPlan, image_set: str, folder: Path) -> Step:
    feature, frames = plan.options.feature(plan.video_features), plan.options.video_frames

    def build(build: Build) -> Outcome:

        from streetnet_platform.galleries.entries import ENTRIES_FILE, describe_videos

        listed = build.table(f"{image_set}/entries")
        weights, read = weights_of(feature) if listed["video"].notna().any() else (None, [])
        version = digest(build.step.code_version, weights)
        entries, bad = describe_videos(
            listed, folder, feature, frames, build.folder, version, build.services.compute
        )
        entries.to_parquet(build.out / ENTRIES_FILE)
        files, skipped = entries["video_vector"].dropna(), Counter(cause for cause, _ in bad)
        return Outcome(
            f"{len(files):,} videos{counted(skipped)}" + (f", such as {bad[0][1]}" if bad else ""),
            metadata={ROWS: len(files), "skipped": dict(skipped), "weights_hash": weights},
            kept_files=list(files.unique()),
            found_sources=read,
        )

    return Step(
        f"{image_set}/videos",
        f"A vector per video: the mean of {frames} frames' {plan.video_features} features.",
        Stage.FEATURES,
        build,
        inputs=[f"{image_set}/entries"],
        settings=[feature.name, frames],
        reuses="*.npy",
        methods=["videos", *feature_methods(feature)],
        sources=lambda: weights_files(feature.weights),
    )


def modalities_step(plan: GalleryPlan, videos: bool) -> Step:
    keys = [f"{image_set}/{'videos' if videos else 'entries'}" for image_set in plan.image_sets]

    def build(build: Build) -> Outcome:
        from streetnet_platform.galleries.gallery import Gallery
        from streetnet_platform.galleries.multimodal import multimodal_gallery

        folders = list(map(build.input, keys))
        pictured = build.optional_input(f"{plan.key}/vectors")
        photos = Gallery.load(pictured) if pictured else None
        try:
            gallery = multimodal_gallery(folders, photos, plan.options, plan.gallery.folds)
        except NotRunError as reason:
            if pictured:
                raise
            raise InputError(f"{plan.origin}: {reason}, or a photo.") from None
        gallery.save(build.out)
        rows = {m: int(has.sum()) for m, has in gallery.entries.has.items()}
        return Outcome(
            ", ".join(f"{count:,} rows with {modality}" for modality, count in rows.items()),
            metadata={
                ROWS: len(gallery.table),
                "modalities": rows,
                "weights_hash": weights_used(build, build.step.inputs),
            },
            problems={"no_leakage": gallery.leakage},
        )

    return Step(
        f"{plan.key}/modalities",
        "Each row's vector per modality, with pLSA topics for tags, and which rows are held out.",
        Stage.MODELS,
        build,
        inputs=[*keys, f"{plan.key}/vectors"],
        settings=[plan.options.seed, plan.options.topics, plan.gallery.folds],
        seed=plan.options.seed,
        methods=["modalities"],
        checks={"no_leakage": "No group of rows is on both sides of the split."},
    )
