"""The paper's five descriptors of a video frame. docs/modalities.md lists our changes."""

import cv2
import numpy as np
from scipy import fft
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.features.extractor import Extractor

BLOCK_PX = 4
ROOT_2 = np.sqrt(2)
# On a block's four quarters: vertical, horizontal, 45°, 135° and undirected edges.
EDGE_FILTERS = np.array(
    [
        [1, -1, 1, -1],
        [1, 1, -1, -1],
        [ROOT_2, 0, 0, -ROOT_2],
        [0, ROOT_2, -ROOT_2, 0],
        [2, -2, -2, 2],
    ],
    np.float32,
)
MIN_EDGE, MIN_CEDD_EDGE = 11, 14
# A direction counts in CEDD where its response is this share of the strongest.
CEDD_SHARES = np.array([0.98, 0.98, 0.98, 0.98, 0.68])
# Where red, orange, yellow, green, cyan, blue and magenta end.
HUE_EDGES_DEG = (8, 42, 78, 155, 205, 278, 322)
COLOURS = 24
FCTH_RAMP = (10, 45)
SCALABLE_COEFFICIENTS = 64
ZIGZAG = ([0, 0, 1, 2, 1, 0], [0, 1, 0, 0, 1, 2])


class Mpeg7(Extractor):
    def describe(self, pixels: Array) -> Array:
        """Each descriptor has unit length, so that none drowns the others."""
        quarters, colour = block_quarters(pixels), block_colours(pixels)
        parts = (
            np.sqrt(cedd(quarters, colour)),
            scalable_colour(pixels),
            np.sqrt(edge_histogram(quarters)),
            np.sqrt(fcth(quarters, colour)),
            colour_layout(pixels),
        )
        return np.hstack([normalize(part) for part in parts], dtype=np.float32)


def _converted(pixels: Array, code: int, side: int) -> Array:
    """Shrunk to `side` by averaging, in another colour space."""
    small = [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) for image in pixels]
    return cv2.cvtColor(np.vstack(small), code).reshape(len(pixels), side, side, -1)


def block_quarters(pixels: Array) -> Floats:
    """(n, blocks, blocks, 4): the mean light of each block's quarters, row by row."""
    blocks = pixels.shape[1] // BLOCK_PX
    light = _converted(pixels, cv2.COLOR_RGB2GRAY, 2 * blocks).astype(np.float32)
    return light.reshape(-1, blocks, 2, blocks, 2).swapaxes(2, 3).reshape(-1, blocks, blocks, 4)


def block_colours(pixels: Array) -> Ints:
    """One of 24 per block: white, grey, black, then seven hues, each light, plain or dark."""
    hsv = _converted(pixels, cv2.COLOR_RGB2HSV, pixels.shape[1] // BLOCK_PX).astype(np.int16)
    half_hue_deg, saturation, value = np.moveaxis(hsv, 3, 0)
    hue = np.digitize(2 * half_hue_deg, HUE_EDGES_DEG) % len(HUE_EDGES_DEG)
    shade = np.where(value < 128, 2, saturation >= 128)
    return np.select([value < 42, saturation < 42], [2, value < 200], 3 + 3 * hue + shade)


def _by_colour(textures: Floats, colour: Ints) -> Floats:
    """The share of blocks with each texture and colour."""
    count = len(colour)
    members = np.eye(COLOURS, dtype=np.float32)[colour.reshape(count, -1)]
    joint = textures.reshape(count, members.shape[1], -1).swapaxes(1, 2) @ members
    return np.asarray(joint.reshape(count, -1) / members.shape[1])


def cedd(quarters: Floats, colour: Ints) -> Floats:
    """Colour and edge directivity: five kinds of edge, or none, by 24 colours."""
    responses = np.abs(quarters @ EDGE_FILTERS.T)
    strongest = responses.max(axis=3, keepdims=True)
    edges = (responses >= CEDD_SHARES * strongest) & (strongest >= MIN_CEDD_EDGE)
    return _by_colour(np.concatenate([edges, strongest < MIN_CEDD_EDGE], 3, dtype="f4"), colour)


def fcth(quarters: Floats, colour: Ints) -> Floats:
    """Fuzzy colour and texture: low or high in each of three Haar bands, by 24 colours."""
    bands = np.abs(quarters @ np.sign(EDGE_FILTERS[[0, 1, 4]]).T) / 2
    high = np.interp(bands, FCTH_RAMP, (0, 1)).astype(np.float32)
    across, down, diagonal = np.moveaxis(np.stack([1 - high, high], axis=-1), 3, 0)
    textures = across[..., None, None] * down[..., None, :, None] * diagonal[..., None, None, :]
    return _by_colour(textures, colour)


def edge_histogram(quarters: Floats) -> Floats:
    """The share of blocks with each of five kinds of edge, on a 4×4 grid."""
    responses = np.abs(quarters @ EDGE_FILTERS.T)
    edges = np.eye(5)[responses.argmax(axis=3)] * (responses.max(axis=3) >= MIN_EDGE)[..., None]
    side = edges.shape[1] // 4
    return np.asarray(edges.reshape(-1, 4, side, 4, side, 5).mean(axis=(2, 4)).reshape(-1, 80))


def scalable_colour(pixels: Array) -> Floats:
    """The coarsest Haar coefficients of a 16×4×4 histogram in HSV."""
    hsv = _converted(pixels, cv2.COLOR_RGB2HSV_FULL, pixels.shape[1] // 2)
    bins = (hsv[..., 1] >> 6 << 6) | (hsv[..., 2] >> 6 << 4) | (hsv[..., 0] >> 4)
    sums = np.sqrt([np.bincount(image.ravel(), minlength=256) / image.size for image in bins])
    details: list[Floats] = []
    while sums.shape[1] > 1:
        details.insert(0, (sums[:, ::2] - sums[:, 1::2]) / ROOT_2)
        sums = (sums[:, ::2] + sums[:, 1::2]) / ROOT_2
    return np.hstack([sums, *details])[:, :SCALABLE_COEFFICIENTS]


def colour_layout(pixels: Array) -> Floats:
    """The first six cosine coefficients of an 8×8 picture's light, and three of each chroma."""
    small = _converted(pixels, cv2.COLOR_RGB2YCrCb, 8) - 128.0
    first = fft.dctn(small, axes=(1, 2), norm="ortho")[:, ZIGZAG[0], ZIGZAG[1]]
    return np.hstack([first[..., 0], first[:, :3, 2], first[:, :3, 1]])
