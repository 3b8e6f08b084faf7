"""Compares two versions of a gallery's locator on the groups that it holds out now.

A saved locator also searches its held-out rows, so those are hidden from both. If the split has
changed and the champion was fitted on any of them, it is refitted without them first.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from streetnet_platform.common.arrays import Bools, Floats
from streetnet_platform.common.geometry import distance_km
from streetnet_platform.evaluation.paired import Estimate
from streetnet_platform.experiments.promotion.contest import (
    Comparison,
    Decision,
    refuse_synthetic_over_real,
)
from streetnet_platform.experiments.promotion.locator_inputs import LocatorInputs
from streetnet_platform.experiments.promotion.locator_refit import refit_locator
from streetnet_platform.experiments.promotion.row_matching import (
    POSITION,
    build_row_table,
    find_duplicates,
    match_columns,
)
from streetnet_platform.features.extractor import sharing_features
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.evaluation import paired_interval
from streetnet_platform.geolocation.saved import SavedLocator

MAX_QUERIES = 1000
# Fewer, since a champion with other video features reads and describes them again.
MAX_VIDEO_QUERIES = 200


@dataclass(frozen=True, kw_only=True)
class LocatorComparison(Comparison):
    is_champion_refitted: bool


@sharing_features()
def compare_locators(
    challenger: SavedLocator, champion: SavedLocator, inputs: LocatorInputs, scratch_directory: Path
) -> LocatorComparison:
    """Score `challenger` and `champion` on held-out rows of `inputs` that neither was fitted on.

    `scratch_directory` receives the sparse codes of a refitted champion.
    """
    refuse_synthetic_over_real(challenger.card.synthetic, champion.card.synthetic)
    gallery = inputs.gallery
    max_queries = MAX_VIDEO_QUERIES if "video" in gallery.vectors else MAX_QUERIES
    queries = gallery.table[gallery.is_test].sample(frac=1, random_state=0).head(max_queries)
    rows = np.sort(queries.index.to_numpy())
    positions, thresholds_km = gallery.positions[rows], challenger.locator.thresholds_km

    def score_queries(saved: SavedLocator, entries: Entries) -> Floats:
        errors_km = distance_km(_predict_positions(saved, entries), positions)
        return np.asarray((errors_km[:, None] <= thresholds_km).mean(axis=1))

    entries = inputs.build_entries(challenger, rows)
    challenger.locator.withheld = _find_held_out_rows(challenger, inputs, entries)
    scores = score_queries(challenger, entries)

    entries = inputs.build_entries(champion, rows)
    champion.locator.withheld = is_held_out = _find_held_out_rows(champion, inputs, entries)
    if needs_refit := bool((is_held_out & champion.get_training_mask()).any()):
        champion = refit_locator(champion, inputs, challenger.card.options.seed, scratch_directory)
        entries = inputs.build_entries(champion, rows)
    champion_scores = score_queries(champion, entries)

    differences = scores - champion_scores
    lead = Estimate(float(differences.mean()), *paired_interval(differences, gallery.groups[rows]))
    return LocatorComparison(
        float(scores.mean()), float(champion_scores.mean()), lead, is_champion_refitted=needs_refit
    )


def note_refit(decision: Decision) -> Decision:
    """Return `decision`, with a note in its reason if the champion's score is that of a refit."""
    for version, comparison in decision.compared.items():
        if isinstance(comparison, LocatorComparison) and comparison.is_champion_refitted:
            note = f"version {version} was refitted without the held-out rows for this comparison"
            return replace(decision, reason=f"{decision.reason} ({note})")
    return decision


def _find_held_out_rows(saved: SavedLocator, inputs: LocatorInputs, queries: Entries) -> Bools:
    """Return a mask of the rows in `saved`'s gallery that the current split holds out.

    A row is recognised by its name, its position or its features, since any two may have changed.
    """
    gallery, stored_rows = inputs.gallery, build_row_table(saved)
    training_rows, test_rows = gallery.table[~gallery.is_test], gallery.table[gallery.is_test]
    is_held_out = match_columns(
        stored_rows, test_rows[~test_rows["query_set"]], ["name", *POSITION]
    )
    is_changed = ~is_held_out & ~match_columns(stored_rows, training_rows, ["name", *POSITION])
    changed_rows, query_vectors = (
        stored_rows[is_changed],
        saved.locator.compute_unit_vectors(queries),
    )
    is_held_out[is_changed] = (
        match_columns(changed_rows, test_rows, ["name"])
        | match_columns(changed_rows, test_rows, POSITION)
        | (find_duplicates(saved.locator.unit_[is_changed], query_vectors) >= 0)
    )
    return is_held_out


def _predict_positions(saved: SavedLocator, entries: Entries) -> Floats:
    """Return a position for each row of `entries`, or NaN if `saved` cannot answer its mix."""
    positions = np.full((len(entries), 2), np.nan)
    readable = {m: has for m, has in entries.has.items() if (m,) in saved.locator.mixes}
    for mix in saved.locator.mixes:
        has_mix = [has == (modality in mix) for modality, has in readable.items()]
        if len(rows := np.flatnonzero(np.all(has_mix, axis=0))):
            queries = saved.add_codes(entries.take(rows).only(mix))
            positions[rows] = saved.locator.search(queries).positions
    return positions
