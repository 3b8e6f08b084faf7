"""What to say where the records cover only a part of the time that a figure speaks of."""

from collections.abc import Mapping, Sequence

ENOUGH = 0.9
SHOWN_GAPS = 3


def coverage_notes(
    share: float | None, gaps: Sequence[Mapping[str, str]] = (), window: str = "the labels' window"
) -> list[str]:
    notes = []
    if share is not None and share < ENOUGH:
        notes.append(f"The records cover {share:.0%} of {window}, and the figures only that part.")
    if gaps:
        listed = ", ".join(f"from {gap['since']} to {gap['until']}" for gap in gaps[:SHOWN_GAPS])
        more = f", and in {len(gaps) - SHOWN_GAPS} more gaps" if gaps[SHOWN_GAPS:] else ""
        notes.append(f"Records are missing {listed}{more}.")
    return notes
