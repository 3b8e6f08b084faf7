"""Per gallery: an asset per locator, and the one that answers by default."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from streetnet_platform.common.files import write_json
from streetnet_platform.common.plugins import slug
from streetnet_platform.evaluation.scores import LocatorScore, read_scores, write_scores
from streetnet_platform.evaluation.verdict import default_locator
from streetnet_platform.experiments.results import ANSWERS_FILE, CHAMPION_FILE, SCORES_FILE
from streetnet_platform.imagery.listing import VIDEO_SUFFIXES, by_name
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.reports.locating import locator_summary
from streetnet_platform.settings.catalogue import LOCATORS
from streetnet_platform.settings.features import Feature
from streetnet_platform.settings.geolocation import KEYPOINTS
from streetnet_platform.tracking.tracker import locator_model

from .champions import alias_unmoved, champion_check, standing_of
from .features import feature_key, pictures, weights_used
from .gallery_plan import GalleryPlan
from .results import leaderboard_markdown

if TYPE_CHECKING:
    from streetnet_platform.geolocation.saved import SavedLocator


def locator_step(plan: GalleryPlan, model: str, codes: Mapping[str, str]) -> Step:
    """`codes` has the key of each modality's sparse codes."""
    part = LOCATORS[model]
    rows_key, codes = plan.rows_key(part.multimodal), codes if part.codes else {}
    image_sets = plan.image_sets if part.keypoints and plan.gallery.keypoints else []
    keypoints = [feature_key(image_set, KEYPOINTS) for image_set in image_sets]
    gazetteer = [f"{plan.key}/gazetteer"] * part.names
    clip = [feature_key(at, plan.options.clip) for at in plan.image_sets] * part.names
    about: dict[str, Any] = {"model": model, "features": plan.features, "synthetic": plan.synthetic}
    about |= {"video_features": plan.video_features} if part.multimodal else {}

    def build(build: Build) -> Outcome:
        from streetnet_platform.experiments.locating import Inputs, fit_and_score, log_scores
        from streetnet_platform.galleries.gallery import Gallery
        from streetnet_platform.geolocation.saved import LocatorCard

        gallery = Gallery.load(build.input(rows_key))
        coded = {m: build.input(key) for m, key in codes.items() if m in gallery.vectors}
        card = LocatorCard(
            gallery=plan.name,
            keypoints=bool(keypoints),
            options=plan.options.model_copy(update={"locators": []}),
            stored_px=plan.stored_px,
            weights_hash=weights_used(build, [rows_key]),
            clip_hash=weights_used(build, gazetteer),
            **about,
        )
        inputs = Inputs(
            coded,
            list(map(build.input, keypoints)),
            list(map(build.input, clip if "image" in gallery.vectors else [])),
            *map(build.input, gazetteer),
        )
        saved, scores, answers = fit_and_score(gallery, plan.gallery, card, inputs)
        params = plan.params(plan.features, part.codes, part.multimodal) | about
        params |= {"keypoints": card.keypoints} if part.keypoints else {}
        with build.tracker.run(plan.experiment, model, params, plan.synthetic, part.role) as run:
            links = {"mlflow_run_id": run.run_id, "model_uri": run.log_model(model, saved)}
            names = about | links | {"split": "queries" if plan.gallery.queries else "groups"}
            rows = [
                LocatorScore(dataset=plan.name, modalities=mix, **names, **dict(measures))
                for mix, measures in scores.items()
            ]
            log_scores(run, rows)
            run.describe(f"It places {locator_summary(rows[-1])}. {part.description}")
        write_scores(build.out / SCORES_FILE, rows)
        answers.to_parquet(build.out / ANSWERS_FILE)
        shown = rows[-1].model_dump(include={"within_km", "median_km", "synthetic"})
        return Outcome(
            locator_summary(rows[-1]),
            metadata=shown | links | {"mlflow_url": run.url},
            previews={"scores": leaderboard_markdown(rows)},
        )

    return Step(
        f"{plan.key}/locators/{slug(model)}",
        f"Finds where a query was taken. {part.description}"
        + (" The pictures are synthetic." if plan.synthetic else ""),
        Stage.MODELS,
        build,
        inputs=[rows_key, *codes.values(), *keypoints, *gazetteer, *clip],
        looked_up=[*keypoints, *clip],
        settings=[plan.locator_options, plan.scoring, plan.gallery.index, about],
        methods=["locator scores", LOCATORS.method(model)],
        intact=lambda services, metadata: services.tracker.has_model(metadata["model_uri"]),
    )


def default_locator_step(plan: GalleryPlan, locators: list[str], features: list[Feature]) -> Step:
    multimodal = LOCATORS[locators[0]].multimodal
    keys = [f"{plan.key}/locators/{slug(model)}" for model in locators]
    name, rows_key = locator_model(plan.name, multimodal), plan.rows_key(multimodal)

    def build(build: Build) -> Outcome:
        from streetnet_platform.experiments.promotion.contest import Comparison, contest, record
        from streetnet_platform.experiments.promotion.locator_inputs import (
            LocatorInputs,
            SourceFiles,
        )
        from streetnet_platform.experiments.promotion.locators import compare_locators, note_refit
        from streetnet_platform.galleries.gallery import Gallery
        from streetnet_platform.geolocation.saved import SavedLocator

        folders = list(filter(None, map(build.optional_input, keys))) or [build.input(keys[-1])]
        rows = [
            row for folder in folders for row in read_scores(folder / SCORES_FILE, LocatorScore)
        ]
        row, tracker, standing = default_locator(rows), build.tracker, standing_of(build, name)
        why_chosen = (
            f"Of {', '.join(dict.fromkeys(each.model for each in rows))}, it was chosen on "
            f"held-out training photos. In the test it places {locator_summary(row)}."
            + " It learned from synthetic pictures."
            * plan.synthetic
        )

        def find_source_files(image_set: str, directory: Path | None) -> SourceFiles:
            has_photos = build.optional_input(f"{image_set}/shards")
            return SourceFiles(
                pictures(build, image_set, features) if has_photos else None,
                by_name(directory, VIDEO_SUFFIXES) if directory and multimodal else {},
            )

        def compare(holder_uri: str) -> Comparison:
            new, old = (SavedLocator.load(tracker.files(each)) for each in (uri, holder_uri))
            training_files = test_files = find_source_files(plan.image_sets[0], plan.gallery.folder)
            if plan.gallery.queries:
                test_files = find_source_files(plan.image_sets[-1], plan.gallery.queries)
            inputs = LocatorInputs(
                Gallery.load(build.input(rows_key)), new.card, training_files, test_files
            )
            with TemporaryDirectory(dir=build.out) as scratch_directory:
                return compare_locators(new, old, inputs, Path(scratch_directory))

        params = {"model": row.model, "registered_as": name}
        with tracker.run(plan.experiment, "champion", params, plan.synthetic, "promotion") as run:
            uri, run_id = str(row.model_uri), row.mlflow_run_id
            if not multimodal and (grown := _with_new_photos(build, plan, uri, features)):
                uri, run_id = run.log_model(row.model, grown), run.run_id
            version = tracker.register(name, uri, run_id, {"model": row.model})
            decision = note_refit(contest(standing, version, compare))
            facts = record(decision, row.model, why_chosen, run, {"synthetic": plan.synthetic})
        write_json(build.out / CHAMPION_FILE, facts)
        return Outcome(decision.summary(row.model), facts, provisional=decision.undecided)

    return Step(
        f"{plan.key}/default{'-multimodal' if multimodal else ''}",
        "What `streetnet locate` answers with. The best new locator takes over unless it is worse.",
        Stage.RESULTS,
        build,
        inputs=[
            *keys,
            rows_key,
            *(key for at in plan.image_sets for key in _pictured(at, features)),
        ],
        methods=["default locator"],
        warnings=champion_check(name),
        intact=partial(alias_unmoved, name),
    )


def _pictured(image_set: str, features: list[Feature]) -> list[str]:
    return [f"{image_set}/shards", *(feature_key(image_set, feature) for feature in features)]


def _with_new_photos(
    build: Build, plan: GalleryPlan, uri: str, features: list[Feature]
) -> SavedLocator | None:
    """The locator with the photos that came after it was fitted, if there are any."""
    from streetnet_platform.galleries.growth import join_photos, new_photos
    from streetnet_platform.geolocation.saved import SavedLocator

    stored = pictures(build, plan.image_sets[0], features)
    if (images := new_photos(build.input(plan.rows_key(False)), stored.shards)).empty:
        return None
    saved = SavedLocator.load(build.tracker.files(uri))
    join_photos(saved, images, {feature: folder for feature, (folder, _) in stored.stored.items()})
    return saved
