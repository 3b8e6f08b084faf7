"""Per dataset: the champions among its count models, for `rank` and for street estimates."""

from collections.abc import Iterator, Sequence
from functools import partial

from streetnet_platform.common.files import write_json
from streetnet_platform.common.plugins import slug
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.scores import RankingScore, read_scores
from streetnet_platform.evaluation.verdict import best_ranker, with_verdicts
from streetnet_platform.experiments.results import CHAMPION_FILE, SCORES_FILE, CountUse
from streetnet_platform.pipeline.steps import Build, Outcome, Stage, Step
from streetnet_platform.settings.catalogue import RANKERS
from streetnet_platform.settings.project import Dataset, Settings

from .champions import alias_unmoved, champion_check, standing_of
from .features import feature_key, features_of, get_feature_columns, pictures

DESCRIPTIONS = {
    CountUse.RANK: "The model whose counts `streetnet rank` gives.",
    CountUse.ESTIMATES: "The model that estimates the counts around each street.",
}


def create_count_champion_steps(dataset: Dataset, settings: Settings) -> Iterator[Step]:
    """Yield a step for each use that `settings` make of the count models of `dataset`."""
    ranking = settings.ranking_of(dataset.city)
    models = [model for model in settings.count_models(dataset) if ranking.options(model).feature()]
    if not dataset.city.described and any(RANKERS[model].single_photo for model in models):
        yield _create_step(dataset, settings, models, CountUse.RANK)
    if any(settings.estimated_with(city) == dataset for city in settings.cities):
        yield _create_step(dataset, settings, models, CountUse.ESTIMATES)


def _create_step(
    dataset: Dataset, settings: Settings, models: Sequence[str], use: CountUse
) -> Step:
    name, labels_key = use.get_model_name(dataset.name), f"{dataset.name}/labels"
    # The significance test corrects for all of `models`, whichever of them are candidates.
    score_keys = [f"{dataset.name}/counts/{slug(model)}" for model in models]
    features = features_of(models, settings.ranking_of(dataset.city))
    feature_keys = [feature_key(dataset.city_name, feature) for feature in features]
    estimator = settings.estimator(dataset) if use == CountUse.ESTIMATES else None

    def select_candidate(rows: Sequence[RankingScore]) -> RankingScore | None:
        if estimator is None:
            return best_ranker(rows)
        (row,) = (row for row in rows if row.model == estimator)
        return row.for_one_photo if row.skill is not None else None

    def materialize_champion(build: Build) -> Outcome:
        from streetnet_platform.experiments.promotion.contest import CANNOT_BE_SCORED
        from streetnet_platform.experiments.promotion.counts import CountAudit
        from streetnet_platform.experiments.promotion.rankers import (
            challenge,
            champion_of,
            describe_missing_candidate,
        )
        from streetnet_platform.labels.label_set import LabelSet
        from streetnet_platform.ranking.publication import (
            BIASED_PLACEMENT,
            find_withholding_reason,
        )
        from streetnet_platform.ranking.saved import SavedRanker

        if dataset.city.views_follow_crimes:
            raise NotRunError(BIASED_PLACEMENT)
        paths = [build.input(key) / SCORES_FILE for key in score_keys]
        rows = with_verdicts([row for path in paths for row in read_scores(path, RankingScore)])
        tracker, champion_state, is_undecided = build.tracker, standing_of(build, name), False
        if candidate := select_candidate(rows):
            audit = CountAudit(
                LabelSet.read(build.input(labels_key)).for_counting(),
                pictures(build, dataset.city_name, features),
                SavedRanker.load(tracker.files(str(candidate.model_uri))).card,
            )
            params = {"model": candidate.model, "registered_as": name}
            synthetic = dataset.city.synthetic
            experiment = f"{dataset.name} counts"
            with tracker.run(experiment, "champion", params, synthetic, "promotion") as run:
                decision, metadata = challenge(candidate, rows, audit, champion_state, run)
            champion_state, is_undecided = decision.standing, decision.undecided
        else:
            cause = next(filter(None, (row.not_run for row in rows)), "the counts are all equal")
            if champion_state.holder is None:
                raise NotRunError(cause)
            metadata = describe_missing_candidate(champion_state, cause)
        try:
            feature_columns = get_feature_columns(build, feature_keys)
            reason = find_withholding_reason(champion_of(champion_state).card, feature_columns)
        except CANNOT_BE_SCORED as error:
            reason = f"version {champion_state.holder} cannot be loaded ({error})"
            is_undecided = True
        metadata |= {"withheld": reason, "types": build.input_metadata(labels_key)["types"]}
        write_json(build.out / CHAMPION_FILE, metadata)
        summary = f"{metadata['decision']}; its {use} are withheld, as {reason}"
        return Outcome(
            summary if reason else str(metadata["decision"]), metadata, provisional=is_undecided
        )

    return Step(
        use.get_asset_key(dataset.name),
        f"{DESCRIPTIONS[use]} A new model is promoted unless it is worse.",
        Stage.RESULTS,
        materialize_champion,
        inputs=[*score_keys, labels_key, f"{dataset.city_name}/shards", *feature_keys],
        settings=[estimator, dataset.city.views_follow_crimes],
        methods=["champion"],
        warnings=champion_check(name),
        intact=partial(alias_unmoved, name),
    )
