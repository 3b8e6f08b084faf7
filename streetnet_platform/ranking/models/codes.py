"""`geoprior-codes`: crime ranked from the geolocation paper's sparse codes."""

from typing import Self

import numpy as np

from streetnet_platform.common.arrays import Floats
from streetnet_platform.common.state import State
from streetnet_platform.errors import NotRunError, TooFewPhotosError
from streetnet_platform.geolocation.coding.hierarchy import Encoder
from streetnet_platform.geolocation.coding.prior import GeometricPrior
from streetnet_platform.ranking.models.least_squares import LeastSquares
from streetnet_platform.ranking.ranker import Views
from streetnet_platform.settings.geolocation import CODE_OPTIONS, GeolocationSettings

PHOTOS_AT_ONCE = 2000


class GeoPriorCodes(LeastSquares):
    """The prior and the dictionaries see the training images alone. Answers need no position."""

    encoder: Encoder

    @property
    def coding(self) -> GeolocationSettings:
        return GeolocationSettings(**self.options.model_dump(include=CODE_OPTIONS), seed=self.seed)

    def learn_vectors(self, views: Views) -> Floats:
        positions = np.column_stack([views.latitude, views.longitude])
        try:
            self.encoder = Encoder.learned(views.features.load(), positions, self.coding)
        except TooFewPhotosError as reason:
            raise NotRunError(str(reason).split(".")[0]) from None
        self.prior_centre_, self.prior_axes_ = self.encoder.prior.centre_, self.encoder.prior.axes_
        self.first_atoms_ = self.encoder.first.components_
        self.second_atoms_ = self.encoder.second.components_
        return self.vectors(views)

    def vectors(self, views: Views) -> Floats:
        batches = views.features.batches(PHOTOS_AT_ONCE)
        return np.vstack([self.encoder.encode(batch).pooled() for batch in batches])

    def restore(self, state: State) -> Self:
        super().restore(state)
        self.encoder = Encoder.on(
            GeometricPrior.of(self.prior_centre_, self.prior_axes_), self.coding
        )
        self.encoder.first.use(self.first_atoms_)
        self.encoder.second.use(self.second_atoms_)
        return self
