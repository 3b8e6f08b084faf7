"""Refits a saved locator on the current split, so that it can be scored on the held-out rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.base import clone

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.compute import Compute
from streetnet_platform.experiments.promotion.locator_inputs import LocatorInputs
from streetnet_platform.experiments.promotion.row_matching import (
    POSITION,
    build_row_table,
    find_duplicates,
    match_columns,
)
from streetnet_platform.features.rows import Subset
from streetnet_platform.features.sift import learn_vocabulary
from streetnet_platform.galleries.gallery import MIN_GROUPS
from streetnet_platform.geolocation.coding.hierarchy import Encoder, store_codes, stored_codes
from streetnet_platform.geolocation.coding.prior import cluster_count, fit_prior, limit_dimensions
from streetnet_platform.geolocation.saved import SavedLocator


def refit_locator(
    saved: SavedLocator, inputs: LocatorInputs, seed: int, scratch_directory: Path
) -> SavedLocator:
    """Fit the method of `saved`, with its features and settings, on current training rows alone.

    It gets the rows that `saved` has, at the positions that `saved` has for them, so a fault in
    newer data does not reach it. `seed` is that of the current split. The result reads its
    sparse codes from `scratch_directory`, and is for scoring only.
    """
    rows, positions = _select_training_rows(saved, inputs)
    gallery = replace(inputs.gallery, table=inputs.gallery.table.iloc[rows])
    options = saved.card.options.model_copy(update={"seed": seed})
    widths = {m: width for m, width in saved.card.widths.items() if m in gallery.vectors}
    vocabulary = None
    if saved.vocabulary is not None and "image" in widths:
        image_rows = rows[gallery.table["has_image"].to_numpy()]
        descriptors = inputs.read_image_features(saved.card.image_feature, image_rows)
        vocabulary = learn_vocabulary(descriptors, options.sift_words, seed)
    locator = clone(saved.locator).set_params(
        n_cells=cluster_count(len(rows), options.clusters), random_state=seed
    )
    if hasattr(saved.locator, "gazetteer_"):
        locator.gazetteer_ = saved.locator.gazetteer_
    card, names = saved.card.replace(widths=widths), gallery.table["name"].tolist()
    refitted = SavedLocator(locator, card, names, {}, gallery.topics, vocabulary)

    entries, encoders, codes = inputs.build_entries(refitted, rows), {}, {}
    for modality in saved.encoders.keys() & widths.keys():
        vectors, encoder_rows = (
            entries.vectors[modality],
            gallery.select_encoder_rows(modality, seed),
        )
        features = Subset.of(vectors, encoder_rows)
        prior_options = limit_dimensions(options, vectors.shape[1]) if saved.multimodal else options
        prior = fit_prior(features, positions[encoder_rows], prior_options)
        (directory := scratch_directory / modality).mkdir()
        store_codes(directory, 0, Encoder.on(prior, options).fit(features), vectors, Compute())
        encoders[modality], codes[modality] = stored_codes(directory, 0)
    locator.fit(replace(entries, codes=codes), positions, gallery.groups)
    return replace(refitted, encoders=encoders)


def _select_training_rows(saved: SavedLocator, inputs: LocatorInputs) -> tuple[Ints, Floats]:
    """Return the current training rows that `saved` has too, and its positions for them."""
    gallery, stored_table = inputs.gallery, build_row_table(saved)
    rows = gallery.train
    table, positions = gallery.table.iloc[rows], gallery.positions[rows]
    is_shared = match_columns(table, stored_table, POSITION)
    changed = np.flatnonzero(~match_columns(table, stored_table, ["name", *POSITION]))
    if len(changed):
        vectors = saved.locator.compute_unit_vectors(inputs.build_entries(saved, rows[changed]))
        stored_rows = find_duplicates(vectors, saved.locator.unit_)
        duplicates, stored_rows = changed[stored_rows >= 0], stored_rows[stored_rows >= 0]
        is_shared[duplicates], positions[duplicates] = True, saved.locator.positions_[stored_rows]
    if table.loc[is_shared, "place"].nunique() < MIN_GROUPS // 2:
        return rows, gallery.positions[rows]  # the photos were replaced, so only the methods differ
    return rows[is_shared], positions[is_shared]
