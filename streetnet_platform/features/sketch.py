"""A coarse sketch of a picture's colours and edges. It needs no weights."""

import cv2
import numpy as np

from streetnet_platform.common.arrays import Array
from streetnet_platform.features.extractor import Extractor, grey

BANDS = 4
ROUGHNESS_EDGES = (0, 1, 3, 8, 20, 50, 256)


class Sketch(Extractor):
    def describe(self, pixels: Array) -> Array:
        """Per horizontal band: the mean and spread of colour, and how rough it is each way."""
        count, side = pixels.shape[:2]
        lab = cv2.cvtColor(pixels.reshape(-1, side, 3), cv2.COLOR_RGB2Lab).astype(np.float32)
        colours = lab.reshape(count, BANDS, -1, 3)
        parts = [colours.mean(axis=2), np.sqrt(colours.std(axis=2))]
        light = grey(pixels).astype(np.int16)
        for axis in (1, 2):
            step = np.abs(np.diff(light, axis=axis, append=light.take([-1], axis=axis)))
            kind = np.digitize(step, ROUGHNESS_EDGES[1:]).reshape(count, BANDS, -1, 1)
            parts.append(np.sqrt((kind == np.arange(len(ROUGHNESS_EDGES) - 1)).mean(axis=2)))
        return np.concatenate(parts, axis=2).reshape(count, -1).astype(np.float32)
