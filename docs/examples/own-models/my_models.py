"""One plug-in of each kind. docs/your-own-models.md explains them."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.preprocessing import normalize

from streetnet_platform import (
    Extractor,
    FetchedImage,
    FoundImages,
    Locator,
    Provider,
    Ranker,
    as_shares,
)


class Forest(RandomForestRegressor):
    """Any scikit-learn regressor is a model."""


class NearestLooks(Ranker):
    """Answers with the pooled crimes of the training images that look most alike."""

    def __init__(self, neighbours=20):
        self.neighbours = neighbours

    def fit(self, views, counts, validation):
        self.looks_, self.counts_ = normalize(views.features.load()), counts
        return self

    def predict(self, views):
        similarity = normalize(views.features.load()) @ self.looks_.T
        nearest = np.argsort(-similarity, axis=1)[:, : self.neighbours]
        return as_shares(self.counts_[nearest].sum(axis=1))


class Colours(Extractor):
    """The mean colour of each cell of a 4×4 grid."""

    def describe(self, pixels):
        count, side = pixels.shape[:2]
        cells = pixels.reshape(count, 4, side // 4, 4, side // 4, 3)
        return cells.mean(axis=(2, 4)).reshape(count, -1) / 255


class CentredCosine(Locator):
    """The most similar photo, once what all photos have in common is taken away."""

    def learn(self, photos, positions, groups):
        self.centre_ = photos.features.mean(axis=0)

    def embed(self, photos):
        return normalize(photos.features - self.centre_)

    def similarity(self, photos):
        return self.embed(photos) @ self.gallery_.T


class Archive(Provider):
    """The pictures in archive/photos.csv, wherever the viewpoints are."""

    folder = Path(__file__).parent / "archive"

    def find(self, viewpoints, records_middle):
        listed = pd.read_csv(self.folder / "photos.csv")
        ids = listed["file"].str.removesuffix(".jpg")
        images = listed.assign(image_id=ids, reference=listed["file"], captured=records_middle)
        return FoundImages(images)

    def fetch(self, images):
        for image in images.itertuples():
            yield FetchedImage(image.image_id, (self.folder / image.reference).read_bytes())
