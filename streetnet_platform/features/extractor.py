"""What every kind of feature implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from hashlib import sha256

import numpy as np
from PIL import Image, ImageOps

from streetnet_platform.common.arrays import Array
from streetnet_platform.common.background import ahead
from streetnet_platform.common.plugins import Plugin
from streetnet_platform.errors import InputError
from streetnet_platform.imagery.photos import open_photo
from streetnet_platform.settings.catalogue import EXTRACTORS
from streetnet_platform.settings.features import Feature

BATCH_SIZE = 64
MAX_SHARED_ROWS = 100_000
_shared: ContextVar[dict[object, Array] | None] = ContextVar("shared_features", default=None)


class Extractor(ABC):
    # Threads that decode the next batches while one is described. A GPU would idle without them.
    readers = 0

    def __init__(self, feature: Feature) -> None:
        self.feature = feature

    def __call__(self, jpegs: Sequence[bytes]) -> Array:
        """A row per picture, from its central square.

        Training and ranking both hand it pictures as the shards hold them, so they cannot differ.
        """
        return np.concatenate(list(self.batches(jpegs)))

    def batches(self, jpegs: Sequence[bytes]) -> Iterator[Array]:
        parts = (jpegs[start : start + BATCH_SIZE] for start in range(0, len(jpegs), BATCH_SIZE))
        return map(self._checked_rows, ahead(self._squares, parts, self.readers))

    def _squares(self, jpegs: Sequence[bytes]) -> Array:
        side = self.feature.size_px
        images = (open_photo(jpeg, side) for jpeg in jpegs)
        squares = [ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC) for image in images]
        return np.stack([np.asarray(square) for square in squares])

    def _checked_rows(self, pixels: Array) -> Array:
        rows = np.asarray(self.describe(pixels))
        if isinstance(kind := self.feature.kind, Plugin):
            if rows.ndim != 2 or len(rows) != len(pixels) or not np.isfinite(rows).all():
                raise InputError(f"{kind}: describe must give one row of finite numbers per image.")
            return rows.astype(np.float32)
        return rows

    @abstractmethod
    def describe(self, pixels: Array) -> Array:
        """A row per image of an (n, size, size, 3) array of bytes."""


def weights_hash(feature: Feature) -> str | None:
    """Of the weights that the feature would be computed with now, if it needs any."""
    if not feature.network:
        return None
    from streetnet_platform.features.weights import checked_hash

    return checked_hash(feature)


def create_extractor(feature: Feature) -> Extractor:
    return _created(feature, weights_hash(feature))


@lru_cache(4)  # loading weights takes seconds
def _created(feature: Feature, weights_hash: str | None) -> Extractor:
    extractor: Extractor = EXTRACTORS.load(feature.extractor, Extractor)(feature)
    return extractor


@contextmanager
def sharing_features() -> Iterator[None]:
    """Within it, models that read the same network share one pass of each picture through it."""
    outer = _shared.get()
    token = _shared.set({} if outer is None else outer)
    try:
        yield
    finally:
        _shared.reset(token)


def describe(feature: Feature, jpegs: Sequence[bytes]) -> Array:
    extractor, known = create_extractor(feature), _shared.get()
    if known is None or not feature.network:
        return extractor(jpegs)
    if len(known) > MAX_SHARED_ROWS:
        known.clear()
    keys = [(extractor, sha256(jpeg).digest()) for jpeg in jpegs]
    if new := {key: jpeg for key, jpeg in zip(keys, jpegs, strict=True) if key not in known}:
        known.update(zip(new, extractor(list(new.values())), strict=True))
    return np.array([known[key] for key in keys])


def grey(pixels: Array) -> Array:
    """(n, h, w, 3) bytes as (n, h, w) bytes."""
    stacked = Image.fromarray(pixels.reshape(-1, *pixels.shape[2:])).convert("L")
    return np.array(stacked).reshape(pixels.shape[:3])
