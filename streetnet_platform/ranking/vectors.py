"""What the rankers share that read one vector per image."""

import numpy as np

from streetnet_platform.common.arrays import Floats
from streetnet_platform.features.sift import bag_of_words, learn_vocabulary
from streetnet_platform.ranking.ranker import Ranker, Views


class VectorRanker(Ranker):
    """SIFT descriptors become a bag of words, whose vocabulary is learned from training images."""

    @property
    def _words(self) -> int | None:
        return getattr(self.options, "words", None)

    def learn_vectors(self, views: Views) -> Floats:
        if self._words:
            self.vocabulary_ = learn_vocabulary(views.features, self._words, self.seed)
        return self.vectors(views)

    def vectors(self, views: Views) -> Floats:
        if not self._words:
            return views.features.load()
        return np.vstack(
            [bag_of_words(each, self.vocabulary_) for each in views.features.batches()]
        )
