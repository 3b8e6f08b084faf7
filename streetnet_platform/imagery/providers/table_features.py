"""Selects which numeric columns of a table of views are features.

GIS tools add identifiers, coordinates and joined crime counts to a table. A model that reads them
would seem to predict crime from the street's look, so they are features only on request.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Floats
from streetnet_platform.errors import InputError
from streetnet_platform.imagery.providers.table_headers import (
    COORDINATE,
    classify_header,
    is_visible_object,
)

NOT_NUMERIC = "not numbers"
NOT_REQUESTED = "not in imagery.features"
COUNTS = "whole numbers or scaled ones, which may be identifiers or crime counts"
# A column is a coordinate if a plane in latitude and longitude explains this share of its variance.
MIN_COORDINATE_R_SQUARED = 0.99
# In fewer rows, a plane can fit a column of shares by chance.
MIN_ROWS_FOR_SHARES = 20
MAX_FITTED_ROWS = 2_000
# This many columns named f0, f1, ... are the dimensions of one vector, even if it is quantised.
MIN_VECTOR_LENGTH = 32
# Fewer distinct values than this can be evenly spaced by chance.
MIN_SCALED_COUNT_LEVELS = 8
MAX_COUNT = 1_000_000


@dataclass(frozen=True)
class FeatureSelection:
    features: list[str]
    # Header -> the reason that its column is not a feature.
    exclusions: dict[str, str]

    def format_notes(self) -> list[str]:
        """Return clauses that name every feature, and every excluded column with its reason."""
        headers_by_reason = defaultdict(list)
        for header, reason in self.exclusions.items():
            headers_by_reason[reason].append(header)
        return [
            f"{len(self.features):,} features: {_format_headers(self.features) or 'none'}",
            *(
                f"did not use the columns {_format_headers(headers)} ({reason})"
                for reason, headers in headers_by_reason.items()
            ),
        ]


def infer_features(
    headers: Sequence[str], numbers: pd.DataFrame, positions: Floats, crime_types: Collection[str]
) -> FeatureSelection:
    """Select the columns that neither header nor values show to be something other than a feature.

    Args:
        headers: The candidate columns.
        numbers: Those of the candidates that are numeric, with a row per view.
        positions: The latitude and longitude of each row of `numbers`.
        crime_types: The names of the city's crime types, as headers of counts might use them.
    """
    vector_headers = {
        header
        for sequence in _find_numbered_sequences(numbers.columns)
        if len(sequence) >= MIN_VECTOR_LENGTH and _split_number(sequence[0])[1] <= 1
        for header in sequence
    }

    def find_exclusion_reason(header: str) -> str | None:
        if header not in numbers:
            return NOT_NUMERIC
        if reason := classify_header(header, crime_types):
            return reason
        values = numbers[header].to_numpy("float64")
        if _is_coordinate(values, positions):
            return COORDINATE
        may_be_count = header in vector_headers or is_visible_object(header)
        return COUNTS if not may_be_count and _is_count(values) else None

    exclusions = {header: reason for header in headers if (reason := find_exclusion_reason(header))}
    return FeatureSelection([header for header in headers if header not in exclusions], exclusions)


def match_features(
    headers: Sequence[str], numeric_headers: Collection[str], patterns: Sequence[str]
) -> FeatureSelection:
    """Select the `numeric_headers` that `patterns` name, exactly or with wildcards in any case.

    Raises:
        InputError: If a pattern matches no numeric column among `headers`.
    """
    requested_headers: set[str] = set()
    for pattern in patterns:
        matches = {pattern} & set(headers) or {
            header for header in headers if fnmatchcase(header.casefold(), pattern.casefold())
        }
        if matches.isdisjoint(numeric_headers):
            raise InputError(
                f"imagery.features: {pattern!r} matches no column of numbers. "
                f"The table has: {_format_headers(numeric_headers) or 'none'}."
            )
        requested_headers |= matches
    exclusions = {
        header: NOT_NUMERIC if header in requested_headers else NOT_REQUESTED
        for header in headers
        if not (header in requested_headers and header in numeric_headers)
    }
    return FeatureSelection([header for header in headers if header not in exclusions], exclusions)


def _is_count(values: Floats) -> bool:
    """Return whether `values` are integers, or counts that were scaled or log-transformed.

    A constant column, such as the share of a class that no view shows, is not a count.
    """
    values = values[np.isfinite(values)]
    distinct_values = np.unique(values)
    integer_count, distinct_count = np.count_nonzero(distinct_values % 1 == 0), len(distinct_values)
    # A few fractions, such as an imputed mean, do not hide a column of counts.
    if 1 < integer_count == distinct_count or integer_count > max(2, distinct_count / 2):
        return True
    if not MIN_SCALED_COUNT_LEVELS <= distinct_count <= len(values) / 2:
        return False
    if step := _find_constant_step(distinct_values):
        # A step of 0.1, 0.01, ... comes from rounding.
        return not np.isclose(step, 10 ** np.round(np.log10(step)), rtol=1e-3, atol=0)
    is_logarithm = distinct_values[-1] < np.log(MAX_COUNT)
    return bool(is_logarithm and np.isclose(_find_constant_step(np.exp(distinct_values)), 1, 0.05))


def _find_constant_step(sorted_values: Floats) -> float:
    """Return the smallest step in `sorted_values` if most steps equal it, and otherwise 0."""
    steps = np.diff(sorted_values)
    min_step = float(steps.min())
    return min_step if (steps < 1.1 * min_step).mean() > 0.5 else 0.0


def _is_coordinate(values: Floats, positions: Floats) -> bool:
    """Return whether `values` are linear in `positions`, as any projection is within a city."""
    samples = np.column_stack([values, positions])
    samples = samples[np.isfinite(samples).all(axis=1)]
    if len(samples) <= 3:  # a plane fits any three points
        return False
    samples = samples[:: 1 + len(samples) // MAX_FITTED_ROWS]
    # Placeholders for missing coordinates, such as 0 or -9999, would dominate the fit.
    deviations = np.abs(samples - np.median(samples, axis=0))
    samples = samples[(deviations <= 5 * np.quantile(deviations, 0.75, axis=0)).all(axis=1)]
    if len(samples) <= 3 or np.ptp(samples[:, 0]) == 0:
        return False
    if len(samples) < MIN_ROWS_FOR_SHARES and np.abs(samples[:, 0]).max() <= 1:
        return False
    centered = samples - samples.mean(axis=0)
    targets, predictors = centered[:, 0], centered[:, 1:]
    residuals = targets - predictors @ np.linalg.lstsq(predictors, targets)[0]
    return bool(1 - residuals.var() / targets.var() >= MIN_COORDINATE_R_SQUARED)


def _split_number(header: str) -> tuple[str, int]:
    """Split `header` into a prefix and its trailing number, which is -1 if it has none."""
    prefix = header.rstrip("0123456789")
    return prefix, int(header.removeprefix(prefix) or -1)


def _find_numbered_sequences(headers: Iterable[str]) -> list[list[str]]:
    """Group adjacent `headers` that count up, as f0, f1, f2 do. Others are groups of one."""
    sequences: list[list[str]] = []
    for header in headers:
        prefix, number = _split_number(header)
        if sequences and number > 0 and _split_number(sequences[-1][-1]) == (prefix, number - 1):
            sequences[-1].append(header)
        else:
            sequences.append([header])
    return sequences


def _format_headers(headers: Iterable[str]) -> str:
    return ", ".join(
        f"{sequence[0]} to {sequence[-1]}" if len(sequence) > 3 else ", ".join(sequence)
        for sequence in _find_numbered_sequences(headers)
    )
