"""Per gallery: its rows, and the geometric prior and the sparse codes of each modality."""

from collections.abc import Iterator

from streetnet_platform.common.files import digest
from streetnet_platform.common.plugins import Plugin
from streetnet_platform.errors import InputError, NotRunError, TooFewPhotosError
from streetnet_platform.experiments.results import gallery_locators
from streetnet_platform.imagery.listing import other_modalities
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.catalogue import LOCATORS
from streetnet_platform.settings.geolocation import KEYPOINTS, PRIOR_OPTIONS
from streetnet_platform.settings.project import Settings

from .features import feature_key, feature_steps, weights_used
from .gallery_plan import GalleryPlan
from .gazetteer import gazetteer_step
from .imagery import imagery_steps
from .locators import default_locator_step, locator_step
from .modalities import entry_steps, modalities_step
from .summaries import ROWS


def gallery_steps(name: str, settings: Settings) -> Iterator[Step]:
    plan, locators = GalleryPlan.of(name, settings), gallery_locators(settings, name)
    gallery, parts = plan.gallery, [LOCATORS[locator] for locator in locators]
    if gallery.folder:
        yield from imagery_steps(name, settings.gallery_city(name), plan.key)
    if gallery.queries:
        yield from imagery_steps(name, gallery.as_city(gallery.queries), f"{plan.key}/queries")
    keypoints = gallery.keypoints and any(part.keypoints for part in parts)
    features = [plan.feature, *[KEYPOINTS] * keypoints]
    for image_set in plan.image_sets:
        yield from feature_steps(image_set, features)
    others = other_modalities(gallery.folder) if any(part.multimodal for part in parts) else []
    entries = list(entry_steps(plan, "video" in others)) if others else []
    # Only the built-in locators for photos know how to take new ones in.
    may_grow = not (others or any(isinstance(locator, Plugin) for locator in locators))
    yield from (*entries, _vectors(plan, bool(others), may_grow))
    if any(part.names for part in parts):
        yield (names := gazetteer_step(plan, bool(others)))
        if (clip := plan.options.clip) not in features:
            features = [*features, clip]
            for image_set in plan.image_sets:
                yield from feature_steps(image_set, [clip], needs=[names.key])
    if others:
        yield modalities_step(plan, "video" in others)
    for multimodal in (False, True) if others else (False,):
        own = [locator for locator in locators if LOCATORS[locator].multimodal == multimodal]
        modalities = ["image", *others] if multimodal else ["image"]
        codes = {}
        for modality in modalities if any(LOCATORS[locator].codes for locator in own) else ():
            yield (prior := _prior(plan, multimodal, modality))
            yield (coded := _codes(plan, prior, modality))
            codes[modality] = coded.key
        yield from (locator_step(plan, locator, codes) for locator in own)
        yield default_locator_step(plan, own, features)


def _vectors(plan: GalleryPlan, multimodal: bool, may_grow: bool) -> Step:
    keys = [(f"{at}/shards", feature_key(at, plan.feature)) for at in plan.image_sets]

    def build(build: Build) -> Outcome:
        import pandas as pd

        from streetnet_platform.galleries.gallery import MIN_GROUPS, ROWS_FILE, photo_gallery
        from streetnet_platform.galleries.growth import only_grew

        folders = [(build.input(shards), build.input(features)) for shards, features in keys]
        try:
            gallery = photo_gallery(plan.origin, folders, plan.options, plan.gallery.folds)
        except NotRunError as reason:
            raise InputError(f'{plan.origin}: {reason}, or set features = "im2gps".') from None
        except TooFewPhotosError:
            if multimodal and build.optional_input(f"{plan.key}/entries"):
                raise NotRunError(f"fewer than {MIN_GROUPS} groups have a photo") from None
            raise
        table, weights = gallery.table, weights_used(build, [features for _, features in keys])
        basis = digest(build.step.code_version, build.input_code(keys[0][1]), weights)
        facts = {ROWS: len(table), "synthetic": plan.synthetic, "weights_hash": weights}
        facts, problems = facts | {"basis": basis}, {"no_leakage": gallery.leakage}
        files = list(build.stamp.get("files", ()))
        kept = all((build.folder / name).exists() for name in files)
        if may_grow and kept and build.stamp.get("metadata", {}).get("basis") == basis:
            fitted = pd.read_parquet(build.folder / ROWS_FILE)
            if plan.gallery.indexed(len(fitted)) and only_grew(
                fitted, table, plan.gallery.refit_growth
            ):
                summary = f"{len(fitted):,} as fitted, and {len(table) - len(fitted):,} that join"
                return Outcome(summary, facts, problems=problems, kept_files=files)
        gallery.save(build.out)
        summary = f"{len(gallery.train):,} to learn from, {len(gallery.test):,} to test on"
        if len(gallery.folds) > 1:
            summary = f"{len(table):,} photos, each tested in one of {len(gallery.folds)} folds"
        return Outcome(summary, facts, problems=problems)

    return Step(
        f"{plan.key}/vectors",
        "A vector per photo, and which photos are held out.",
        Stage.MODELS,
        build,
        inputs=[key for pair in keys for key in pair] + [f"{plan.key}/entries"] * multimodal,
        settings=[plan.options.seed, plan.options.sift_words, plan.splitting, may_grow],
        reuses="rows.parquet",
        seed=plan.options.seed,
        methods=["vectors"],
        checks={"no_leakage": "No group of photos is on both sides of the split."},
    )


def _prior(plan: GalleryPlan, multimodal: bool, modality: str) -> Step:
    rows_key = plan.rows_key(multimodal)

    def build(build: Build) -> Outcome:
        from streetnet_platform.common.state import estimator_state, save_state
        from streetnet_platform.features.rows import Subset
        from streetnet_platform.galleries.gallery import Gallery
        from streetnet_platform.geolocation.coding.hierarchy import PRIOR_FILE
        from streetnet_platform.geolocation.coding.prior import fit_prior, limit_dimensions

        gallery, options = Gallery.load(build.input(rows_key)), plan.options
        trains, vectors = (
            [f.select_encoder_rows(modality, options.seed) for f in gallery.folds],
            gallery.vectors[modality],
        )
        if multimodal:  # topics are far fewer than a photo's features
            options = limit_dimensions(options, vectors.shape[1])
        for fold, train in reversed(list(enumerate(trains))):  # it sees positions, so one each
            try:
                prior = fit_prior(Subset.of(vectors, train), gallery.positions[train], options)
            except InputError as error:
                if multimodal:
                    raise NotRunError(f"of {modality}, {str(error).rstrip('.')}") from None
                raise InputError(f"{plan.origin}: {error}") from None
            save_state(estimator_state(prior), build.out / PRIOR_FILE.format(fold))
        paths, samples, d, _ = prior.axes_.shape
        sizes = {"k": paths - 1, "d": d, "m": paths * samples}
        summary = "k = {k}, d = {d}, m = {m} (the paper has 64, 100, 325)".format(**sizes)
        return Outcome(summary, sizes)

    return Step(
        f"{rows_key}/{modality}-prior" if multimodal else f"{plan.key}/prior",
        "The paper's geometric prior, which relates how photos look to where they were taken.",
        Stage.MODELS,
        build,
        inputs=[rows_key],
        settings=plan.options.model_dump(include={*PRIOR_OPTIONS, "seed"}),
        methods=["prior"],
    )


def _codes(plan: GalleryPlan, prior: Step, modality: str) -> Step:
    def build(build: Build) -> Outcome:
        from streetnet_platform.common.state import load_state, restore_estimator
        from streetnet_platform.features.rows import Subset
        from streetnet_platform.galleries.gallery import Gallery
        from streetnet_platform.geolocation.coding.hierarchy import PRIOR_FILE, Encoder, store_codes
        from streetnet_platform.geolocation.coding.prior import GeometricPrior

        priors, gallery = build.input(prior.key), Gallery.load(build.input(prior.inputs[0]))
        vectors = gallery.vectors[modality]
        for fold in reversed(gallery.folds):
            state = load_state(priors / PRIOR_FILE.format(fold.held))
            encoder = Encoder.on(restore_estimator(GeometricPrior, state), plan.options)
            encoder.fit(Subset.of(vectors, fold.select_encoder_rows(modality, plan.options.seed)))
            store_codes(build.out, fold.held, encoder, vectors, build.services.compute)
        count = len(vectors) * encoder.subspaces
        return Outcome(f"{count:,} codes in two layers", {ROWS: count})

    return Step(
        prior.key.removesuffix("prior") + "codes",
        "Two K-SVD dictionaries, and every row's sparse codes on each subspace of the prior.",
        Stage.MODELS,
        build,
        inputs=[*prior.inputs, prior.key],
        settings=plan.options.model_dump(include={"atoms", "non_zeros", "seed"}),
        methods=["codes"],
    )
