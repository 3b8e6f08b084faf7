"""Locators' scores and answers, laid out for reading."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console

from streetnet_platform.evaluation.scores import LocatorScore
from streetnet_platform.evaluation.verdict import LOW_CONFIDENCE, default_locator
from streetnet_platform.reports.tables import (
    AGAINST_BEST_NOTE,
    DisplayTable,
    against_best,
    distance,
)
from streetnet_platform.settings.catalogue import LOCATORS
from streetnet_platform.settings.geolocation import GAZETTEER_CREDIT

GAZETTEER_NOTE = f"The locators with names read photos through CLIP. {GAZETTEER_CREDIT}"


def locator_summary(row: LocatorScore) -> str:
    shares = (f"{share:.1%} within {distance(float(km))}" for km, share in row.within_km.items())
    return (f"from {' and '.join(row.modalities)}, " if row.multimodal else "") + ", ".join(shares)


def gallery_table(title: str, rows: Sequence[LocatorScore]) -> DisplayTable:
    best = default_locator(rows)
    measures = [*(f"% ≤ {distance(float(km))}" for km in best.within_km), "median"]
    compared = any(row.against_best for row in rows)
    measures += ["against the best"] * compared
    paired = [AGAINST_BEST_NOTE.format("the mean of the percentages less the best locator's")]
    marked, folds = [rows.index(best)], f", over {best.n_folds} folds" * (best.n_folds > 1)
    paired = paired * compared + [GAZETTEER_NOTE] * any(LOCATORS[r.model].names for r in rows)
    if best.multimodal:
        lines = [
            [r.model, "+".join(r.modalities), f"{r.n_test:,}", *_cells(r, compared)] for r in rows
        ]
        lines += [[name, "", "", *cells] for name, *cells in _guesses(best, compared)]
        note = f"With 95% intervals{folds}. For video or tags, {best.model} validates best."
        headers = ["locator", "query", "n", *measures]
        return DisplayTable(title, headers, lines, [note, *paired], 2, marked)
    notes = [
        f"{best.n_test:,} test photos in {best.n_groups:,} groups{folds}, on {best.features} "
        f"features, with 95% intervals. {best.model} validates best.",
        f"It places {_shares(best.within_km_apart)} with photos within "
        f"{best.apart_m:g} m of the query left out, and "
        f"{_shares(best.within_km_gps)} given a rough position.",
    ]
    return DisplayTable(
        title,
        ["locator", *measures],
        [[r.model, *_cells(r, compared)] for r in rows] + _guesses(best, compared),
        notes + paired,
        best=marked,
    )


def _guesses(row: LocatorScore, compared: bool) -> list[list[str]]:
    names = {"chance": "(a guess by lot)", "centre": "(always the centre)"}
    return [
        [
            names[name],
            *(f"{100 * share:.1f}" for share in guess.within_km.values()),
            *(distance(guess.median_km), *["–"] * compared),
        ]
        for name, guess in row.guesses.items()
    ]


def _shares(within_km: dict[str, float]) -> str:
    return " / ".join(f"{100 * share:.1f}" for share in within_km.values()) + "%"


def _cells(row: LocatorScore, compared: bool) -> list[str]:
    low, high = row.within_km_low, row.within_km_high
    shares = [
        f"{100 * share:.1f} [{100 * low[km]:.0f}, {100 * high[km]:.0f}]"
        for km, share in row.within_km.items()
    ]
    return [*shares, distance(row.median_km), *[against_best(row)] * compared]


def print_locations(results: Sequence[dict[str, Any]], console: Console) -> None:
    for result in results:
        doubt = "; more likely wrong than right" if result["confidence"] < LOW_CONFIDENCE else ""
        console.print(result["file"] or "The tags", style="bold")
        console.print(
            f"  {result['latitude']:.6f}, {result['longitude']:.6f}  ({result['confidence']:.0%} "
            f"sure to be within {distance(result['within_km'])}{doubt})"
        )
        for match in result["matches"]:
            console.print(
                f"    like {match['file']} at {match['latitude']:.6f}, {match['longitude']:.6f}"
            )
    first, models = results[0], " and ".join(dict.fromkeys(r["model"] for r in results))
    kind = "synthetic gallery" if first["synthetic"] else "gallery"
    if any(LOCATORS[result["model"]].names for result in results):
        console.print(f"\nBy {models}, from the {kind} {first['gallery']}. {GAZETTEER_CREDIT}")
    else:
        console.print(
            f"\nBy {models}, which knows only the places in the {kind} {first['gallery']}."
        )
