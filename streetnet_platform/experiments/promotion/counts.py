"""Scores versions of a count model in the holdout region, on log(1 + count)."""

from collections.abc import Sequence
from typing import override

import numpy as np

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.geometry import within
from streetnet_platform.evaluation.audit import AuditArea
from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.experiments.promotion.contest import Comparison, ObsoleteChampionError
from streetnet_platform.experiments.promotion.pictures import Pictures
from streetnet_platform.experiments.promotion.rankers import Audit, align_types
from streetnet_platform.labels.label_set import LabelSet
from streetnet_platform.ranking.publication import find_withholding_reason
from streetnet_platform.ranking.ranker import COUNTS, Around, Views
from streetnet_platform.ranking.saved import RankerCard, SavedRanker
from streetnet_platform.settings.catalogue import RANKERS


class CountAudit(Audit):
    """The holdout region's current counts, for scoring any version of a count model."""

    task = COUNTS

    def __init__(self, labels: LabelSet, pictures: Pictures, candidate: RankerCard) -> None:
        """Use the holdout region, radius and window of `candidate`, which `labels` trained."""
        assert candidate.counting is not None
        region = AuditArea(**candidate.holdout_region) if candidate.holdout_region else None
        super().__init__(labels, region, pictures, candidate.counting.radius_m)
        self.covered_days = candidate.counting.days

    @override
    def prepare_candidate(self, candidate: SavedRanker) -> None:
        """Leave `candidate` as it is: `rank` and the estimates detect outliers separately."""

    @override
    def describe_candidate(
        self, row: RankingScore, competing_scores: Sequence[RankingScore]
    ) -> str:
        return f"It predicts counts of recorded crime, with a spatial skill of {row.skill:z.2f}."

    @override
    def compare(self, challenger: SavedRanker, holder: SavedRanker) -> Comparison:
        feature_columns = challenger.card.feature_columns
        reason = find_withholding_reason(holder.card, feature_columns)
        if reason and not find_withholding_reason(challenger.card, feature_columns):
            raise ObsoleteChampionError(reason)
        if holder.card.feature_columns != feature_columns:
            raise ValueError("it was trained on other feature columns")
        return super().compare(challenger, holder)

    @override
    def predict_rows(self, model: SavedRanker, rows: Ints) -> Floats:
        if RANKERS[model.card.model].single_photo:
            log_counts = model.rank_features(self.features(model.feature, rows))
        else:
            log_counts = model.ranker.predict(self._build_neighborhood_views(model, rows))
        assert model.card.counting is not None
        # An earlier version may have been trained on a window of another length.
        window_ratio = self.covered_days / model.card.counting.days
        log_counts = np.log1p(np.expm1(log_counts).clip(0) * window_ratio)
        return align_types(log_counts, model.card.types, self.labels.types)

    def _build_neighborhood_views(self, model: SavedRanker, rows: Ints) -> Views:
        """Return the inputs of `model` for `rows`: every view within the radius of each."""
        rows_m = self.labels.images[["x_m", "y_m"]].to_numpy()[rows]
        views = self.labels.views
        is_nearby = within(rows_m, views[["x_m", "y_m"]].to_numpy(), self.radius_m).sum(axis=0) > 0
        views = views[is_nearby]
        features = self.pictures.get_feature_rows(model.feature, views["image_id"].to_list())
        around = Around(features, views[["x_m", "y_m"]].to_numpy(), rows_m, self.radius_m)
        no_position = np.full(len(rows), np.nan)
        return Views(rows, no_position, no_position, around=around)
