"""Upright SIFT keypoints, squeezed to 40 bytes each, and counting those that two photos share."""

import cv2
import numpy as np
from numba import njit

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.common.threads import on_all_cores
from streetnet_platform.features.extractor import Extractor, grey

MAX_KEYPOINTS = 300
DESCRIPTOR_WORDS = 4
RATIO = 0.85
TOLERANCE_PX = 8
# Any three pairs fit an affine map, so only those beyond them are evidence.
FREE_PAIRS = 3


class Keypoints(Extractor):
    def describe(self, pixels: Array) -> Array:
        """(n, 300, 5) words: two bits per descriptor entry, then x and y as two float32."""
        return np.stack(on_all_cores(_keypoints, grey(pixels)))


def _keypoints(image: Array) -> Array:
    detector = cv2.SIFT.create(MAX_KEYPOINTS, contrastThreshold=0.02)
    described = np.zeros((MAX_KEYPOINTS, DESCRIPTOR_WORDS + 1), np.uint64)
    # Street photos are upright, and a fixed angle tells features apart better.
    places = sorted({(*point.pt, point.size, point.octave) for point in detector.detect(image)})
    upright = [cv2.KeyPoint(x, y, size, 0, 0, int(octave)) for x, y, size, octave in places]
    if upright := upright[:MAX_KEYPOINTS]:
        points, descriptors = detector.compute(image, upright)
        levels = np.sort(descriptors, axis=1)[:, [64, 96], None]
        bits = np.packbits(descriptors[:, None] > levels, axis=2).reshape(len(points), -1)
        xy = np.array([point.pt for point in points], np.float32)
        described[: len(points)] = np.hstack([bits.view(np.uint64), xy.view(np.uint64)])
    return described


def shared_keypoints(query: Array, other: Array) -> int:
    """How many matched keypoints agree on one affine map between the two photos."""
    pairs = _mutual_matches(query, other)
    if len(pairs) <= FREE_PAIRS:
        return 0
    _, agree = cv2.estimateAffine2D(
        _positions(query[pairs[:, 0]]),
        _positions(other[pairs[:, 1]]),
        ransacReprojThreshold=TOLERANCE_PX,
        maxIters=100,
        refineIters=0,
    )
    return 0 if agree is None else max(int(agree.sum()) - FREE_PAIRS, 0)


def _positions(keypoints: Array) -> Floats:
    return np.ascontiguousarray(keypoints[:, DESCRIPTOR_WORDS:]).view(np.float32)


@njit(cache=True, inline="always")
def _bits_set(word: np.uint64) -> np.uint64:
    """The compiler turns this into one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@njit(cache=True, nogil=True)
def _mutual_matches(first: Array, second: Array) -> Ints:
    """Pairs that are each other's nearest by Hamming distance, and clearly nearer than the next."""
    n_first, n_second = np.count_nonzero(first[:, -1]), np.count_nonzero(second[:, -1])
    columns = np.ascontiguousarray(second[:n_second].T)
    distances = np.zeros(n_second, np.int64)
    closest, choice = np.full(n_second, 1 << 30), np.full(n_first, -1)
    for one in range(n_first if n_second > 1 else 0):
        distances[:] = 0
        for word in range(DESCRIPTOR_WORDS):
            own, theirs = first[one, word], columns[word]
            for two in range(n_second):
                distances[two] += np.int64(_bits_set(own ^ theirs[two]))
        # The low bits carry the keypoint's number, so that a plain minimum finds it too.
        best = runner_up = 1 << 30
        for two in range(n_second):
            best = min(best, distances[two] << 10 | two)
            closest[two] = min(closest[two], distances[two] << 10 | one)
        distances[best & 1023] = 1 << 20
        for two in range(n_second):
            runner_up = min(runner_up, distances[two])
        if best >> 10 < RATIO**2 * runner_up:
            choice[one] = best & 1023
    kept = np.array(
        [one for one in range(n_first) if choice[one] >= 0 and closest[choice[one]] & 1023 == one],
        np.int64,
    )
    return np.column_stack((kept, choice[kept]))
