"""SIFT descriptors, and the bag of words that a model learns from its own training images."""

import cv2
import numpy as np
from sklearn.cluster import MiniBatchKMeans

from streetnet_platform.common.arrays import Array, Floats
from streetnet_platform.features.extractor import Extractor, grey
from streetnet_platform.features.store import FeatureRows

MAX_KEYPOINTS = 128
VOCABULARY_IMAGES = 300


class Sift(Extractor):
    def describe(self, pixels: Array) -> Array:
        """The strongest descriptors of each image, as (n, 128, 128) bytes padded with zeros."""
        detector = cv2.SIFT.create(MAX_KEYPOINTS)
        described = np.zeros((len(pixels), MAX_KEYPOINTS, 128), np.uint8)
        for row, image in zip(described, grey(pixels), strict=True):
            if (found := detector.detectAndCompute(image, None)[1]) is not None:
                found = np.unique(found, axis=0)[:MAX_KEYPOINTS]  # threads return any order
                row[: len(found)] = found
        return described


def learn_vocabulary(descriptors: FeatureRows, words: int, seed: int) -> Floats:
    rows = np.random.default_rng(seed).permutation(len(descriptors))[:VOCABULARY_IMAGES]
    sample = descriptors.take(rows).load().reshape(-1, 128)
    sample = sample[sample.any(axis=1)].astype(np.float32)
    if len(sample) <= words:
        return np.vstack([sample, np.zeros((1, 128), np.float32)])
    clusters = MiniBatchKMeans(words, init="random", n_init=1, max_iter=5, random_state=seed)
    return np.asarray(clusters.fit(sample).cluster_centers_)


def bag_of_words(descriptors: Array, vocabulary: Floats) -> Floats:
    """Square roots of each image's word frequencies: unit vectors, or zero with no keypoints."""
    image, slot = np.nonzero(descriptors.any(axis=2))
    closeness = descriptors[image, slot].astype(np.float32) @ vocabulary.T
    word = (closeness - (vocabulary**2).sum(axis=1) / 2).argmax(axis=1)
    shape = (len(descriptors), len(vocabulary))
    counts = np.bincount(np.ravel_multi_index((image, word), shape), minlength=np.prod(shape))
    counts = counts.reshape(shape)
    return np.asarray(
        np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)), np.float32
    )
