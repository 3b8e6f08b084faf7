"""Recognises the rows of a saved locator's gallery after photos were renamed or repositioned."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Bools, Floats, Ints
from streetnet_platform.features.rows import in_parts
from streetnet_platform.geolocation.locator import MAX_SCORES_AT_ONCE
from streetnet_platform.geolocation.saved import SavedLocator

POSITION = ["latitude", "longitude"]
# Two rows whose features have at least this cosine similarity are the same photo.
DUPLICATE_SIMILARITY = 0.999


def build_row_table(saved: SavedLocator) -> pd.DataFrame:
    """Return the `name` and position of each row in the gallery of `saved`."""
    return pd.DataFrame(saved.locator.positions_, columns=POSITION).assign(name=saved.names)


def match_columns(rows: pd.DataFrame, other_rows: pd.DataFrame, columns: list[str]) -> Bools:
    """Return a mask of the `rows` that equal one of `other_rows` in all of `columns`."""
    keys, other_keys = (pd.MultiIndex.from_frame(frame[columns]) for frame in (rows, other_rows))
    return np.array(keys.isin(other_keys))


def find_duplicates(vectors: Floats, other_vectors: Floats) -> Ints:
    """Return the index in `other_vectors` of the duplicate of each row of `vectors`, or -1."""
    indices, other_units = np.full(len(vectors), -1), normalize(other_vectors.astype(np.float32))
    for batch in in_parts(len(vectors), max(1, MAX_SCORES_AT_ONCE // len(other_units))):
        similarities = normalize(vectors[batch].astype(np.float32)) @ other_units.T
        is_duplicate = similarities.max(axis=1) >= DUPLICATE_SIMILARITY
        indices[batch] = np.where(is_duplicate, similarities.argmax(axis=1), -1)
    return indices
