"""A fitted ranker with all that it needs to rank new photos. Its files hold data, never code."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Bools, Floats
from streetnet_platform.common.files import read_json
from streetnet_platform.common.plugins import plugins_in
from streetnet_platform.common.state import CARD_FILE, load_parts, save_model
from streetnet_platform.common.validation import Record
from streetnet_platform.errors import InputError
from streetnet_platform.evaluation.coverage import coverage_notes
from streetnet_platform.evaluation.training_rows import TrainingRows
from streetnet_platform.features.extractor import describe, sharing_features
from streetnet_platform.features.relocation import relocate_weights
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.imagery.panorama import (
    views_of,
)
from streetnet_platform.ranking.factory import create_ranker
from streetnet_platform.ranking.familiarity import Familiarity, familiarity_feature
from streetnet_platform.ranking.ranker import COUNTS, MIX, Ranker, Views, mean_by_group
from streetnet_platform.settings.catalogue import RankerName
from streetnet_platform.settings.features import Feature
from streetnet_platform.settings.ranking import RankingSettings

FLAGS = ("unfamiliar", "photo_helps", "synthetic")


class CountScale(Record):
    """What turns a model's log counts into counts: its held-out errors, per type."""

    radius_m: float
    days: int
    city_counts: list[float]
    # The factor that makes its counts add up, and the errors that 10% and 90% fall below.
    smearing: list[float]
    low: list[float]
    high: list[float]

    def counts(self, answers: Floats) -> tuple[Floats, Floats, Floats]:
        """The expected counts, and the ends of their 80% ranges."""
        expected = np.exp(answers) * self.smearing - 1
        low, high = (np.expm1(answers + ends) for ends in (self.low, self.high))
        return expected.clip(0), np.floor(low.clip(0)), np.ceil(high.clip(0))


class RankerCard(Record):
    model: RankerName
    options: dict[str, Any]
    seed: int
    dataset: str
    synthetic: bool
    types: list[str]
    city_shares: list[float]
    stored_px: int  # the size of the pictures in the shards
    # The hash and the centres of the region that was held out of its training.
    audit_area: str | None = None
    holdout_region: dict[str, list[float]] | None = None
    window_coverage: float | None = None
    weights_hash: str | None = None
    # A champion's verdict. With no p-value it was never tested against trends, and is no claim.
    photo_helps: bool | None = None
    p_value: float | None = None
    # For a model of counts.
    counting: CountScale | None = None
    # A registered model's skill on the spatial split.
    skill: float | None = None
    # For a count model that reads a table of views.
    feature_columns: list[str] | None = None

    @property
    def shown_to_help(self) -> bool:
        return bool(self.p_value is not None and self.photo_helps)

    def cautions(self, types: Collection[str] | None) -> list[str]:
        """`types` are those that its dataset has now, if that is known."""
        cautions = coverage_notes(self.window_coverage)
        if types is not None and (dropped := [name for name in self.types if name not in types]):
            cautions.append(
                "This champion is out of date: it was trained under earlier settings or records, "
                f"and still ranks {', '.join(dropped)}, which {self.dataset} no longer has."
            )
        return cautions


# Each photo as its views.
Photos = Sequence[Sequence[bytes]]


@dataclass
class SavedRanker:
    ranker: Ranker
    card: RankerCard
    familiarity: Familiarity | None = None
    training_rows: TrainingRows | None = None

    def save(self, folder: Path) -> None:
        familiarity = asdict(self.familiarity) if self.familiarity else None
        save_model(
            folder,
            self.card,
            self.ranker.options,
            state=self.ranker.state(),
            familiarity=familiarity,
            training_rows=asdict(self.training_rows) if self.training_rows else None,
        )

    @classmethod
    def load(cls, folder: Path, trust_code: bool = True) -> SavedRanker:
        context = {"folder": folder.resolve()}
        stored_card = relocate_weights(read_json(folder / CARD_FILE), folder)
        card = RankerCard.model_validate(stored_card, context=context)
        kind = type(RankingSettings().options(card.model))
        options = kind.model_validate(card.options, context=context)
        if not trust_code and (plugins := plugins_in([card, options])):
            raise InputError(
                f"{folder} is a model that runs Python code ({', '.join(plugins)}). If you trust "
                "whoever made it, add --trust-code."
            )
        ranker = create_ranker(
            card.model, options, card.seed, task=COUNTS if card.counting else MIX
        )
        ranker.restore((parts := load_parts(folder, card.model))["state"])
        familiarity = Familiarity(**parts["familiarity"]) if "familiarity" in parts else None
        training_rows = TrainingRows(**parts["training_rows"]) if "training_rows" in parts else None
        return cls(ranker, card, familiarity, training_rows)

    @property
    def uses_photo(self) -> bool:
        return self.ranker.options.feature() is not None

    @property
    def feature(self) -> Feature:
        feature: Feature = self.ranker.options.feature()
        return replace(feature, weights_hash=self.card.weights_hash)

    @property
    def columns(self) -> tuple[dict[str, str], dict[str, str]]:
        """Those that `predict_table` takes and gives. A champion adds three flags."""
        position = dict.fromkeys(("latitude", "longitude"), "double")
        flags = dict.fromkeys(FLAGS if self.familiarity else (), "boolean")
        shares = dict.fromkeys(self.card.types, "double")
        return {"image": "binary"} if self.uses_photo else position, shares | flags

    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        if not self.uses_photo:
            views = Views(np.arange(len(table)), table["latitude"], table["longitude"])
            return pd.DataFrame(self.ranker.predict(views), columns=self.card.types)
        shares, unfamiliar = self.rank_photos(list(map(self.views_of, table["image"])))
        flags = zip(FLAGS, (unfamiliar, self.card.shown_to_help, self.card.synthetic), strict=True)
        values = self.card.counting.counts(shares)[0] if self.card.counting else shares
        answers = pd.DataFrame(values, columns=self.card.types)
        return answers.assign(**dict(flags)) if self.familiarity else answers

    def views_of(self, source: Path | bytes) -> list[bytes]:
        return views_of(source, self.card.stored_px)

    @sharing_features()
    def rank_photos(self, photos: Photos) -> tuple[Floats, Bools]:
        """Answers (n, types), and which photos are unfamiliar."""
        jpegs = [jpeg for views in photos for jpeg in views]
        photo = np.repeat(np.arange(len(photos)), [len(views) for views in photos])
        shares = self.rank_features(describe(self.feature, jpegs), photo)
        odd = np.zeros(len(photo), bool)
        if self.familiarity:
            odd = self.familiarity.unfamiliar(describe(familiarity_feature(self.feature), jpegs))
        mostly_odd = mean_by_group(odd[:, None].astype(float), photo)[0][:, 0] > 0.5
        return mean_by_group(shares, photo)[0], mostly_odd

    @sharing_features()
    def answers(self, photos: Photos, counter: SavedRanker | None = None) -> list[dict[str, Any]]:
        """`counter` is a model of counts, whose answers join these."""
        shares, unfamiliar = self.rank_photos(photos)
        counts = counter.counts(photos) if counter else [None] * len(photos)
        about = self.card.model_dump(include={"synthetic", "dataset", "model"})
        about["photo_helps"] = self.card.shown_to_help
        return [
            {"ranking": self.ranking(own), "counts": counted, "unfamiliar": odd, **about}
            for own, counted, odd in zip(shares, counts, unfamiliar.tolist(), strict=True)
        ]

    def counts(self, photos: Photos) -> list[dict[str, Any]]:
        scale = self.card.counting
        assert scale is not None
        about = {"model": self.card.model, "radius_m": scale.radius_m, "days": scale.days}
        fields, figures = (
            ("type", "expected", "low", "high", "city_mean"),
            scale.counts(self.rank_photos(photos)[0]),
        )
        return [
            about
            | {
                "types": [
                    dict(zip(fields, each, strict=True))
                    for each in zip(self.card.types, *own, scale.city_counts, strict=True)
                ]
            }
            for own in np.stack(figures, axis=1).tolist()
        ]

    def ranking(self, shares: Floats) -> list[dict[str, Any]]:
        columns = self.card.types, shares.tolist(), self.card.city_shares
        entries = [
            {"type": name, "share": share, "city_share": usual}
            for name, share, usual in zip(*columns, strict=True)
        ]
        return sorted(entries, key=lambda entry: -entry["share"])

    def rank_features(self, features: Array, place: Array | None = None) -> Floats:
        """Shares per row. With no `place`, each row stands alone."""
        nowhere = np.full(len(features), np.nan)
        place = np.arange(len(features)) if place is None else place
        return self.ranker.predict(Views(place, nowhere, nowhere, FeatureRows.of(features)))
