"""Tags as term numbers, and their topics by probabilistic latent semantic analysis."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numba import njit
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import normalize

from streetnet_platform.common.arrays import Array, Floats, Ints

MAX_TAGS = 75  # Flickr's limit
MAX_TAG_CHARACTERS = 64
NO_TERM = -1
EM_STEPS, FOLD_IN_STEPS = 40, 15
# Added to every count, so that no chance is ever zero.
SMOOTHING = 1e-3


def split_tags(text: str) -> list[str]:
    """Words without case, accents or punctuation. A machine tag, such as geo:lat=1, is dropped."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    words = (
        "".join(c for c in word if unicodedata.category(c)[0] in "LMN")[:MAX_TAG_CHARACTERS]
        for word in re.split(r"[\s,;|#/]+", unicodedata.normalize("NFC", plain))
        if "=" not in word
    )
    return list(dict.fromkeys(filter(None, words)))[:MAX_TAGS]


def with_joined_pairs(words: Sequence[str]) -> list[str]:
    """Photo sites store "new york" as one word."""
    return list(dict.fromkeys([*words, *map("".join, itertools.pairwise(words))]))


def no_terms(rows: int, slots: int = 1) -> Ints:
    return np.full((rows, slots), NO_TERM, np.int32)


def term_matrix(terms: Ints, n_terms: int) -> sparse.csr_array:
    """Ones where a row has one of the first `n_terms` terms."""
    row, slot = np.nonzero((terms != NO_TERM) & (terms < n_terms))
    places = row.astype(np.int32), terms[row, slot]
    return sparse.csr_array((np.ones(len(row), np.float32), places), (len(terms), n_terms))


def tag_similarity(queries: Ints, gallery: Ints, weights: Floats) -> Floats:
    """The cosine between rows of weighted terms."""
    asked, held = (normalize(term_matrix(t, len(weights)) * weights) for t in (queries, gallery))
    return np.asarray((asked @ held.T).toarray(), np.float32)


class TagTopics(BaseEstimator):  # type: ignore[misc]
    """`vocabulary_` numbers the terms, and `word_chances_` (terms, topics) is P(term | topic)."""

    def __init__(self, topics: int = 100, random_state: int = 0) -> None:
        self.topics, self.random_state = topics, random_state

    def number(self, tag_lists: Iterable[Sequence[str]]) -> Self:
        self.vocabulary_: Array = np.unique(np.array([*itertools.chain(*tag_lists)], str))
        return self

    def terms(self, tag_lists: Sequence[Sequence[str]]) -> Ints:
        """A row of term numbers per list, padded with `NO_TERM`. Unknown tags are left out."""
        terms = no_terms(len(tag_lists), max([1, *map(len, tag_lists)]))
        for row, tags in zip(terms, tag_lists, strict=True):
            words = np.array(tags, str)
            places = np.searchsorted(self.vocabulary_, words).clip(max=len(self.vocabulary_) - 1)
            row[: len(tags)] = np.where(self.vocabulary_[places] == words, places, NO_TERM)
        return terms

    def fit(self, terms: Ints, y: None = None) -> Self:
        rng = np.random.default_rng(self.random_state)
        counts = term_matrix(terms, len(self.vocabulary_))
        mix = rng.dirichlet(np.ones(self.topics), len(terms)).astype(np.float32)
        words = normalize(1 + rng.random((counts.shape[1], self.topics), np.float32), "l1", axis=0)
        for _ in range(EM_STEPS):
            surprise = _over_expected(counts, mix, words)
            mix, words = (
                _shares(mix * (surprise @ words), 1),
                _shares(words * (surprise.T @ mix), 0, SMOOTHING / self.topics),
            )
        self.word_chances_ = words
        return self

    def transform(self, terms: Ints) -> Floats:
        """P(topic | row), with the topics held as they are."""
        counts, words = term_matrix(terms, len(self.vocabulary_)), self.word_chances_
        mix = np.full((len(terms), self.topics), 1 / self.topics, np.float32)
        for _ in range(FOLD_IN_STEPS):
            mix = _shares(mix * (_over_expected(counts, mix, words) @ words), 1)
        return mix


def _over_expected(counts: sparse.csr_array, mix: Floats, words: Floats) -> sparse.csr_array:
    """Each count over the model's chance of it, which is all that both halves of EM need."""
    expected = _chances(counts.indptr, counts.indices, mix, words)
    return sparse.csr_array((counts.data / expected, counts.indices, counts.indptr), counts.shape)


@njit(cache=True, fastmath=True)
def _chances(starts: Ints, terms: Ints, mix: Floats, words: Floats) -> Floats:
    chances = np.empty(len(terms), np.float32)
    for row in range(len(mix)):
        for entry in range(starts[row], starts[row + 1]):
            chance = np.float32(0)
            for topic in range(mix.shape[1]):
                chance += mix[row, topic] * words[terms[entry], topic]
            chances[entry] = chance
    return chances


def _shares(amounts: Floats, axis: int, floor: float = SMOOTHING) -> Floats:
    amounts += floor
    amounts /= amounts.sum(axis=axis, keepdims=True)
    return amounts
