"""A fitted locator with all that it needs to place new photos, videos and tags."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from streetnet_platform.common.arrays import Array, Bools, Floats, Ints
from streetnet_platform.common.files import SHARED, read_json
from streetnet_platform.common.state import (
    CARD_FILE,
    estimator_state,
    load_parts,
    restore_estimator,
    save_model,
)
from streetnet_platform.common.validation import Record
from streetnet_platform.errors import InputError
from streetnet_platform.features.extractor import describe
from streetnet_platform.features.relocation import relocate_weights
from streetnet_platform.features.sift import bag_of_words
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.features.tags import (
    NO_TERM,
    TagTopics,
    no_terms,
    split_tags,
    with_joined_pairs,
)
from streetnet_platform.features.video import describe_frames
from streetnet_platform.geolocation.coding.hierarchy import Encoder
from streetnet_platform.geolocation.entries import Entries, Mix, mix_of
from streetnet_platform.geolocation.format_1 import load_format_1
from streetnet_platform.geolocation.locator import Locator
from streetnet_platform.geolocation.search import HIDDEN
from streetnet_platform.imagery.listing import is_video
from streetnet_platform.imagery.panorama import views_of
from streetnet_platform.imagery.videos import sample_frames
from streetnet_platform.settings.catalogue import LOCATORS, LocatorName
from streetnet_platform.settings.features import Feature
from streetnet_platform.settings.geolocation import (
    KEYPOINTS,
    FeatureName,
    GeolocationSettings,
    VideoFeatureName,
)

SHOWN_MATCHES = 5
OUTPUTS = ["latitude", "longitude", "confidence"]
# Modality -> a JPEG, a list of frames, or known tags.
Query = Mapping[str, Any]


class LocatorCard(Record):
    model: LocatorName
    gallery: str
    synthetic: bool
    features: FeatureName
    video_features: VideoFeatureName = "mpeg7"
    keypoints: bool = False
    options: GeolocationSettings
    stored_px: int
    weights_hash: str | None = None
    clip_hash: str | None = None
    # Modality -> the length of its vectors.
    widths: dict[str, int] = {}

    def feature(self, name: FeatureName | VideoFeatureName) -> Feature:
        """Bound to the weights that the locator was fitted on."""
        return replace(self.options.feature(name), weights_hash=self.weights_hash)

    @property
    def image_feature(self) -> Feature:
        if LOCATORS[self.model].names:
            return replace(self.options.clip, weights_hash=self.clip_hash)
        return self.feature(self.features)


def as_vectors(described: Array, vocabulary: Floats | None) -> Floats:
    """SIFT descriptors become a bag of words. Other features are vectors already."""
    return described if vocabulary is None else bag_of_words(described, vocabulary)


def lacks_error(gallery: str, lacking: Sequence[str], held: Iterable[str]) -> InputError:
    return InputError(
        f"The gallery {gallery} has no {' or '.join(lacking)} to compare with. "
        f"It can be searched by {' and '.join(held)}."
    )


@dataclass
class SavedLocator:
    locator: Locator
    card: LocatorCard
    names: list[str]  # of the gallery's rows
    encoders: Mapping[str, Encoder]
    topics: TagTopics | None
    vocabulary: Floats | None  # of SIFT words
    # Which of the gallery's rows it was fitted on. Releases up to 0.2.0 did not record that.
    is_training: Bools | None = None

    def save(self, folder: Path) -> None:
        state = estimator_state(self.locator)
        if isinstance(keypoints := state.get("keypoints_"), FeatureRows):
            state["keypoints_"] = keypoints.save(folder / SHARED)
        save_model(
            folder,
            self.card,
            self.card.options,
            locator=state,
            gallery={
                "names": json.dumps(self.names),
                "vocabulary": self.vocabulary,
                "is_training": self.is_training,
            },
            encoders={modality: encoder.state() for modality, encoder in self.encoders.items()},
            topics=estimator_state(self.topics) if self.topics else None,
        )

    @classmethod
    def load(cls, folder: Path) -> SavedLocator:
        current = (folder / CARD_FILE).exists()
        stored, parts = (read_json(folder / CARD_FILE), {}) if current else load_format_1(folder)
        card = LocatorCard.model_validate(
            relocate_weights(stored, folder), context={"folder": folder}
        )
        kind = LOCATORS.load(card.model, Locator)
        parts = parts or load_parts(folder, card.model)
        if card.keypoints and (held := parts["locator"].get("keypoints_")) is not None:
            in_files = isinstance(held, dict)  # an earlier format has them in one array
            rows = FeatureRows.restored(folder / SHARED, held) if in_files else FeatureRows.of(held)
            parts["locator"]["keypoints_"] = rows
        locator = restore_estimator(kind, parts["locator"])
        locator.reopen()
        return cls(
            locator,
            card,
            json.loads(parts["gallery"]["names"]),
            {modality: Encoder.restored(state) for modality, state in parts["encoders"].items()},
            restore_estimator(TagTopics, parts["topics"]) if "topics" in parts else None,
            parts["gallery"].get("vocabulary"),
            parts["gallery"].get("is_training"),
        )

    def get_training_mask(self) -> Bools:
        """Return a mask of the gallery's rows that the locator may have been fitted on."""
        if self.is_training is None:
            return np.ones(len(self.names), bool)
        joined_count = len(self.names) - len(self.is_training)
        return np.pad(self.is_training, (0, joined_count))

    def add_codes(self, queries: Entries) -> Entries:
        """Return `queries` with the sparse codes of the modalities in their mix."""
        encoders = {m: encoder for m, encoder in self.encoders.items() if m in queries.mix}
        codes = {m: encoder.encode(queries.vectors[m][:]) for m, encoder in encoders.items()}
        return replace(queries, codes=codes)

    @property
    def multimodal(self) -> bool:
        return self.locator.READS != ("image",)

    @property
    def columns(self) -> tuple[dict[str, str], dict[str, str]]:
        """Those that `predict_table` takes and gives. A row may leave some empty."""
        others = {"video": "binary", "tags": "string"} if self.multimodal else {}
        return {"image": "binary"} | others, dict.fromkeys(OUTPUTS, "double")

    def predict_table(self, table: pd.DataFrame) -> pd.DataFrame:
        def query(row: pd.Series) -> Query:
            image, video = row.get("image"), row.get("video")
            tags, _ = self.known_tags(text := row.get("tags", ""))
            if not (image or video or tags):
                raise self.no_tags_error(text)
            return self.query(image, io.BytesIO(video) if video else None, tags)

        return pd.DataFrame(self.locate([query(r.dropna()) for _, r in table.iterrows()]))[OUTPUTS]

    def require(self, mix: Mix) -> None:
        gallery = self.card.gallery
        if lacking := [modality for modality in mix if modality not in self.card.widths]:
            raise lacks_error(gallery, lacking, self.card.widths)
        if not set(mix) <= set(self.locator.READS):
            raise InputError(f"{self.card.model} reads only {' and '.join(self.locator.READS)}.")
        if mix not in self.locator.mixes:
            raise InputError(f"The gallery {gallery} has too few rows with {' and '.join(mix)}.")

    def known_tags(self, text: str) -> tuple[list[str], list[str]]:
        """The tags that the gallery or the gazetteer has, and the words that are part of none."""
        words, known = split_tags(text), []
        if words:
            self.require(("tags",))
            assert self.topics is not None
            found = self.topics.terms([tags := with_joined_pairs(words)])[0] != NO_TERM
            found |= self.locator.knows(tags)
            known = [tag for tag, is_known in zip(tags, found, strict=True) if is_known]
        return known, [word for word in words if not any(word in tag for tag in known)]

    def no_tags_error(self, text: str) -> InputError:
        words = " ".join(split_tags(text))
        cause = f"no row of the gallery {self.card.gallery} has any of: {words}"
        return InputError(f"The tags place nothing, as {cause if words else 'there are none'}.")

    def query(
        self, image: Path | bytes | None, video: Path | IO[bytes] | None, tags: Sequence[str]
    ) -> Query:
        """Only pixels reach the locator, so a photo's own GPS tag cannot."""
        query: dict[str, Any] = {"tags": tags} if tags else {}
        if image:
            query["image"] = views_of(image, self.card.stored_px)
        if video:
            size_px = self.card.feature(self.card.video_features).size_px
            query["video"] = sample_frames(video, self.card.options.video_frames, size_px)
        return query

    def file_query(self, shared: Query, path: Path) -> Query:
        """A photo or a video, with what every query shares."""
        own = self.query(None, path, ()) if is_video(path) else self.query(path, None, ())
        return {**shared, **own}

    def locate(
        self, queries: Sequence[Query], near: tuple[float, float] | None = None
    ) -> list[dict[str, Any]]:
        """A panorama is answered by the view that gives the most confidence."""
        views = [[{**q, "image": view} for view in q.get("image", ())] or [{**q}] for q in queries]
        answers = iter(self._locate([q for each in views for q in each], near))
        return [max(islice(answers, len(each)), key=itemgetter("confidence")) for each in views]

    def _locate(
        self, queries: Sequence[Query], near: tuple[float, float] | None
    ) -> list[dict[str, Any]]:
        answers: dict[int, dict[str, Any]] = {}
        for mix in {mix_of(query) for query in queries}:
            self.require(mix)
            rows = [row for row, query in enumerate(queries) if mix_of(query) == mix]
            entries = self._entries([queries[row] for row in rows], mix)
            found = self.locator.search(entries, np.tile(near, (len(rows), 1)) if near else None)
            sure = self.locator.confidence(found)
            each = zip(rows, found.positions, found.rows, found.scores, sure, strict=True)
            answers |= {row: self._answer(mix, *matches) for row, *matches in each}
        return [answers[row] for row in range(len(queries))]

    def _entries(self, queries: Sequence[Query], mix: Mix) -> Entries:
        card, count, terms, keypoints = self.card, len(queries), no_terms(len(queries)), None
        words = np.array([" ".join(query.get("tags", ())) for query in queries], object)
        vectors: dict[str, Floats] = {
            m: np.zeros((count, width), np.float32) for m, width in card.widths.items()
        }
        if "image" in mix:
            images = [query["image"] for query in queries]
            described = describe(card.image_feature, images)
            vectors["image"] = as_vectors(described, self.vocabulary)
            if card.keypoints and self.locator.weighs("geometry"):
                keypoints = FeatureRows.of(describe(KEYPOINTS, images))
        if "video" in mix:
            feature = card.feature(card.video_features)
            vectors["video"] = np.array([describe_frames(feature, q["video"]) for q in queries])
        if "tags" in mix and self.topics:
            terms = self.topics.terms([query["tags"] for query in queries])
            vectors["tags"] = self.topics.transform(terms)
        has = {modality: np.full(count, modality in mix) for modality in vectors}
        return self.add_codes(Entries(has, vectors, terms, {}, keypoints, mix, words))

    def _answer(
        self, mix: Mix, placed: Floats, rows: Ints, scores: Floats, confidence: float
    ) -> dict[str, Any]:
        def position(degrees: Floats) -> dict[str, float]:
            latitude, longitude = degrees.tolist()
            return {"latitude": latitude, "longitude": longitude}

        least_score = 0 if self.multimodal else HIDDEN / 2  # 0: no modality or tag is shared
        matches = [
            {
                "file": self.names[row],
                **position(self.locator.positions_[row]),
                "score": float(score),
            }
            for row, score in zip(rows[:SHOWN_MATCHES], scores, strict=False)
            if score > least_score
        ]
        return position(placed) | {
            "confidence": float(confidence),
            "within_km": self.locator.correct_km,
            "matches": matches,
            **self.card.model_dump(include={"gallery", "model", "synthetic"}),
            "modalities": list(mix),
        }
