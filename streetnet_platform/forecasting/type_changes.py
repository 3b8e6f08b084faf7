"""Finds the crime types that the police have introduced, renamed or stopped publishing."""

from dataclasses import dataclass

import numpy as np

from streetnet_platform.common.arrays import Bools, Floats, Ints
from streetnet_platform.crimes.coverage.partial_end import MAX_PARTIAL_DAYS

# A silence is no chance if it would usually hold this many records, and is twice any other.
MIN_MISSING_COUNT = 15
# Fewer records than this give no usual rate.
MIN_RECORD_COUNT = 10
COMPARED_DAYS = 91
# A successor gains at least this share of the missing records, by this many standard deviations.
MIN_GAINED_SHARE, MIN_GAIN_SCORE = 0.4, 4
# The relative variance of a type's level between two such stretches.
LEVEL_VARIANCE = 0.01


@dataclass(frozen=True)
class TypeChanges:
    """Arrays are indexed by type."""

    # The type under which its records are now filed, which is itself unless it was recoded.
    successor: Ints
    # Whether no more records are expected under its name.
    is_retired: Bools
    # Of shape (day_count, type_count): whether the type was being published on the day.
    is_published: Bools

    def merge_counts(self, counts: Floats) -> Floats:
        """Return `counts` (types last), with each recoded type's moved to its successor."""
        return np.asarray(counts @ np.eye(len(self.successor), dtype=counts.dtype)[self.successor])


def find_type_changes(daily_counts: Floats, is_covered: Bools) -> TypeChanges:
    """Return the changes in `daily_counts`, of shape (day_count, type_count), on covered days."""
    days, counts = np.flatnonzero(is_covered), daily_counts[is_covered]
    type_count = counts.shape[1]
    successor, is_retired = np.arange(type_count), ~counts.any(axis=0)
    is_published = np.ones(daily_counts.shape, bool)
    silences = [_measure_final_silence(column) for column in counts.T]
    # The earliest change comes first, so that a type can be recoded twice.
    for index in np.argsort(silences)[::-1][: np.count_nonzero(silences)]:
        start = len(days) - silences[index]
        if (new_index := _find_successor(counts, index, start)) is not None:
            successor[successor == index] = new_index
            counts[:, new_index] += counts[:, index]
            counts[:, index] = 0
        # A short silence with no successor is a type that is published late.
        is_retired[index] = new_index is not None or silences[index] > MAX_PARTIAL_DAYS
        is_published[days[start] :, index] = False
    for index in np.flatnonzero(~is_retired):
        is_published[: days[_measure_final_silence(counts[::-1, index])], index] = False
    return TypeChanges(successor, is_retired, is_published)


def _measure_final_silence(counts: Floats) -> int:
    """Return the number of days after the last record, or 0 if chance or a season explains them."""
    days = np.flatnonzero(counts)
    if counts.sum() < MIN_RECORD_COUNT:
        return 0
    silence = len(counts) - 1 - days[-1]
    previous_rate = counts[: days[-1] + 1][-COMPARED_DAYS:].mean()
    is_longest = silence >= 2 * np.diff(days).max(initial=1)
    return int(silence) if is_longest and previous_rate * silence >= MIN_MISSING_COUNT else 0


def _find_successor(counts: Floats, index: int, start: int) -> int | None:
    """Return the type that took over the records of type `index` on day `start`, if any."""
    before, after = counts[:start][-COMPARED_DAYS:], counts[start:][:COMPARED_DAYS]
    # The city's own rise or fall is no gain.
    expected = (
        before.sum(axis=0) / before.sum() * max(after.sum(), len(after) * before.mean(axis=0).sum())
    )
    gains = after.sum(axis=0) - expected
    scores = gains / np.sqrt(1 + expected + LEVEL_VARIANCE * expected**2)
    is_candidate = (gains >= MIN_GAINED_SHARE * expected[index]) & (scores >= MIN_GAIN_SCORE)
    return int(np.where(is_candidate, scores, 0).argmax()) if is_candidate.any() else None
