"""Registers a ranker or a count model, and compares it with the champion on held-out rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.files import digest
from streetnet_platform.errors import NotRunError
from streetnet_platform.evaluation.audit import AuditArea, has_enough_places
from streetnet_platform.evaluation.cells import Cells
from streetnet_platform.evaluation.intervals import contributions, squared_errors
from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.evaluation.splits import Fold
from streetnet_platform.evaluation.verdict import NO_HELP, best_ranker
from streetnet_platform.experiments.promotion.contest import (
    CANNOT_BE_SCORED,
    Comparison,
    Decision,
    contest,
    record,
    refuse_synthetic_over_real,
)
from streetnet_platform.experiments.promotion.pictures import Pictures
from streetnet_platform.experiments.promotion.standing import Standing
from streetnet_platform.labels.label_set import LabelSet
from streetnet_platform.ranking.familiarity import Familiarity, familiarity_feature
from streetnet_platform.ranking.ranker import MIX
from streetnet_platform.ranking.saved import RankerCard, SavedRanker
from streetnet_platform.settings.features import Feature
from streetnet_platform.tracking.tracker import Run

MAX_IMAGES = 2000
# A version's tag for the trained model and the verdict that it was made from.
MADE_FROM = "made_from"


class Audit:
    """The audit area's current labels and images, for scoring any version of the model."""

    task = MIX

    def __init__(
        self, labels: LabelSet, region: AuditArea | None, pictures: Pictures, radius_m: float
    ) -> None:
        """With no `region`, a random fifth stands in for calibration, and nothing is scored."""
        self.labels, self.region, self.pictures, self.radius_m = labels, region, pictures, radius_m
        self.order = order = np.random.default_rng(0).permutation(len(labels.counts))
        self.fold = (
            region.fold(labels.images, labels.splitter(radius_m, seed=0))
            if region
            else Fold(order[len(order) // 5 :], order[: len(order) // 5])
        )
        self.targets = self.task.targets(labels.counts)
        self.prior = self.targets[self.fold.train].mean(axis=0)

    def _sample_rows(self, rows: Ints) -> Ints:
        return np.sort(self.order[np.isin(self.order, rows)][:MAX_IMAGES])

    def select_test_rows(self, *models: SavedRanker) -> Ints:
        """Return up to `MAX_IMAGES` rows of the region that none of `models` was trained on."""
        rows = self.fold.test if self.region else self.fold.test[:0]
        for model in models:
            if model.training_rows:
                images = self.labels.images.iloc[rows]
                rows = rows[model.training_rows.find_independent(images, self.radius_m)]
            elif self.region and model.card.audit_area != self.region.name:
                # Release 0.2 stored only the hash of the region that it held out.
                rows = rows[:0]
        return self._sample_rows(rows)

    def prepare_candidate(self, candidate: SavedRanker) -> None:
        """Add to `candidate` what a registered model needs: its outlier detector."""
        feature = familiarity_feature(candidate.feature)
        train, test = (self._sample_rows(rows) for rows in (self.fold.train, self.fold.test))
        candidate.familiarity = Familiarity.fit(
            self.features(feature, train), self.features(feature, test)
        )

    def describe_candidate(
        self, row: RankingScore, competing_scores: Sequence[RankingScore]
    ) -> str:
        """Return why the model of `row` was selected from `competing_scores`."""
        return _why_chosen(row, competing_scores)

    def features(self, feature: Feature, rows: Ints) -> Array:
        return self.pictures.features(feature, self.labels.images["image_id"].iloc[rows])

    def skill(self, saved: SavedRanker) -> float | None:
        try:
            return self.compare(saved, saved).score
        except NotRunError:
            return None

    def compare(self, challenger: SavedRanker, holder: SavedRanker) -> Comparison:
        """Score `challenger` and `holder` on the rows that neither was trained on."""
        if not self.region or np.allclose(self.targets[self.fold.test], self.prior):
            raise NotRunError("there is no audit area to score them in")
        refuse_synthetic_over_real(challenger.card.synthetic, holder.card.synthetic)
        rows = self.select_test_rows(challenger, holder)
        if not has_enough_places(self.labels.images, rows):
            raise NotRunError("too few labelled places lie outside the training data of both")
        test_labels = self.labels.where(np.isin(np.arange(len(self.targets)), rows))
        splitter, targets = test_labels.splitter(self.radius_m, seed=0), self.targets[rows]
        new, old, usual = squared_errors(
            Cells.of(splitter.xy_m, splitter.districts, self.radius_m),
            *(self.predict_rows(saved, rows) - targets for saved in (challenger, holder)),
            self.prior - targets,
        )
        ours, theirs = (contributions(error, usual) for error in (new, old))
        return Comparison(ours.value, theirs.value, ours.minus(theirs))

    def predict_rows(self, model: SavedRanker, rows: Ints) -> Floats:
        """Return the predictions of `model` for `rows`, in the columns and units of `targets`."""
        predictions = model.rank_features(self.features(model.feature, rows))
        return align_types(predictions, model.card.types, self.labels.types)


def align_types(
    values: Floats | list[float], types: Sequence[str], expected_types: Sequence[str]
) -> Floats:
    """Reorder the columns of `values` from `types` to `expected_types`. Missing ones are zero."""
    table = pd.DataFrame(np.atleast_2d(values), columns=types)
    return np.asarray(table.reindex(columns=expected_types, fill_value=0.0).to_numpy())


def challenge(
    row: RankingScore, rivals: Sequence[RankingScore], audit: Audit, standing: Standing, run: Run
) -> tuple[Decision, dict[str, object]]:
    """Register the model of a leaderboard row, unless it is already, and hold the contest."""
    tracker, name = standing.tracker, standing.name
    saved = SavedRanker.load(tracker.files(str(row.model_uri)))
    saved.card = saved.card.replace(
        photo_helps=row.photo_helps, p_value=row.p_value, skill=row.skill
    )
    made_from = digest(row.model_uri, row.photo_helps, row.p_value)
    copies = tracker.versions(name, {MADE_FROM: made_from})
    if not (version := next((v for v, uri in copies.items() if tracker.has_model(uri)), None)):
        audit.prepare_candidate(saved)
        tags = {MADE_FROM: made_from, "model": row.model, "skill": f"{row.skill:z.2f}"}
        version = tracker.register(name, run.log_model(row.model, saved), run.run_id, tags)
        tracker.mark_registered(str(row.model_uri), name, version)

    def compare(uri: str) -> Comparison:
        return audit.compare(saved, SavedRanker.load(tracker.files(uri)))

    shift = _mix_shift(saved.card, standing)
    decision, skill = contest(standing, version, compare), audit.skill(saved)
    moved = sum(map(abs, shift.values())) / 2 if shift else None
    run.log_metrics("audit", {"skill": skill, "mix_shift": moved})
    more = {"audit_skill": skill, "mix_shift": shift, "photo_helps": row.photo_helps}
    return decision, record(decision, row.model, audit.describe_candidate(row, rivals), run, more)


def describe_missing_candidate(standing: Standing, cause: str | None) -> dict[str, object]:
    """Return the asset metadata for `standing` when `cause` left no model with a spatial score."""
    outcome = (
        f"version {standing.holder}, of earlier data, stays"
        if standing.holder
        else "there is no champion"
    )
    reason = f"no model that reads a photo has a spatial score, as {cause}"
    return standing.facts | {"decision": f"{outcome}: {reason}"}


def champion_of(standing: Standing) -> SavedRanker:
    tracker = standing.tracker
    return SavedRanker.load(tracker.files(tracker.champion_uris()[standing.name]))


def _mix_shift(card: RankerCard, standing: Standing) -> dict[str, float]:
    """Type -> how its share of the city's labels has moved since the holder was trained."""
    try:
        holder = champion_of(standing)
    except CANNOT_BE_SCORED:
        return {}
    (before,) = align_types(holder.card.city_shares, holder.card.types, card.types)
    return dict(zip(card.types, np.subtract(card.city_shares, before).tolist(), strict=True))


def _why_chosen(row: RankingScore, rivals: Sequence[RankingScore]) -> str:
    second = best_ranker([rival for rival in rivals if rival.model != row.model])
    lead = f"ahead of {second.model} at {second.skill:z.2f}" if second else "and had no rival"
    sentences = [
        f"It was chosen for the best spatial skill from a single photo, {row.skill:z.2f}, {lead}.",
        "It predicts the mix of recorded crime, which is no measure of danger.",
        *["It was trained on synthetic pictures."] * row.synthetic,
        "The photo is shown to help it." if row.photo_helps else NO_HELP,
    ]
    return " ".join(sentences)
