"""Scores a model on how many crimes of each type are recorded, at quiet places too."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.experiments.ranking import Experiment
from streetnet_platform.experiments.results import PREDICTIONS_FILE
from streetnet_platform.ranking.evaluator import Predictions
from streetnet_platform.ranking.saved import CountScale
from streetnet_platform.sources.tables.gis import write_geoparquet

RANGE_ENDS = (0.1, 0.9)
AROUND_CRIMES = "its places were drawn around crimes, so the quietest streets are missing"


def score_counts(experiment: Experiment, about: dict[str, Any], out: Path) -> RankingScore:
    """On the spatial split. A model that reads photos is also stored, with its errors' scale."""
    row, held_out = experiment.cross_validate("spatial")
    if experiment.dataset.city.views_follow_crimes:
        row = row.replace(caveat=AROUND_CRIMES)
    if held_out is None:
        return row
    labels = experiment.labels
    expected = _scale(experiment, held_out).counts(held_out.model)[0]
    images = labels.table().iloc[held_out.rows].reset_index(drop=True)
    table = images.filter(regex="^(image_id|place|latitude|longitude|count_.*)$").join(
        pd.DataFrame(expected, columns=[f"expected_{name}" for name in labels.types])
    )
    synthetic = experiment.dataset.city.synthetic
    write_geoparquet(table.assign(fold=held_out.fold, synthetic=synthetic), out / PREDICTIONS_FILE)
    if not experiment.uses_photo:
        return row
    scale = _scale(experiment, held_out.one_view or held_out)
    return row.replace(model_uri=experiment.fit_final("spatial", about | {"counting": scale}))


def _scale(experiment: Experiment, held_out: Predictions) -> CountScale:
    labels, dataset = experiment.labels, experiment.dataset
    counts = labels.counts[held_out.rows]
    low, high = np.quantile(np.log1p(counts) - held_out.model, RANGE_ENDS, axis=0)
    return CountScale(
        radius_m=dataset.radius_m,
        days=round(2 * dataset.city.window_days * (labels.window_coverage or 1)),
        city_counts=counts.mean(axis=0).tolist(),
        smearing=((1 + counts).sum(axis=0) / np.exp(held_out.model).sum(axis=0)).tolist(),
        low=low.tolist(),
        high=high.tolist(),
    )
