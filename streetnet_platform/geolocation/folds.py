"""Splitting a gallery so that no group of photos is on two sides."""

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Bools, Floats, Ints

FOLDS = 5
# Up to this many rows, one held-out fifth is too small to tell locators apart.
MAX_FOLDED_ROWS = 10_000
NEVER_TESTED = -1


def group_names(groups: Array) -> pd.Series:
    """A listing pads numbers to the length of its other names, which new groups may change."""
    return pd.Series(np.asarray(groups), dtype="str").str.replace(r"^0+(\d+)$", r"\1", regex=True)


def _group_hashes(groups: Array, seed: int) -> tuple[Floats, Ints]:
    """A hash in [0, 1) of each group's name, and each row's group."""
    number, names = pd.factorize(group_names(groups).to_numpy(object))
    return pd.util.hash_array(names, hash_key=f"{seed:016}") / 2.0**64, number


def hold_out(groups: Array, seed: int) -> Bools:
    """About a fifth of the groups, and at least a tenth. New groups leave the others' sides be."""
    hashes, number = _group_hashes(groups, seed)
    return np.asarray((hashes < 1 / 5) | (hashes.argsort().argsort() < len(hashes) // 10))[number]


def equal_parts(groups: Array, seed: int, count: int = FOLDS) -> Ints:
    """For each row, which of `count` equal parts its group is in."""
    hashes, number = _group_hashes(groups, seed)
    return np.asarray(count * hashes.argsort().argsort() // max(len(hashes), count))[number]


def split_validation(groups: Array, seed: int) -> tuple[Bools, Bools]:
    """Return the masks of the tuning rows and the calibration rows among a fold's training rows.

    Each mask covers a fifth of `groups`, selected by `seed`. The calibration rows also give the
    validation score that selects the default locator.
    """
    partition = equal_parts(groups, seed + 1)
    return partition == 0, partition == 1


def folds_of(groups: Array, seed: int, count: int | None) -> Ints:
    """The fold in which each row is tested. The first is the hold-out, and may be the only one."""
    held = hold_out(groups, seed)
    folds = np.where(held, 0, NEVER_TESTED)
    if (count or (FOLDS if len(groups) <= MAX_FOLDED_ROWS else 1)) > 1:
        folds[~held] = 1 + equal_parts(np.asarray(groups)[~held], seed, FOLDS - 1)
    return folds
