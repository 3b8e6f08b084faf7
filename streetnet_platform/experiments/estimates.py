"""Estimates each street's counts from the views around it, in any city."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.utils.extmath import randomized_svd

from streetnet_platform.common.arrays import Bools, Floats
from streetnet_platform.common.geometry import within
from streetnet_platform.errors import NotRunError
from streetnet_platform.experiments.promotion.pictures import Pictures
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.ranking.familiarity import Familiarity, familiarity_feature
from streetnet_platform.ranking.ranker import Around, Views
from streetnet_platform.ranking.saved import SavedRanker
from streetnet_platform.streets.network import Network

ESTIMATES_FILE = "estimates.parquet"
SAMPLE_VIEWS = 2000
LOOK_DIMENSIONS, LOOK_REACH_M = 32, 150


def estimate_streets(
    network: Network,
    saved: SavedRanker,
    images: pd.DataFrame,
    features: FeatureRows,
    odd: Bools,
    types: Collection[str],
) -> pd.DataFrame:
    """A row per street with a view in the model's radius. `odd` marks the unfamiliar images.

    An estimate is of the records within that radius of the street's middle, for each of `types`.
    """
    scale, views_m = saved.card.counting, network.in_metres(images)
    assert scale is not None
    near = within(network.middles_m, views_m, scale.radius_m)
    if not len(rows := np.flatnonzero(near.sum(axis=1))):
        raise NotRunError("no street has a view within the radius")
    near = near[rows]
    nearest = KDTree(views_m).query(network.middles_m[rows])[1]
    nowhere = np.full(len(rows), np.nan)
    around = Around(features, views_m, network.middles_m[rows], scale.radius_m)
    views = Views(rows, nowhere, nowhere, features.take(nearest), around)
    figures = zip(
        ("estimate", "estimate_low", "estimate_high"),
        scale.counts(saved.ranker.predict(views)),
        strict=True,
    )
    columns = {
        f"{figure}_{name}": values[:, kind].round(2)
        for figure, values in figures
        for kind, name in enumerate(saved.card.types)
        if name in types
    }
    n_views = near.sum(axis=1).astype(int)
    about = {"n_views": n_views, "unfamiliar": near @ odd.astype(float) > n_views / 2}
    return pd.DataFrame(
        {"street_id": network.table["street_id"].to_numpy()[rows], **about, **columns}
    )


def unfamiliar_views(saved: SavedRanker, learned: Pictures, shown: Pictures) -> Bools:
    """Which of the `shown` are unlike those that the model `learned` from."""
    feature = familiarity_feature(saved.feature)
    sample = learned.index.sample(min(len(learned.index), SAMPLE_VIEWS), random_state=0)
    held_out = sample["place"].isin(sample["place"].unique()[::5]).to_numpy()
    vectors = learned.features(feature, sample.index)
    familiarity = Familiarity.fit(vectors[~held_out], vectors[held_out])
    ids = shown.index.index
    parts = (ids[start : start + SAMPLE_VIEWS] for start in range(0, len(ids), SAMPLE_VIEWS))
    return np.concatenate([familiarity.unfamiliar(shown.features(feature, part)) for part in parts])


def street_looks(network: Network, images: pd.DataFrame, features: Path) -> Floats:
    """The mean of the views near each street, in a few dimensions. With none, it is the city's."""
    every = FeatureRows.read(features, images["image_id"])
    sample = every.take(slice(None, None, len(every) // SAMPLE_VIEWS + 1)).load().astype(float)
    centre, scale = sample.mean(axis=0), sample.std(axis=0) + 1e-9
    size = min(LOOK_DIMENSIONS, *sample.shape)
    axes = randomized_svd((sample - centre) / scale, size, random_state=0)[2].T
    looks = np.vstack([(batch - centre) / scale @ axes for batch in every.batches(2048)])
    near = within(network.middles_m, network.in_metres(images), LOOK_REACH_M)
    return np.asarray(near @ looks / near.sum(axis=1).clip(1)[:, None])
