"""Paired comparisons between the rows of a leaderboard."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streetnet_platform.errors import InputError
from streetnet_platform.evaluation.scores import (
    Difference,
    ForecastScore,
    LocatorScore,
    RankingScore,
    Score,
)
from streetnet_platform.evaluation.verdict import with_verdicts


def difference(row: Score, other: Score) -> Difference | None:
    """None unless both were scored, and on the same data."""
    ours, theirs = row.contributions, other.contributions
    if not (ours and theirs and ours.data == theirs.data):
        return None
    value, low, high = ours.minus(theirs, constant="city-prior" in (row.model, other.model))
    return Difference(against=other.model, difference=value, low=low, high=high)


def against_the_best[S: (RankingScore, LocatorScore, ForecastScore)](rows: Sequence[S]) -> list[S]:
    """Each row with its difference from the highest score on the same test set."""

    def best_rival(row: S) -> S:
        rivals = (other for other in rows if other.test_set == row.test_set)
        return max(rivals, key=lambda r: r.contributions.value if r.contributions else -math.inf)

    return [row.replace(against_best=difference(row, best_rival(row))) for row in rows]


def judged(rows: Sequence[RankingScore]) -> list[RankingScore]:
    """The rows of one dataset or study, with all that depends on their rivals."""
    return against_the_best(with_verdicts(rows))


@dataclass(frozen=True)
class ModelComparison:
    first: Score
    second: Score
    result: Difference

    def as_json(self) -> dict[str, Any]:
        measures = {"geolocation": "share_within_thresholds", "forecast": "deviance_explained"}
        return self.result.model_dump() | {
            "model": self.first.model,
            "dataset": self.first.dataset,
            "measure": measures.get(self.first.task, "skill"),
            "synthetic": self.first.synthetic,
        }


def compare_models(rows: Sequence[Score], first: str, second: str) -> ModelComparison:
    """Among the rows of a dataset, on its spatial split; or of a gallery, on the richest query."""
    rows = [row for row in rows if row.split != "random" and not getattr(row, "study", None)]
    for name in (first, second):
        if name not in (models := dict.fromkeys(row.model for row in rows)):
            raise InputError(f"{rows[0].dataset} has no model {name}. It has: {', '.join(models)}.")
    ours, theirs = ([row for row in rows if row.model == name] for name in (first, second))
    if not (pairs := [(a, b) for a in ours for b in theirs if a.test_set == b.test_set]):
        raise InputError(f"{first} and {second} answer different kinds of query.")
    for row in pairs[-1]:
        if row.not_run:
            raise InputError(f"{row.model} has no {row.split} score, as {row.not_run}.")
    if not (result := difference(*pairs[-1])):
        raise InputError(
            f"{first} and {second} were not scored on the same data by this release. "
            "`streetnet run` brings both up to date."
        )
    return ModelComparison(*pairs[-1], result)
