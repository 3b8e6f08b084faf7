"""The scene descriptors of im2gps (Hays and Efros, 2008). docs/geolocation.md lists our changes."""

from functools import cache

import cv2
import numpy as np
from scipy import fft

from streetnet_platform.common.arrays import Array, Floats
from streetnet_platform.features.extractor import Extractor

TINY_PX = 8
COLOUR_BINS = (4, 7, 7)
SCALES, ORIENTATIONS, GIST_CELLS = 3, 4, 4
ANGLE_BINS = 18
LENGTH_EDGES = (0.1, 0.15, 0.22, 0.33, 0.5, 0.75)  # as shares of the picture's side


class Im2gps(Extractor):
    def describe(self, pixels: Array) -> Array:
        """Six descriptors, each of unit length so that none drowns the others."""
        rows = []
        for image in pixels:
            lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
            energy = filter_energy(lab)
            parts = (
                _shrunk(lab, TINY_PX) - 128,
                colour_histogram(lab),
                texton_histogram(energy[0]),
                line_histograms(lab[..., 0]),
                gist(energy),
                geometric_layout(image, energy[0]),
            )
            rows.append(np.concatenate([p.ravel() / (np.linalg.norm(p) + 1e-6) for p in parts]))
        return np.array(rows, np.float32)


def _shrunk(image: Array, side: int) -> Array:
    return cv2.resize(image.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)


def colour_histogram(lab: Array) -> Floats:
    limits = ((0, 255), (86, 170), (86, 170))
    pixels = lab.reshape(-1, 3).clip(*np.transpose(limits))
    return np.asarray(np.sqrt(np.histogramdd(pixels, COLOUR_BINS, limits)[0]))


@cache
def _gabor_bank(side: int) -> Floats:
    across, down = np.meshgrid(fft.fftfreq(side), fft.fftfreq(side))
    radius, angle = np.hypot(across, down) + 1e-9, np.arctan2(down, across)
    filters = []
    for scale, orientation in np.ndindex(SCALES, ORIENTATIONS):
        turn = (angle - orientation * np.pi / ORIENTATIONS + np.pi) % (2 * np.pi) - np.pi
        filters.append(np.exp(-3 * np.log(radius * 2**scale / 0.28) ** 2 - 4 * turn**2))
    return np.array(filters, np.float32)


def filter_energy(lab: Array) -> Floats:
    """(channels, filters, side, side) responses to a bank of Gabor filters."""
    spectrum = fft.fft2(np.moveaxis(lab, 2, 0).astype(np.float32))
    return np.asarray(np.abs(fft.ifft2(spectrum[:, None] * _gabor_bank(len(lab)))))


def gist(energy: Floats) -> Floats:
    cell = energy.shape[-1] // GIST_CELLS
    cells = energy.reshape(-1, GIST_CELLS, cell, GIST_CELLS, cell)
    return np.asarray(np.sqrt(cells.mean(axis=(2, 4))))


def texton_histogram(energy: Floats) -> Floats:
    """A texton is the strongest orientation at each scale, or none: 125 in all."""
    by_scale = energy.reshape(SCALES, ORIENTATIONS, -1)
    winners = np.where(by_scale.max(axis=1) > 1.5, by_scale.argmax(axis=1), ORIENTATIONS)
    textons = np.ravel_multi_index(tuple(winners), (ORIENTATIONS + 1,) * SCALES)
    return np.sqrt(np.bincount(textons, minlength=(ORIENTATIONS + 1) ** SCALES))


def line_histograms(light: Array) -> Floats:
    """The angles of straight lines, weighted by length, then their lengths."""
    found = cv2.createLineSegmentDetector().detect(np.ascontiguousarray(light))[0]
    ends = np.zeros((0, 4)) if found is None else found.reshape(-1, 4)
    across, down = (ends[:, 2:] - ends[:, :2]).T / len(light)
    length = np.hypot(across, down)
    angle = (np.arctan2(down, across) / np.pi * ANGLE_BINS).round().astype(int) % ANGLE_BINS
    sizes = np.bincount(np.digitize(length, LENGTH_EDGES), length, len(LENGTH_EDGES) + 1)
    return np.asarray(np.sqrt(np.concatenate([np.bincount(angle, length, ANGLE_BINS), sizes])))


def geometric_layout(image: Array, energy: Floats) -> Floats:
    """(8, 8, 3) chances of ground, vertical surface and sky: rules in place of a trained model.

    Sky is bright or blue, smooth, and open to the top. Ground lacks upright edges, and is open to
    the bottom. The rest stands upright.
    """
    side = 2 * TINY_PX
    red, green, blue = np.moveaxis(_shrunk(image, side), 2, 0)
    rough, upright = _shrunk(energy[:ORIENTATIONS].sum(axis=0), side), _shrunk(energy[0], side)
    skylike = (blue > 120) & (blue >= np.maximum(red, green) - 10) & (rough < 14)
    height = np.linspace(1, 0, side)[:, None]
    sky = np.cumprod(np.where(skylike, 1, 0.5), axis=0) * (height > 0.3)
    ground = (
        np.cumprod(np.where(upright < 3, 1, 0.5)[::-1], axis=0)[::-1] * (height < 0.5) * (1 - sky)
    )
    return _shrunk(np.dstack([ground, 1 - ground - sky, sky]), TINY_PX)
