"""Decoded pixels, so that a network decodes each image once and not once an epoch."""

from streetnet_platform.common.arrays import Array
from streetnet_platform.features.extractor import Extractor


class Pixels(Extractor):
    def describe(self, pixels: Array) -> Array:
        return pixels
