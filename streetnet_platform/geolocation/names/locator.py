"""Gallery matches and named places compete in one model of where a query was taken."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Array, Bools, Floats, Ints
from streetnet_platform.common.geometry import distance_km, nearest_of
from streetnet_platform.common.state import State
from streetnet_platform.features.rows import sampled
from streetnet_platform.features.tags import with_joined_pairs
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locator import Matches, Placed, Tuning
from streetnet_platform.geolocation.locators.voting import apart_km, kernel
from streetnet_platform.geolocation.multimodal.fusion import Fusion
from streetnet_platform.geolocation.names.gazetteer import NO_REGION, hashed
from streetnet_platform.geolocation.search import HIDDEN, MATCHES, best_first

SEEN_PLACES, NAMED_PLACES = 150, 12
CLIP_SHARPNESS = 100
TOWN_KM, COUNTRY_KM = 30, 400
MAX_DENSITY_ROWS = 3000
# Clue -> its weight before tuning. A candidate is a `match`, a place that the photo looks like
# (`seen`), or one that a tag names (`named`).
START = {
    "seen": -0.5,
    "named": 1.0,
    "match_score": 1.0,
    "name_trust": 0.3,
    "town_look": 0.5,
    "region_look": 0.3,
    "seen_density": 0.7,
    "seen_people": 0.3,
    "matches_in_town": 0.3,
    "matches_in_country": 0.3,
    "named_town": 2.0,
    "named_region": 1.7,
}
# How strongly tuning is held to those.
PULL = 0.003


@dataclass(frozen=True)
class Candidates:
    positions: Floats  # (queries, candidates, 2)
    clues: Floats  # (queries, candidates, clues)
    absent: Bools

    def chances(self, weights: Floats) -> Floats:
        logits = self.clues @ weights.astype(np.float32) + np.float32(10 * HIDDEN) * self.absent
        return np.asarray(softmax(logits, axis=1))


class NamedFusion(Fusion):
    """`gazetteer_` is given to it before it is fitted. Its image features are CLIP's."""

    gazetteer_: State

    def index(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        super().index(photos, positions, groups)
        places, group = self.gazetteer_["places"]["positions"], pd.factorize(groups)[0]
        self.place_ = nearest_of(positions, places)
        # People photograph some places far more than others. A large group counts for less.
        rows = sampled(len(positions), MAX_DENSITY_ROWS, self.random_state)
        share = np.bincount(group)[group[rows]] ** -0.5
        apart = apart_km(places, positions[rows])
        densities = (kernel(apart, km) ** 2 @ share / share.sum() for km in (TOWN_KM, COUNTRY_KM))
        self.density_ = np.average([np.log(each + 1e-4) for each in densities], 0, (2, 1))
        self.trust_ = self._trust(photos, positions, group)
        return self

    def join(self, photos: Entries, positions: Floats, groups: Array) -> Self:
        places = self.gazetteer_["places"]["positions"]
        self.place_ = np.concatenate([self.place_, nearest_of(positions, places)])
        return super().join(photos, positions, groups)

    def _meanings(self, texts: Array | None) -> tuple[Ints, Ints]:
        """Pairs of a row, and a meaning in the gazetteer of one of its tags."""
        lists = [] if texts is None else [with_joined_pairs(text.split()) for text in texts]
        keys, held = hashed(tag for tags in lists for tag in tags), self.gazetteer_["names"]["key"]
        first, past = held.searchsorted(keys), held.searchsorted(keys, "right")
        row = np.repeat(np.arange(len(lists)), list(map(len, lists))).repeat(counts := past - first)
        return row, np.arange(len(row)) + np.repeat(past - counts.cumsum(), counts)

    def knows(self, tags: Sequence[str]) -> Bools:
        return np.isin(hashed(tags), self.gazetteer_["names"]["key"])

    def _trust(self, photos: Entries, positions: Floats, group: Ints) -> Floats:
        """Per meaning, how often those who use the tag are there. "Wedding" is seldom Berlin's."""
        names, (row, meaning) = self.gazetteer_["names"], self._meanings(photos.words)
        in_town = distance_km(positions[row], names["positions"][meaning]) < 3 * TOWN_KM
        there = in_town | (self._region(self.place_[row]) == names["region"][meaning])
        uses = pd.Series(there).groupby([meaning, group[row]]).mean()
        used, size = np.asarray(uses.index.get_level_values(0), int), len(names["key"])
        right, users = np.bincount(used, uses, size), np.bincount(used, minlength=size)
        return np.asarray((right + names["trust"]) / (users + 1), np.float32)

    def _region(self, places: Ints) -> Ints:
        return np.asarray(self.gazetteer_["places"]["region"][places])

    def _named(self, photos: Entries) -> tuple[Ints, Floats]:
        """Each query's likeliest meanings and their trust, which is zero where it has no more."""
        row, meaning = self._meanings(photos.words if "tags" in photos.mix else None)
        order = np.lexsort((-self.trust_[meaning], row))
        row, meaning = row[order], meaning[order]
        kept = (slot := np.arange(len(row)) - row.searchsorted(row)) < NAMED_PLACES
        meanings = np.full((len(photos), NAMED_PLACES), -1)
        meanings[row[kept], slot[kept]] = meaning[kept]
        return meanings, self.trust_[meanings] * (meanings >= 0)

    def _looks(self, photos: Entries) -> tuple[Floats, Floats]:
        """(queries, places): how well a photo fits each town's name, and its region's."""
        places = self.gazetteer_["places"]
        if "image" not in photos.mix:
            return (np.zeros((len(photos), len(places["region"])), np.float32),) * 2
        class_tokens = photos.features[:, : len(places["projection"])]
        asked = CLIP_SHARPNESS * normalize(class_tokens @ places["projection"])
        town, region = (
            asked @ places[f"{kind}_vectors"].T.astype("f4") for kind in ("town", "region")
        )
        town, region = (each - each.max(axis=1, keepdims=True) for each in (town, region))
        return town, region[:, places["region_vector"]]

    def _candidates(
        self, photos: Entries, rows: Ints, scores: Floats, near: Floats | None
    ) -> Candidates:
        places, names, matched = (
            self.gazetteer_["places"],
            self.gazetteer_["names"],
            self.positions_[rows],
        )
        no_match = scores <= (0 if photos.mix == ("tags",) else HIDDEN / 2)
        people, (town, region) = np.log1p(places["people"]) - 13, self._looks(photos)
        promise = town + region / 2 + self.density_ + people / 2
        if near is not None:  # as far as the matches that the rough position allows
            reach_km = (distance_km(matched, near[:, None]) * (scores > HIDDEN / 2)).max(axis=1)
            promise += HIDDEN * (apart_km(near, places["positions"]) > reach_km[:, None])
        seen, (named, trust) = best_first(promise, SEEN_PLACES)[0], self._named(photos)
        named_at, is_region = names["positions"][named], names["region"][named] != NO_REGION
        named_place = nearest_of(named_at.reshape(-1, 2), places["positions"]).reshape(named.shape)

        positions = np.hstack([matched, places["positions"][seen], named_at])
        place = np.hstack([self.place_[rows], seen, named_place])
        kind = np.repeat(
            ["match", "seen", "named"], [each.shape[1] for each in (rows, seen, named)]
        )
        lead = 10 * np.where(no_match, 0, scores - scores[:, :1])
        votes, to_matches = softmax(lead, axis=1) * ~no_match, apart_km(positions, matched)
        in_region = self._region(place)[..., None] == names["region"][named][:, None]
        in_town = kernel(apart_km(positions, named_at), TOWN_KM) * ~is_region[:, None]

        def support(closeness: Floats, weights: Floats) -> Floats:
            return np.asarray(np.log1p(30 * (closeness @ weights[..., None])[..., 0]))

        def own(values: Floats, of_kind: str) -> Floats:
            spread = np.zeros(place.shape)
            spread[:, kind == of_kind] = values
            return spread

        clues = {
            "seen": kind == "seen",
            "named": kind == "named",
            "match_score": own(lead, "match"),
            "name_trust": own(np.log(trust + 1e-3) - 2 * is_region, "named"),
            "town_look": np.take_along_axis(town, place, 1),
            "region_look": np.take_along_axis(region, place, 1),
            "seen_density": own(self.density_[seen] + 4, "seen"),
            "seen_people": own(people[seen], "seen"),
            "matches_in_town": support(kernel(to_matches, TOWN_KM), votes * scores[:, :1].clip(0)),
            "matches_in_country": support(
                kernel(to_matches, COUNTRY_KM), votes * scores[:, :1].clip(0)
            ),
            "named_town": support(in_town, trust),
            "named_region": support(in_region, trust),
        }
        absent = np.hstack([no_match, np.zeros(seen.shape, bool), trust == 0])
        if near is not None:
            absent |= distance_km(positions, near[:, None]) > reach_km[:, None]
        stacked = [np.broadcast_to(clues[name], place.shape) for name in START]
        return Candidates(positions, np.stack(stacked, axis=2, dtype=np.float32), absent)

    def _reward(self, apart: Floats) -> Floats:
        """A smooth form of the share of thresholds that a distance is within."""
        squares = np.square(apart, dtype=np.float32)
        within = (1 / (1 + np.square(squares / np.float32(km**2))) for km in self.thresholds_km)
        return np.asarray(sum(within) / len(self.thresholds_km))

    def tune(self, photos: Entries, truth: Floats) -> Tuning:
        """The modalities' weights as in `Fusion`, then the clues' by their likelihood."""
        mixed = (
            super().tune(photos, truth) if len(photos.mix) > 1 else dict.fromkeys(photos.mix, 1.0)
        )
        weights = {modality: mixed[modality] for modality in photos.mix}
        found = self._candidates(photos, *self._shortlist(photos, MATCHES, weights), None)
        errors_km, start = distance_km(found.positions, truth[:, None]), np.array([*START.values()])
        hits = np.stack([kernel(errors_km, km) ** 2 for km in self.thresholds_km], dtype=np.float32)

        def loss(tried: Floats) -> tuple[float, Floats]:
            chances = found.chances(tried)
            success = (hits * chances).sum(axis=2, keepdims=True)
            slopes = (chances * (hits - success) / (success + 1e-3)).mean(axis=0) / len(truth)
            value = PULL * ((tried - start) ** 2).sum() - np.log(success + 1e-3).mean(dtype=float)
            return value, 2 * PULL * (tried - start) - np.tensordot(slopes, found.clues, 2)

        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
        return weights | dict(zip(START, best.tolist(), strict=True))

    def likeness(self, photos: Entries, rows: Ints) -> Floats:
        """A query that names a place is no outlier, though the gallery has nothing like it."""
        return np.where(self._named(photos)[1][:, 0] > 0.5, 1, super().likeness(photos, rows))

    def confidence(self, matches: Matches) -> Floats:
        """Validation that was always right cannot teach doubt, so the own chance limits it."""
        return np.asarray(super().confidence(matches).clip(max=2 * expit(matches.evidence[:, 1])))

    def place(self, photos: Entries, rows: Ints, scores: Floats, near: Floats | None) -> Placed:
        """The answer is the candidate that is expected to be within most thresholds."""
        tuning, found = self.tuned_[photos.mix_name], self._candidates(photos, rows, scores, near)
        chances = found.chances(np.array([tuning[name] for name in START]))[..., None]
        apart, query = apart_km(found.positions), np.arange(len(photos))
        winner = ((self._reward(apart) @ chances)[..., 0] - found.absent).argmax(axis=1)
        from_winner = apart[query, winner]
        sure = ((from_winner <= self.correct_km) * chances[..., 0]).sum(axis=1).clip(1e-3, 0.999)
        order = np.argsort(-chances[:, : rows.shape[1], 0], axis=1, kind="stable")
        rows, scores = np.take_along_axis(rows, order, 1), np.take_along_axis(scores, order, 1)
        return Placed(found.positions[query, winner], rows, scores, logit(sure)[:, None])


class PlaceNames(NamedFusion):
    READS = ("image",)
