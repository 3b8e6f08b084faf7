"""Per dataset: the folds that every model shares, and the holdout region."""

from statistics import fmean

from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.project import Dataset

from .city import titled
from .labels import labeller
from .summaries import ROWS


def create_splits_step(dataset: Dataset, seed: int) -> Step:
    name = dataset.city_name

    def remedy(build: Build) -> str:
        works = labeller(build, name, dataset.city).radius_that_splits(dataset.radius, seed)
        if works is None:
            return "no other radius would do, so add images or records over a wider area"
        size = "smaller" if works < dataset.radius else "larger"
        return f"a {size} radius would do, such as radii_{works.unit} = [{works.size}]"

    def build(build: Build) -> Outcome:
        from streetnet_platform.evaluation.audit import AuditArea
        from streetnet_platform.evaluation.splits import SPLITS
        from streetnet_platform.evaluation.stored_splits import StoredSplits
        from streetnet_platform.experiments.promotion.holdout import select_holdout_region
        from streetnet_platform.labels.label_set import LabelSet
        from streetnet_platform.reports.previews import mapped, markdown_table

        labels = LabelSet.read_labelled(build.input(f"{dataset.name}/labels"))
        images, splitter = labels.images, labels.splitter(dataset.radius_m, seed)
        tracker, previous_region = build.services.tracker, AuditArea.read(build.folder)
        audit = select_holdout_region(tracker, [dataset.name], images, splitter, previous_region)
        if audit:
            audit.write(build.out)
        made = StoredSplits.of(images, splitter, audit.fold(images, splitter) if audit else None)
        advice = remedy(build) if made.refusals else ""
        refusals = {split: f"{reason}; {advice}" for split, reason in made.refusals.items()}
        StoredSplits(made.table, refusals).write(build.out)

        splits = StoredSplits.read(build.out, images["image_id"])  # as the models will
        table, leaks = splits.table, splits.leaks(splitter)
        summaries = [
            f"no {split} split, as {refusals[split]}"
            if split in refusals
            else f"{split} trains on {fmean(len(fold.train) for fold in splits.folds(split)):,.0f}"
            for split in SPLITS
        ]
        previews = {"preview": markdown_table(table)}
        if "spatial_0" in table:
            tested = (table.filter(like="spatial_") == "test").idxmax(axis=1)
            fold = tested.map(lambda column: f"Tested in fold {int(column[-1]) + 1}")
            title = titled(dataset.name, "spatial folds", dataset.city.synthetic)
            previews = mapped(
                table, title, list(table.filter(regex="^(spatial|random|audit)")), fold
            )
        return Outcome(
            f"{len(table):,} images; {'; '.join(summaries)}",
            metadata={ROWS: len(table), "synthetic": dataset.city.synthetic},
            previews=previews,
            problems={"no_leakage": next(filter(None, leaks), None)} if leaks else {},
        )

    return Step(
        f"{dataset.name}/splits",
        "Which photos each model learns from and is tested on. They share no crime.",
        Stage.LABELS,
        build,
        inputs=[f"{dataset.name}/labels", f"{name}/crimes", f"{name}/shards"],
        settings=[dataset.radius, seed],
        seed=seed,
        methods=["splits"],
        checks={"no_leakage": "No place, and in spatial folds no crime, counts on both sides."},
    )
