"""The difference between two scores on the same data. Errors that both share cancel out of it."""

import math
from typing import NamedTuple

from streetnet_platform.common.validation import Record


class Estimate(NamedTuple):
    """With a 95% interval, whose ends are None where there is too little data to tell."""

    value: float
    low: float | None = None
    high: float | None = None


class Contributions(Record):
    """A score, and what each nearly independent part of the data adds to its margin of error."""

    value: float
    parts: list[float]
    # For the luck of a fit, which the parts miss when the rival is a constant answer.
    fit_margin: float = 0
    # Equal for scores of the same test data.
    data: str

    def minus(self, other: Contributions, constant: bool = False) -> Estimate:
        """`constant` says that one of the two gives the same answer everywhere."""
        value = self.value - other.value
        if not self.parts:
            return Estimate(_rounded(value))
        margin = math.dist(self.parts, other.parts)
        margin = math.hypot(margin, self.fit_margin * constant) if _rounded(margin) else 0
        return Estimate(_rounded(value), _rounded(value - margin), _rounded(value + margin))


def _rounded(figure: float) -> float:
    """So that floating-point error is never read as a figure above zero."""
    return round(figure, 9) + 0.0
