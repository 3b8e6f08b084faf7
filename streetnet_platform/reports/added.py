"""What photos add to what else is known, as a table and in sentences."""

from collections import defaultdict
from collections.abc import Sequence

from streetnet_platform.evaluation.scores import RankingScore
from streetnet_platform.reports.tables import DisplayTable, figure, with_ends

MEASURES = {"mix": "the mix of types", "counts": "the counts"}
NOTE = (
    "Photos add: the skill with the views within the radius, less the skill without them, on the "
    "same spatial folds and pooled over the types of crime. The skill without is never below the "
    "city average's 0. The p-values allow for trends across town, and for the other rows."
)


def added_sentences(rows: Sequence[RankingScore]) -> list[str]:
    """Return a sentence for each base that `rows` score, or else why none was scored."""
    scored = [row for row in rows if not row.not_run]
    sentences = []
    for base in dict.fromkeys(row.on_top_of for row in scored):
        base_rows = [row for row in scored if row.on_top_of == base]
        gains = " and ".join(_describe_gain(row) for row in base_rows if row.photo_helps)
        measures = " or ".join(MEASURES[str(r.variant)] for r in base_rows if not r.photo_helps)
        clauses = [f"a skill of {gains}"] if gains else []
        if measures:
            clauses.append(f"nothing that can be told from chance for {measures}")
        sentences.append(f"On top of {base}, photos add {', and '.join(clauses)}.")
    reasons = ", and ".join(dict.fromkeys(row.not_run for row in rows if row.not_run))
    return sentences or [f"What photos add was not measured, as {reasons}."]


def _describe_gain(row: RankingScore) -> str:
    """Format `row.gain` with the skill that the model with photos reaches."""
    gain, skill = row.gain or 0, row.skill or 0
    return f"{gain:.2f} for {MEASURES[str(row.variant)]} (reaching {skill:z.2f})"


def _describe_skipped_rows(rows: Sequence[RankingScore]) -> list[str]:
    """Return a sentence for each base and reason in `rows`, naming the measures that it skips."""
    skipped = defaultdict(list)
    for row in rows:
        if row.not_run:
            skipped[row.on_top_of, row.not_run].append(MEASURES[str(row.variant)])
    return [
        f"On top of {base}: not run for {' or '.join(measures)}, as {reason}."
        for (base, reason), measures in skipped.items()
    ]


def added_table(title: str, rows: Sequence[RankingScore]) -> DisplayTable:
    def cells(row: RankingScore) -> list[str]:
        without = None if row.skill is None or row.gain is None else row.skill - row.gain
        figures = [
            figure(without, 2),
            figure(row.skill, 2),
            with_ends(row.gain, row.gain_low, row.gain_high),
        ]
        return [str(row.on_top_of), str(row.variant), *figures, figure(row.p_value)]

    headers = ["on top of", "task", "skill without", "skill with", "photos add [95%]", "p"]
    scored = [row for row in rows if not row.not_run]
    notes = added_sentences(rows)
    if scored:
        notes += [NOTE, *_describe_skipped_rows(rows)]
    return DisplayTable(title, headers, list(map(cells, scored)), notes, labels=2)
