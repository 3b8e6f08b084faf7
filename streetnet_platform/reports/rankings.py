"""Photos' rankings on the terminal."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console

from streetnet_platform.evaluation.coverage import coverage_notes
from streetnet_platform.evaluation.verdict import NO_HELP
from streetnet_platform.reports.tables import distance


def print_rankings(results: Sequence[dict[str, Any]], console: Console) -> None:
    for result in results:
        console.print(result["file"], style="bold")
        if result["unfamiliar"]:
            console.print("  Unfamiliar: unlike the training photos, so this ranking means little.")
        if "location" in result:
            console.print(f"  {_whereabouts(result['location'], result['recorded'])}")
        recorded = result.get("recorded") or {"n_crimes": 0, "types": []}
        there = {entry["type"]: entry["share"] for entry in recorded["types"]}
        width = max(len(entry["type"]) for entry in result["ranking"])
        counts = {each["type"]: each for each in (result["counts"] or {}).get("types", ())}
        heading = "  recorded" * bool(there) + "  expected count [80%]   city" * bool(counts)
        console.print(f"  {'':{width}}  here   city{heading}")
        for entry in result["ranking"]:
            line = f"  {entry['type']:{width}} {entry['share']:5.0%}  {entry['city_share']:5.0%}"
            line += f"  {there.get(entry['type'], 0):8.0%}" if there else ""
            if count := counts.get(entry["type"]):
                expected = "{expected:,.1f} [{low:,.0f}, {high:,.0f}]".format(**count)
                line += f"  {expected:>20}  {count['city_mean']:5,.1f}"
            console.print(line)
    first = results[0]
    trained = " It was trained on synthetic pictures." if first["synthetic"] else ""
    console.print(
        f"\nShares of recorded crime, by {first['model']} on {first['dataset']}.{trained} "
        "They are no measure of danger."
    )
    if counted := first["counts"]:
        console.print(
            f"Counts are of records within {distance(counted['radius_m'] / 1000)} in "
            f"{counted['days']:,} days, by {counted['model']}, beside the city's mean."
        )
    if first["counts_withheld"]:
        console.print(f"No counts are given, as {first['counts_withheld']}.")
    if not first["photo_helps"]:
        console.print(NO_HELP)
    if recorded := next(filter(None, (result.get("recorded") for result in results)), None):
        for note in coverage_notes(recorded["coverage"], recorded["gaps"], "the counted window"):
            console.print(note)


def _whereabouts(location: dict[str, Any], recorded: dict[str, Any] | None) -> str:
    sure = f"{location['confidence']:.0%} sure to be within {distance(location['within_km'])}"
    if recorded is None:
        return f"Not placed, so no records are shown: the best guess is only {sure}."
    how = "its own position" if location["source"] == "gps" else sure
    return (
        f"At {location['latitude']:.6f}, {location['longitude']:.6f} ({how}): "
        f"{recorded['n_crimes']:,} crimes recorded within {distance(recorded['radius_m'] / 1000)}, "
        f"{recorded['since']} to {recorded['until']}."
    )
