"""The geolocation studies that the settings name: an asset per case, and one for their table."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from streetnet_platform.common.compute import Compute
from streetnet_platform.common.files import write_json
from streetnet_platform.common.plugins import slug
from streetnet_platform.errors import NotRunError, TooFewPhotosError
from streetnet_platform.evaluation.scores import (
    AblationScore,
    GalleryCase,
    NovelPlacesScore,
    read_scores,
    write_scores,
)
from streetnet_platform.experiments.results import STUDY_FILE
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.reports.gallery_studies import TABLE_FILE, ablation_table, novel_table
from streetnet_platform.reports.tables import DisplayTable
from streetnet_platform.settings.geolocation import FeatureName
from streetnet_platform.settings.project import GalleryStudy, NovelPlaces, Settings

from .features import feature_key, feature_steps
from .gallery_plan import GalleryPlan

if TYPE_CHECKING:
    from streetnet_platform.galleries.gallery import Gallery

Work = Callable[["Gallery", Compute], Sequence[GalleryCase]]


def gallery_study_steps(settings: Settings) -> Iterator[Step]:
    if study := settings.studies.ablations:
        steps = [
            step
            for plan in _plans(settings, study)
            for features in study.features or dict.fromkeys(["im2gps", plan.features])
            for step in _ablations(plan, features)
        ]
        yield from (*steps, _table("studies/ablations", steps, AblationScore, ablation_table))
    if novel := settings.studies.novel_places:
        steps = [
            step
            for known, other in itertools.product(_plans(settings, novel), repeat=2)
            for features in novel.features or [known.features]
            for step in _novel_places(novel, known, other, features)
        ]
        yield from (*steps, _table("studies/novel-places", steps, NovelPlacesScore, novel_table))


def _plans(settings: Settings, study: GalleryStudy) -> list[GalleryPlan]:
    return [GalleryPlan.of(name, settings) for name in study.galleries or settings.galleries]


def _ablations(plan: GalleryPlan, features: FeatureName) -> Iterator[Step]:
    def work(gallery: Gallery, compute: Compute) -> Sequence[GalleryCase]:
        from streetnet_platform.experiments.studies.galleries import ablation_rows

        return ablation_rows(gallery, plan.gallery.thresholds_km, plan.options, compute)

    description = "The paper's locator, with one part changed at a time."
    return _case(plan, "ablations", plan.name, features, plan.image_sets, description, work)


def _novel_places(
    study: NovelPlaces, known: GalleryPlan, other: GalleryPlan, features: FeatureName
) -> Iterator[Step]:
    thresholds_km, options = other.gallery.thresholds_km, known.options

    def work(gallery: Gallery, compute: Compute) -> Sequence[GalleryCase]:
        from streetnet_platform.experiments.studies.galleries import across_rows, novel_rows

        if known == other:
            return novel_rows(gallery, thresholds_km, options, study.trials, compute)
        return across_rows(gallery, thresholds_km, options, compute)

    name, subject, image_sets = "novel-places", f"half of {known.name}", known.image_sets[:1]
    if known != other:
        name, subject = f"novel-places-of-{other.name}", f"{known.name}, for {other.name}"
        image_sets = [*image_sets, other.image_sets[0]]
    description = f"Groups the photos of places that it never saw, having learned on {subject}."
    extra = {"trials": study.trials, "thresholds_km": thresholds_km}
    extra["synthetic"] = known.synthetic or other.synthetic
    return _case(known, name, subject, features, image_sets, description, work, extra)


def _case(
    plan: GalleryPlan,
    name: str,
    subject: str,
    features: FeatureName,
    image_sets: Sequence[str],
    description: str,
    work: Work,
    extra: dict[str, Any] | None = None,
) -> Iterator[Step]:
    """The features that a case needs, then the case: a parent run with a child per variant."""
    feature = plan.options.feature(features)
    keys = [(f"{at}/shards", feature_key(at, feature)) for at in image_sets]
    about: dict[str, Any] = {"features": features, "synthetic": plan.synthetic} | (extra or {})

    def build(build: Build) -> Outcome:
        from streetnet_platform.galleries.gallery import photo_gallery

        folders = [(build.input(shards), build.input(stored)) for shards, stored in keys]
        tracker, experiment = build.tracker, f"{plan.name} gallery studies"
        synthetic = about["synthetic"]
        params = plan.params(features, codes=True) | about | {"study": name}
        with tracker.run(experiment, f"{name} {features}", params, synthetic, "study") as run:
            run.describe(description)
            try:
                rows = work(
                    photo_gallery(plan.origin, folders, plan.options), build.services.compute
                )
            except TooFewPhotosError as reason:
                raise NotRunError(str(reason).rstrip(".")) from None
            for row in rows:
                own = params | {"variant": row.variant}
                with tracker.run(experiment, row.variant, own, synthetic) as child:
                    child.log_metrics("test", dict(row))
                    child.log_metrics("within_km", row.within_km)
        names = {"subject": subject, "features": features, "synthetic": synthetic}
        write_scores(build.out / STUDY_FILE, (row.replace(**names) for row in rows))
        links = {"mlflow_url": run.url, "mlflow_run_id": run.run_id, "synthetic": synthetic}
        return Outcome(f"{len(rows)} rows", links)

    for image_set in image_sets:
        yield from feature_steps(image_set, [feature])
    yield Step(
        f"{plan.key}/studies/{name}-{slug(features)}",
        description,
        Stage.STUDIES,
        build,
        inputs=[key for pair in keys for key in pair],
        settings=[plan.locator_options, plan.scoring, about],
        seed=plan.options.seed,
        methods=["gallery studies"],
    )


def _table[C: GalleryCase](
    key: str, steps: Sequence[Step], kind: type[C], lay_out: Callable[[list[C]], DisplayTable]
) -> Step:
    cases = [step.key for step in steps if step.stage == Stage.STUDIES]

    def build(build: Build) -> Outcome:
        from streetnet_platform.reports.previews import markdown_display

        folders = list(filter(None, map(build.optional_input, cases)))
        rows = [row for folder in folders for row in read_scores(folder / STUDY_FILE, kind)]
        write_scores(build.out / STUDY_FILE, rows)
        write_json(build.out / TABLE_FILE, shown := lay_out(rows))
        summary = f"{len(folders)} of {len(cases)} cases"
        return Outcome(summary, previews={"table": markdown_display(shown)})

    description = "Every gallery's figures in one table, beside the paper's."
    return Step(key, description, Stage.STUDIES, build, inputs=cases, methods=["gallery studies"])
