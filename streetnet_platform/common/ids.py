"""Long columns of ids."""

from collections.abc import Collection

import pandas as pd


def among(ids: pd.Series, others: Collection[str]) -> pd.Series:
    """`isin`, which is eight times slower on pandas' own type of text."""
    return ids.astype(object).isin(others)
