"""The one place that decides whether the photo helps, and which model is best."""

from collections.abc import Sequence

from streetnet_platform.evaluation.scores import LocatorScore, RankingScore
from streetnet_platform.settings.catalogue import LOCATORS, RANKERS

# One-sided, as the lower end of a 95% interval is.
SIGNIFICANCE = 0.025
NO_HELP = (
    "The photo is not shown to help this model, "
    "so its ranking is no better founded than the city's average."
)

# Below this confidence, a position is more likely wrong than right.
LOW_CONFIDENCE = 0.5


def with_verdicts(rows: Sequence[RankingScore]) -> list[RankingScore]:
    """The rows of one dataset or one study, with `p_value` and `photo_helps`.

    Holm's method allows for having tried them all. A small p-value can come with answers that are
    worse than a constant, so a claim also needs a gain. A model that sees no photo gets neither.
    """
    alone = {n: p for n, row in enumerate(rows) if (p := row.p_value_alone) is not None}
    adjusted, highest = {}, 0.0
    for rank, number in enumerate(sorted(alone, key=alone.__getitem__)):
        adjusted[number] = highest = max(highest, min(1.0, (len(alone) - rank) * alone[number]))

    def helps(row: RankingScore, p_value: float) -> bool | None:
        if not row.uses_photo:
            return None
        gains = (round(each.gain or 0, 2) for each in (row, row.for_one_photo))
        return p_value <= SIGNIFICANCE and min(gains) > 0

    return [
        row.replace(p_value=adjusted.get(n), photo_helps=helps(row, adjusted.get(n, 1.0)))
        for n, row in enumerate(rows)
    ]


def best_ranker(rows: Sequence[RankingScore]) -> RankingScore | None:
    """The best spatial skill from a single photo. The random split has no say."""
    scored = [row for row in rows if row.split == "spatial" and row.skill is not None]
    alone = (row for row in scored if row.uses_photo and RANKERS[row.model].single_photo)
    pictured = [row.for_one_photo for row in alone]
    return max(pictured, key=lambda row: row.skill or 0, default=None)


def default_locator(rows: Sequence[LocatorScore]) -> LocatorScore:
    """The best on held-out training rows. Test rows have no say; a tie goes to the first."""
    contenders = [row for row in rows if LOCATORS[row.model].contends] or rows
    return max(contenders, key=lambda row: (len(row.modalities), row.validation_score))
