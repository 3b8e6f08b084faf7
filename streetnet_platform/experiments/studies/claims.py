"""Whether the ablations bear out what the geolocation paper claims."""

from collections.abc import Sequence

from streetnet_platform.evaluation.scores import AblationScore

# The change in accuracy that the paper reports, in its "%".
PAPER_CHANGES = {
    "no prior": -14,
    "geodesic only": -8.9,
    "one layer": -9.5,
    "no sparse coding": -21,
    "no SVM": -15,
    "per-location with the prior": 6.3,
}
# It reports one mean loss for all the other sizes, and calls that robust.
PAPER_SIZE_LOSS = 4.5


def claim_verdict(variant: str, rows: Sequence[AblationScore]) -> str:
    """Over the galleries in which the variant was compared."""
    cases = [(row.score, *row.changes) for row in rows]
    if variant not in PAPER_CHANGES:
        refuted = sum(high < -PAPER_SIZE_LOSS / 100 * (now - by) for now, by, _, high in cases)
        return f"refuted in {refuted} of {len(rows)}"
    below, above = sum(high < 0 for *_, high in cases), sum(low > 0 for *_, low, _ in cases)
    held, reversed_ = (below, above) if PAPER_CHANGES[variant] < 0 else (above, below)
    return f"holds in {held} of {len(rows)}" + (f", reversed in {reversed_}" if reversed_ else "")
