"""The ablations and the novel places, each as one table beside the paper's figures."""

from collections.abc import Sequence

from streetnet_platform.evaluation.scores import AblationScore, GalleryCase, NovelPlacesScore
from streetnet_platform.experiments.studies.claims import (
    PAPER_CHANGES,
    PAPER_SIZE_LOSS,
    claim_verdict,
)
from streetnet_platform.reports.tables import DisplayTable, distance

TABLE_FILE = "table.json"
RESEEDED = "another seed"


def _columns[C: GalleryCase](rows: Sequence[C]) -> dict[str, dict[str, C]]:
    columns: dict[str, dict[str, C]] = {}
    for row in rows:
        title = f"{row.subject}, {row.features}" + (" (synthetic)" if row.synthetic else "")
        columns.setdefault(title, {})[row.variant] = row
    return columns


def ablation_table(rows: Sequence[AblationScore]) -> DisplayTable:
    columns = _columns(rows)
    variants = dict.fromkeys(["full method", RESEEDED, *PAPER_CHANGES, "per-location"])
    variants |= dict.fromkeys(row.variant for row in rows)
    lines = []
    for variant in variants:
        own = [column.get(variant) for column in columns.values()]
        compared = [row for row in own if row and row.changes]
        claim = PAPER_CHANGES.get(variant, -PAPER_SIZE_LOSS)
        stated = (
            [f"{claim:+g}", claim_verdict(variant, compared)]
            if compared and variant != RESEEDED
            else ["", ""]
        )
        lines.append([variant, *stated, *map(_change, own)])
    notes = [
        "Rows without a sign give a score: the % of test photos within a threshold, averaged over "
        "the gallery's thresholds. The others give its change in points, with a 95% interval.",
        "The intervals leave out the luck of a fit, which the row for another seed shows. The "
        "per-location classifiers with the prior are compared with those without it.",
        "A claim holds where the interval is wholly on the paper's side of zero, and is reversed "
        "where it is wholly on the other. That a size hardly matters is refuted where the "
        f"whole interval is a loss of over {PAPER_SIZE_LOSS}% of the score.",
        *(f"{title}: {column['full method'].size}." for title, column in columns.items()),
    ]
    return DisplayTable("Ablations", ["variant", "paper", "its claim", *columns], lines, notes)


def _change(row: AblationScore | None) -> str:
    if row is None:
        return "not run"
    if not row.changes:
        return f"{100 * row.score:.1f}"
    change, low, high = (100 * each for each in row.changes)
    return f"{change:+z.1f} [{low:z.1f}, {high:z.1f}]"


def novel_table(rows: Sequence[NovelPlacesScore]) -> DisplayTable:
    cases = _columns(rows)
    methods = list(dict.fromkeys(row.variant for row in rows))
    lines = [
        [
            title,
            *(_accuracy(case[m]) for m in methods),
            *(distance(case[m].median_km) for m in methods),
        ]
        for title, case in cases.items()
    ]
    headers = [f"{measure}: {method}" for measure in ("% grouped", "error") for method in methods]
    notes = [
        "Grouped: the share in the right cell under the best matching, ± its spread over trials. "
        "Error: the median, over photos, of the mean distance to the four most similar photos of "
        "other groups.",
        "The paper reports 68% grouped within a dataset, and 73% and 51% across two.",
    ]
    return DisplayTable("Novel places", ["learned on", *headers], lines, notes)


def _accuracy(row: NovelPlacesScore) -> str:
    spread = f" ± {100 * row.accuracy_sd:.1f}" if row.trials > 1 else ""
    return f"{100 * row.accuracy:.1f}{spread}"
