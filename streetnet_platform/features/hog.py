"""Histograms of oriented gradients: 9 directions, 8×8 cells, 2×2 blocks, L2-Hys."""

import numpy as np
from numba import njit

from streetnet_platform.common.arrays import Array
from streetnet_platform.features.extractor import Extractor, grey

CELL_PX = 8
DIRECTIONS = 9
EDGES_RAD = np.arange(1, DIRECTIONS) * np.pi / DIRECTIONS
COS, SIN = np.cos(EDGES_RAD).astype(np.float32), np.sin(EDGES_RAD).astype(np.float32)


class Hog(Extractor):
    def describe(self, pixels: Array) -> Array:
        return hog(grey(pixels))


def hog(images: Array) -> Array:
    """Descriptors of (n, h, w) grey bytes. They equal scikit-image's, which OpenCV's do not."""
    return _blocks(_cells(images)).reshape(len(images), -1)


@njit(cache=True)
def _cells(images: Array) -> Array:
    count, height, width = images.shape
    cells = np.zeros((count, height // CELL_PX, width // CELL_PX, DIRECTIONS), np.float32)
    down, across = np.zeros(width, np.float32), np.zeros(width, np.float32)
    strength, direction = np.zeros(width, np.float32), np.zeros(width, np.uint32)
    for number in range(count):
        image = images[number]
        for y in range(height // CELL_PX * CELL_PX):
            inner = 0 < y < height - 1
            above, row, below = image[y - inner], image[y], image[y + inner]
            for x in range(width):
                down[x] = np.float32(below[x]) - np.float32(above[x])
            for x in range(width - 2):
                across[x + 1] = np.float32(row[x + 2]) - np.float32(row[x])
            for x in range(width):
                # Counting the bin edges that a gradient has passed is much quicker than atan2.
                flip = (down[x] < 0) | ((down[x] == 0) & (across[x] < 0))
                dy, dx = abs(down[x]), -across[x] if flip else across[x]
                passed = 0
                for edge in range(DIRECTIONS - 1):
                    passed += dy * COS[edge] > dx * SIN[edge]
                direction[x], strength[x] = passed, np.sqrt(dx * dx + dy * dy)
            histograms = cells[number, y // CELL_PX]
            for x in range(width // CELL_PX * CELL_PX):
                histograms[x // CELL_PX, direction[x]] += strength[x]
    return cells


@njit(cache=True, fastmath=True)
def _blocks(cells: Array) -> Array:
    count, rows, columns, _ = cells.shape
    flat, pair = cells.reshape(count, rows, -1), 2 * DIRECTIONS
    blocks = np.empty((count, rows - 1, columns - 1, 2 * pair), np.float32)
    for number, row, column in np.ndindex(count, rows - 1, columns - 1):
        block = blocks[number, row, column]
        for entry in range(pair):
            block[entry] = flat[number, row, column * DIRECTIONS + entry]
            block[pair + entry] = flat[number, row + 1, column * DIRECTIONS + entry]
        for ceiling in (np.float32(0.2), np.float32(1)):
            energy = np.float32(1e-10)
            for entry in range(2 * pair):
                energy += block[entry] ** 2
            scale = np.float32(1) / np.sqrt(energy)
            for entry in range(2 * pair):
                block[entry] = min(block[entry] * scale, ceiling)
    return blocks
