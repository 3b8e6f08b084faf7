"""One fit of each regression on a million generated views of full width, read from disk."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Comparison, in_own_process, timed
from streetnet_platform.evaluation.splits import Splitter
from streetnet_platform.features.rows import StoredArray
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.ranker import Around, Views

VIEWS, SHARD, N_TYPES, RADIUS_M = 1_000_000, 2000, 9, 305
# As dense as the paper's views of DC, two to a place.
SIDE_M = 13_000 * (VIEWS / 44_694) ** 0.5
WIDTHS = {"streetnet-plus": 1152, "streetnet-area": 1536}


def run() -> Iterator[Comparison]:
    for model, width in WIDTHS.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds, peak_gb = in_own_process(_fit_s, model, width, Path(folder))
        work = f"Fit `{model}` on {VIEWS:,} views of {width:,} features ({peak_gb:.1f} GB)"
        yield Comparison(work, "", seconds)


def _fit_s(model: str, width: int, folder: Path) -> float:
    rng, rows, parts, signals = np.random.default_rng(0), np.arange(VIEWS), [], []
    for number in range(VIEWS // SHARD):
        np.save(path := folder / f"{number}.npy", looks := rng.random((SHARD, width), np.float32))
        parts.append(StoredArray.at(path))
        signals.append(looks[::2, :N_TYPES].copy())
    counts = rng.poisson(20 * np.vstack(signals)).repeat(2, axis=0)
    xy_m = rng.uniform(0, SIDE_M, (VIEWS // 2, 2)).repeat(2, axis=0)
    features = FeatureRows(parts, rows // SHARD, rows % SHARD)
    around = Around(features, xy_m, xy_m, RADIUS_M) if model == "streetnet-area" else None
    views = Views(rows // 2, *xy_m.T, features, around)
    folds = Splitter(xy_m, views.place, RADIUS_M, 0).validation("spatial", rows)
    return timed(lambda: create_ranker(model, None).fit(views, counts, folds), 1)[0]
