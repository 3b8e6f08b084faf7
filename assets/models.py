"""Per dataset: one asset per model, and the champion among them."""

from collections.abc import Iterable, Iterator
from functools import partial

from streetnet_platform.common.files import write_json
from streetnet_platform.common.plugins import slug
from streetnet_platform.evaluation.scores import RankingScore, read_scores, write_scores
from streetnet_platform.evaluation.verdict import best_ranker, with_verdicts
from streetnet_platform.experiments.results import CHAMPION_FILE, SCORES_FILE
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.reports.leaderboard import model_summary
from streetnet_platform.settings.catalogue import FINE_TUNED, RANKERS
from streetnet_platform.settings.project import Dataset
from streetnet_platform.settings.ranking import ROADS, RankingSettings

from .champions import alias_unmoved, champion_check, standing_of
from .features import feature_key, feature_steps, features_of, pictures, weights_files, weights_used
from .results import leaderboard_markdown


def model_steps(dataset: Dataset, ranking: RankingSettings) -> Iterator[Step]:
    features = features_of(ranking.models, ranking)
    yield from feature_steps(dataset.city_name, features)
    yield from (_model(dataset, model, ranking) for model in ranking.scored_models)
    if _contenders(ranking) and not dataset.city.described:
        yield _champion(dataset, ranking)


def _contenders(ranking: RankingSettings) -> list[str]:
    """The models that may become the champion."""
    return [m for m in ranking.models if ranking.options(m).feature() and RANKERS[m].single_photo]


def model_inputs(
    dataset: Dataset, model: str, ranking: RankingSettings
) -> tuple[list[str], list[str]]:
    """The keys of the features and of the streets that a model reads. Each has one at most."""
    features = [feature_key(dataset.city_name, f) for f in features_of([model], ranking)]
    return features, [f"{dataset.city_name}/streets"] * (model == ROADS and dataset.city.has_roads)


def ranker_methods(models: Iterable[str]) -> list[str]:
    kinds = ("fine-tuned" if RANKERS[m].target == FINE_TUNED else m for m in models)
    return ["model scores", *map(RANKERS.method, kinds)]


def _model(dataset: Dataset, model: str, ranking: RankingSettings) -> Step:
    options = ranking.options(model)
    feature_keys, street_keys = model_inputs(dataset, model, ranking)
    weights = getattr(options, "weights", None)

    def build(build: Build) -> Outcome:
        from streetnet_platform.evaluation.audit import AuditArea
        from streetnet_platform.evaluation.stored_splits import StoredSplits
        from streetnet_platform.experiments.ranking import Experiment
        from streetnet_platform.labels.label_set import LabelSet
        from streetnet_platform.ranking.ranker import Runtime

        labels = LabelSet.read_labelled(build.input(f"{dataset.name}/labels"))
        folds = build.input(f"{dataset.name}/splits")
        splits, audit = StoredSplits.read(folds, labels.images["image_id"]), AuditArea.read(folds)
        features = build.input(feature_keys[0]) if feature_keys else None
        runtime = Runtime(build.services.compute, build.unfinished)
        experiment = Experiment(
            dataset,
            labels,
            model,
            ranking,
            features,
            runtime=runtime,
            splits=splits,
            streets=next(map(build.input, street_keys), None),
        )
        about = {
            **(audit.card_fields if audit else {}),
            "weights_hash": weights_used(build, feature_keys),
        }
        with experiment.tracked(build.tracker, dataset.name) as run:
            rows = experiment.score_and_store(about, build.out)
        write_scores(build.out / SCORES_FILE, rows)
        spatial = rows[0]
        shown = ["skill", "ndcg_5", "synthetic", "mlflow_run_id", "model_uri"]
        shown += ["gain"] if experiment.uses_photo else []
        return Outcome(
            model_summary(spatial),
            metadata={"mlflow_url": run.url, "compare_url": build.tracker.runs_page(dataset.name)}
            | {name: getattr(spatial, name) for name in shown},
            previews={"scores": leaderboard_markdown(rows)},
            provisional=experiment.lacked_weights,
        )

    return Step(
        f"{dataset.name}/models/{slug(model)}",
        f"Learns which types of crime are recorded around a photo. {RANKERS[model].description}"
        + (" The pictures are synthetic." if dataset.city.synthetic else ""),
        Stage.MODELS,
        build,
        inputs=[f"{dataset.name}/labels", f"{dataset.name}/splits", *feature_keys, *street_keys],
        settings=ranking.recipe(model),
        methods=ranker_methods([model]),
        sources=lambda: weights_files(weights),
        intact=lambda services, metadata: services.tracker.has_model(metadata["model_uri"]),
    )


def _champion(dataset: Dataset, ranking: RankingSettings) -> Step:
    name, city_name = dataset.name, dataset.city_name
    # The verdict allows for every model that reads photos, whether or not it may win.
    models = [
        f"{name}/models/{slug(m)}" for m in ranking.scored_models if ranking.options(m).feature()
    ]
    features = features_of(ranking.models, ranking)

    def build(build: Build) -> Outcome:
        from streetnet_platform.evaluation.audit import AuditArea
        from streetnet_platform.experiments.promotion.rankers import (
            Audit,
            challenge,
            describe_missing_candidate,
        )
        from streetnet_platform.labels.label_set import LabelSet
        from streetnet_platform.reports.saliency import champion_section

        rows = with_verdicts(
            [r for key in models for r in read_scores(build.input(key) / SCORES_FILE, RankingScore)]
        )
        labels = LabelSet.read_labelled(build.input(f"{name}/labels"))
        region = AuditArea.read(build.input(f"{name}/splits"))
        audit = Audit(labels, region, pictures(build, city_name, features), dataset.radius_m)
        standing, undecided = standing_of(build, name), False
        if best := best_ranker(rows):
            params, synthetic = {"model": best.model}, dataset.city.synthetic
            with build.tracker.run(name, "champion", params, synthetic, "promotion") as run:
                decision, facts = challenge(best, rows, audit, standing, run)
            standing, undecided = decision.standing, decision.undecided
        else:
            facts = describe_missing_candidate(standing, rows[0].not_run)
        if standing.holder:
            write_json(build.out / CHAMPION_FILE, champion_section(standing, audit) | facts)
        return Outcome(str(facts["decision"]), facts, provisional=undecided)

    return Step(
        f"{name}/champion",
        "What `streetnet rank` answers with. The best new model takes over unless it is worse.",
        Stage.RESULTS,
        build,
        inputs=[
            *models,
            f"{name}/labels",
            f"{name}/splits",
            f"{city_name}/shards",
            *(feature_key(city_name, feature) for feature in features),
        ],
        methods=["champion"],
        warnings=champion_check(name),
        intact=partial(alias_unmoved, name),
    )
