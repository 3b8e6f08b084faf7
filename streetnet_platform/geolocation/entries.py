"""The rows of a gallery, or queries, each with any mix of image, video and tags."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Array, Bools, Floats, Ints
from streetnet_platform.features.rows import Rows, Subset, in_parts
from streetnet_platform.features.store import FeatureRows
from streetnet_platform.features.tags import no_terms
from streetnet_platform.geolocation.coding.hierarchy import Codes
from streetnet_platform.settings.catalogue import MODALITIES

Mix = tuple[str, ...]


def mix_of(modalities: Iterable[str]) -> Mix:
    return tuple(sorted(set(modalities), key=MODALITIES.index))


@dataclass(frozen=True)
class Entries:
    """Each mapping is by modality, and has a row for every entry, whether it `has` that or not."""

    has: Mapping[str, Bools]
    vectors: Mapping[str, Rows]  # for tags, their topics
    terms: Ints
    codes: Mapping[str, Codes] = field(default_factory=dict)
    keypoints: FeatureRows | None = None
    # For queries: the modalities that they bring.
    mix: Mix = ("image",)
    # Each row's tags, with spaces between them.
    words: Array | None = None

    @classmethod
    def of_photos(cls, features: Rows) -> Entries:
        count = len(features)
        return cls({"image": np.ones(count, bool)}, {"image": features}, no_terms(count))

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def features(self) -> Floats:
        """Of the photos."""
        return self.vectors["image"][:]

    @property
    def mix_name(self) -> str:
        return "+".join(self.mix)

    def unit_vectors(self) -> Floats:
        """One per row, in which its modalities count alike."""
        parts = [normalize(self.vectors[m][:]) * has[:, None] for m, has in self.has.items()]
        return np.asarray(normalize(np.hstack(parts), copy=False))

    def take(self, rows: Ints | slice) -> Entries:
        return Entries(
            {modality: has[rows] for modality, has in self.has.items()},
            {modality: Subset.of(vectors, rows) for modality, vectors in self.vectors.items()},
            self.terms[rows],
            {modality: codes.take(rows) for modality, codes in self.codes.items()},
            None if self.keypoints is None else self.keypoints.take(rows),
            self.mix,
            None if self.words is None else self.words[rows],
        )

    def parts(self) -> Iterator[Entries]:
        return map(self.take, in_parts(len(self)))

    def rows_with(self, mix: Iterable[str]) -> Ints:
        """Those that have any of the modalities."""
        return np.flatnonzero(np.any([self.has[modality] for modality in mix], axis=0))

    def only(self, mix: Mix) -> Entries:
        return replace(self, has={m: has & (m in mix) for m, has in self.has.items()}, mix=mix)
