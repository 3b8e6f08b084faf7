"""The best matches vote for a place."""

import itertools
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from streetnet_platform.common.arrays import Floats, Ints
from streetnet_platform.common.geometry import distance_km, from_sphere, on_sphere_m
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locator import Locator, Placed, Tuning
from streetnet_platform.geolocation.search import HIDDEN, MATCHES

# In standard deviations of a query's best scores. The lowest nearly lets the best decide alone.
TEMPERATURES = (0.5, 1.0, 2.0, 4.0)
SHIFT_STEPS = 2


class Voting(Locator):
    """Clues re-score a short list. The winner has most weight of other matches around it.

    The answer then shifts towards the matches around the winner, so it may lie between photos.
    The weights of the clues, and the vote's settings, are tuned.
    """

    # Clue -> the weights to try.
    CLUES: ClassVar[dict[str, tuple[float, ...]]] = {}

    def clue(self, name: str, photos: Entries, rows: Ints) -> Floats:
        """A value for each query and each of its matches."""
        raise KeyError(name)

    def tune(self, photos: Entries, truth: Floats) -> Tuning:
        return self.tune_vote(photos, truth, *self.shortlist(photos, MATCHES))[1]

    def tune_vote(
        self, photos: Entries, truth: Floats, rows: Ints, scores: Floats
    ) -> tuple[float, Tuning]:
        """The best score, and the settings that reach it."""
        clues, voters = (
            [self.clue(name, photos, rows) for name in self.CLUES],
            self.positions_[rows],
        )
        errors_km, apart, best = distance_km(voters, truth[:, None]), apart_km(voters), -1.0
        for bandwidth_km in self.thresholds_km:
            closeness = kernel(apart, bandwidth_km)
            for temperature, *weights in itertools.product(TEMPERATURES, *self.CLUES.values()):
                shares = _shares(
                    sum(map(np.multiply, weights, clues, strict=True), scores), temperature
                )
                winner = _votes(shares, closeness).argmax(axis=1)
                if (score := self.share_within(errors_km[np.arange(len(rows)), winner])) > best:
                    best, tuning = score, dict(zip(self.CLUES, weights, strict=True))
                    tuning |= {"temperature": temperature, "bandwidth_km": bandwidth_km}
                    chosen = shares, winner
        shifts = {
            km: self.share_within(distance_km(shifted(voters, *chosen, km), truth))
            for km in (0, *self.thresholds_km)
        }
        shift_km = max(shifts, key=shifts.__getitem__)
        return shifts[shift_km], tuning | {"shift_km": shift_km}

    def place(self, photos: Entries, rows: Ints, scores: Floats, near: Floats | None) -> Placed:
        tuning, voters = self.tuned_[photos.mix_name], self.positions_[rows]
        for name in filter(tuning.get, self.CLUES):
            scores = scores + np.float64(tuning[name]) * self.clue(name, photos, rows)
        shares = _shares(scores, tuning["temperature"])
        votes = _votes(shares, kernel(apart_km(voters), tuning["bandwidth_km"]))
        positions = shifted(voters, shares, votes.argmax(axis=1), tuning.get("shift_km", 0))
        # The winner first, and the rest by score, so that a short list covers other places too.
        winner = np.arange(rows.shape[1]) == votes.argmax(axis=1)[:, None]
        order = np.argsort(np.where(winner, -np.inf, -scores), axis=1)
        evidence = np.column_stack([scores[winner], np.log(votes[winner].clip(1e-9))])
        rows, scores = np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)
        return Placed(positions, rows, scores, evidence)


def _points_km(positions: Floats) -> Floats:
    return on_sphere_m(*positions.reshape(-1, 2).T).reshape(*positions.shape[:-1], 3) / 1000


def apart_km(positions: Floats, others: Floats | None = None) -> Floats:
    """Straight-line distances (queries, n, m) between each query's two sets of positions."""
    first, second = _points_km(positions), _points_km(positions if others is None else others)
    squares = 2 * (first[..., :1, :] ** 2).sum(axis=-1, keepdims=True) - 2 * first @ second.mT
    return np.asarray(np.sqrt(squares.clip(0), dtype=np.float32))


def kernel(apart: Floats, bandwidth_km: float) -> Floats:
    """Heavy tails let one vote serve every threshold."""
    return np.asarray(1 / (1 + (apart / np.float32(bandwidth_km)) ** 2))


def _shares(scores: Floats, temperature: float) -> Floats:
    """Each match's part of the vote. One that a limit on the search has hidden has none."""
    shown = scores > HIDDEN / 2
    spread = np.std(scores, axis=1, keepdims=True, where=shown | ~shown[:, :1]) + 1e-6
    weights = softmax(scores / (temperature * spread), axis=1).astype(np.float32)
    return np.where(shown | ~shown[:, :1], weights.clip(1e-30), 0)


def _votes(shares: Floats, closeness: Floats) -> Floats:
    return np.asarray((closeness @ shares[..., None])[..., 0] * (shares > 0))


def shifted(voters: Floats, shares: Floats, winner: Ints, reach_km: float) -> Floats:
    """Mean shift, from each winner's position."""
    centres = voters[np.arange(len(voters)), winner]
    for _ in range(SHIFT_STEPS if reach_km else 0):
        pull = shares * kernel(distance_km(voters, centres[:, None]), reach_km) ** 2
        centres = from_sphere((pull[..., None] * _points_km(voters)).sum(axis=1))
    return np.asarray(centres)
