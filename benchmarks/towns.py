"""Generated towns whose look and crime each drift across 6 km, linked or not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from scipy.spatial import KDTree
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from torch import nn

from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.evaluation.splits import Splitter
from streetnet_platform.evaluation.verdict import with_verdicts
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.ranking.evaluator import Evaluator, Predictions
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.models.added import (
    added_by_photos,
    known_everywhere,
    nearby_records,
)
from streetnet_platform.ranking.models.least_squares import LeastSquares
from streetnet_platform.ranking.models.network import NetworkRanker
from streetnet_platform.ranking.ranker import Views, as_shares
from streetnet_platform.settings.ranking import StreetNetSettings

SIDE_M, RADIUS_M = 6000, 152
METRES_PER_DEGREE = 111_195
N_PLACES, N_CRIMES, N_TYPES, N_FEATURES, MIN_CRIMES = 500, 20_000, 3, 30, 10


class SmallNetwork(NetworkRanker):
    """One hidden layer on the features, trained as StreetNet is."""

    def build_network(self, n_types: int) -> nn.Module:
        return nn.Sequential(nn.Linear(N_FEATURES, 32), nn.ReLU(), nn.Linear(32, n_types))

    def build_optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.Adam(network.parameters(), 0.005)


ON_TOP = "on top of nearby records"
ON_HISTORY = "on top of a place's own history"
MODELS = {
    "ridge": partial(create_ranker, LeastSquares, None),
    "network": partial(create_ranker, SmallNetwork, StreetNetSettings(max_steps=96)),
    "neighbours": partial(create_ranker, KNeighborsRegressor(25), None),
    "fixed ridge": partial(create_ranker, Ridge(1000), None),
}


def smooth_fields(rng: np.random.Generator, drift_m: float, count: int) -> Callable:
    """Unit variance, and a Gaussian correlation that falls to 0.6 over `drift_m`."""
    waves, phases = rng.normal(0, 1 / drift_m, (count, 2, 40)), rng.uniform(0, 7, (count, 1, 40))
    return lambda xy_m: np.cos(xy_m @ waves + phases).sum(axis=2).T / np.sqrt(20)


@dataclass(frozen=True)
class TownKind:
    drift_m: float
    linked: bool = False
    # Every feature drifts, with little noise, so that a look tells where a place is.
    telling: bool = False
    model: str = "ridge"

    def evaluator(self, seed: int) -> Evaluator:
        rng = np.random.default_rng([seed, int(self.drift_m)])
        xy_m, crimes_m = (rng.uniform(0, SIDE_M, (count, 2)) for count in (N_PLACES, N_CRIMES))
        crime = smooth_fields(rng, self.drift_m, N_TYPES)
        kinds = rng.multinomial(1, softmax(0.6 * crime(crimes_m), axis=1)).argmax(axis=1)
        trees = (KDTree(crimes_m[kinds == kind]) for kind in range(N_TYPES))
        counts = np.transpose(
            [t.query_ball_point(xy_m, RADIUS_M, return_length=True) for t in trees]
        )

        looks = rng.normal(size=(N_PLACES, N_FEATURES))
        looks[:, :2] += 3 * smooth_fields(rng, self.drift_m, 2)(xy_m)
        looks[:, :2] += 2 * self.linked * crime(xy_m)[:, :2]
        if self.telling:
            looks = looks / 10 + smooth_fields(rng, self.drift_m, N_FEATURES)(xy_m)

        rows = np.flatnonzero(counts.sum(axis=1) >= MIN_CRIMES)
        latitude, longitude = xy_m[rows].T / METRES_PER_DEGREE
        views = Views(rows, latitude, longitude, FeatureRows.of(looks[rows]))
        return Evaluator(views, counts[rows], Splitter(xy_m[rows], rows, RADIUS_M, 0))

    def scores(self, seed: int) -> dict:
        """The spatial row of one town's only model, with its verdict."""
        evaluator = self.evaluator(seed)
        if self.model == ON_TOP:
            scores = added_by_photos(evaluator, {"": nearby_records(evaluator)}, 0)[""]
        elif self.model == ON_HISTORY:
            # Binomial thinning splits Poisson counts into two independent periods.
            earlier_counts = np.random.default_rng(seed).binomial(evaluator.counts, 0.5)
            evaluator = replace(evaluator, counts=evaluator.counts - earlier_counts)
            history = as_shares(earlier_counts)
            scores = added_by_photos(evaluator, {"": known_everywhere(history, history)}, 0)[""]
        else:
            create, folds = MODELS[self.model], evaluator.splitter.folds("spatial")
            fitted = ((evaluator.fit(create, "spatial", fold.train), fold) for fold in folds)
            answers = Predictions.pooled([evaluator.predict(*each) for each in fitted])
            scores = evaluator.score(answers, test_link=True)
        names = {"dataset": "town", "model": self.model, "split": "spatial", "mlflow_run_id": ""}
        row = RankingScore(**names, radius_ft=500, synthetic=True, uses_photo=True, **dict(scores))
        return dict(with_verdicts([row])[0])
