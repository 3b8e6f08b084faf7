"""Fits one locator on a gallery, and scores it on the rows that are held out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.progress import progress_bar
from streetnet_platform.common.state import load_state, require_round_trip
from streetnet_platform.errors import InputError, NotRunError
from streetnet_platform.evaluation.scores import LocatorMeasures, LocatorScore
from streetnet_platform.experiments.tables import scores_table
from streetnet_platform.features.rows import Subset, sampled
from streetnet_platform.galleries.gallery import Gallery
from streetnet_platform.geolocation.coding.hierarchy import stored_codes
from streetnet_platform.geolocation.coding.prior import cluster_count
from streetnet_platform.geolocation.entries import Entries, Mix
from streetnet_platform.geolocation.evaluation import answers_of, measures
from streetnet_platform.geolocation.locator import Locator
from streetnet_platform.geolocation.names.gazetteer import GAZETTEER_FILE, POSITION
from streetnet_platform.geolocation.saved import LocatorCard, SavedLocator
from streetnet_platform.settings.catalogue import LOCATORS
from streetnet_platform.settings.project import GallerySettings
from streetnet_platform.tracking.tracker import Run

MAX_QUERIES = 10_000


@dataclass(frozen=True)
class Inputs:
    """The folders that a locator reads besides its gallery. Features have one per image set."""

    codes: Mapping[str, Path]
    keypoints: Sequence[Path] = ()
    clip: Sequence[Path] = ()
    gazetteer: Path | None = None


def fit_and_score(
    gallery: Gallery, settings: GallerySettings, card: LocatorCard, inputs: Inputs
) -> tuple[SavedLocator, dict[Mix, LocatorMeasures], pd.DataFrame]:
    """The locator on the card, its scores for each mix of a query, and all its answers.

    Each fold is fitted and tuned afresh. The first fold's locator is the one that is kept, and once
    it is scored it takes its held-out groups into its gallery too.
    """
    if inputs.clip:
        seen = {"image": Subset.of(gallery.stored(inputs.clip))}
        gallery = replace(gallery, vectors=gallery.vectors | seen, vocabulary=None)
    keypoints = gallery.stored(inputs.keypoints) if inputs.keypoints else None
    tables = []
    with progress_bar("Folds", len(gallery.folds)) as advance:
        for fold in reversed(gallery.folds):
            coded = {m: stored_codes(folder, fold.held) for m, folder in inputs.codes.items()}
            codes = {modality: each for modality, (_, each) in coded.items()}
            entries = replace(fold.entries, codes=codes, keypoints=keypoints)
            locator = _unfitted(fold, settings, card, inputs.gazetteer)
            locator.fit(*_rows(fold, entries, fold.train))
            tables += [_answers(locator, fold, entries, m, settings.apart_m) for m in locator.mixes]
            advance(1)
    if not (tested := [table for table in tables if table is not None]):
        raise NotRunError("no held-out row has a video, or tags")
    answers = pd.concat(tested).sort_values(["modalities", "photo"], ignore_index=True)
    scores = {
        mix: measures(
            locator,
            "+".join(mix),
            own,
            own[POSITION].to_numpy(),
            own["group"].to_numpy(),
            settings.apart_m,
        ).replace(n_folds=len(gallery.folds))
        for mix in locator.mixes
        if len(own := answers[answers["modalities"] == "+".join(mix)])
    }
    locator.index(*_rows(gallery, entries, kept := np.flatnonzero(~gallery.table["query_set"])))
    saved = SavedLocator(
        locator,
        card.replace(widths={m: vectors.shape[1] for m, vectors in gallery.vectors.items()}),
        gallery.table["name"].iloc[kept].tolist(),
        {modality: encoder for modality, (encoder, _) in coded.items()},
        gallery.topics,
        gallery.vocabulary,
        ~gallery.is_test.to_numpy()[kept],
    )
    sample = entries.take(slice(8))
    require_round_trip(card.model, saved, lambda each: each.locator.search(sample).scores)
    return saved, scores, answers


def _rows(gallery: Gallery, entries: Entries, rows: Ints) -> tuple[Entries, Floats, Array]:
    return entries.take(rows), gallery.positions[rows], gallery.groups[rows]


def _unfitted(
    gallery: Gallery, settings: GallerySettings, card: LocatorCard, gazetteer: Path | None
) -> Locator:
    options = card.options
    locator: Locator = LOCATORS.load(card.model, Locator)(
        settings.thresholds_km,
        settings.confidence_km,
        cluster_count(len(gallery.train), options.clusters),
        options.cells,
        options.seed,
        settings.indexed(len(gallery.table)),
    )
    if not LOCATORS[card.model].multimodal and locator.READS != ("image",):
        raise InputError(f"{card.model} must read photos alone: leave READS as it is.")
    if not set(locator.READS) & set(gallery.vectors):
        raise NotRunError(f"the gallery has no {' or '.join(locator.READS)}")
    if gazetteer:
        locator.gazetteer_ = load_state(gazetteer / GAZETTEER_FILE)
    return locator


def _answers(
    locator: Locator, gallery: Gallery, entries: Entries, mix: Mix, apart_m: float
) -> pd.DataFrame | None:
    """For the test rows that have any of the mix, with their names and those of their matches."""
    if not len(test := np.intersect1d(entries.rows_with(mix), gallery.test)):
        return None
    test = test[sampled(len(test), MAX_QUERIES, 0)]
    queries, truth, groups = _rows(gallery, entries, test)
    found = answers_of(locator, queries.only(mix), truth, apart_m)
    match = gallery.train[found["match"]]
    shown = gallery.table[["name", *POSITION]].rename(columns={"name": "file"})
    own, matched = (shown.iloc[at].reset_index(drop=True) for at in (test, match))
    numbered = found.assign(photo=test, match=match, group=groups, modalities="+".join(mix))
    return pd.concat(
        [own, matched.add_prefix("match_"), numbered.assign(fold=gallery.held)], axis=1
    )


def log_scores(run: Run, rows: Sequence[LocatorScore]) -> None:
    """The richest query has the metrics, and every query is in the table."""
    shares = rows[-1].within_km.values()
    run.log_metrics("test", {"share_within": fmean(shares), "median_km": rows[-1].median_km})
    run.log_table("scores", scores_table(rows).to_dict("records"))
