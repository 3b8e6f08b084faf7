"""The paper's locator for several modalities (section 2.3)."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from streetnet_platform.common.arrays import Array, Floats, Ints
from streetnet_platform.geolocation.coding.cells import LocationCells
from streetnet_platform.geolocation.coding.hierarchy import Codes
from streetnet_platform.geolocation.entries import Entries
from streetnet_platform.geolocation.locator import Locator
from streetnet_platform.geolocation.locators.paper import (
    SVM_VECTORS,
    agreement,
    fit_svm,
    label_vectors,
    sample_codes,
)
from streetnet_platform.geolocation.multimodal.alignment import (
    best_maps,
    class_terms,
    topology_term,
)
from streetnet_platform.settings.catalogue import MODALITIES

GRAPH_VECTORS = 3000
DIMENSIONS_PER_CELL = 2


class AlignedLabelVectors(Locator):
    """Every modality's codes map into one space, where one SVM gives them their classes.

    Two rows compare by their label vectors in the modalities that they share. With none shared,
    they compare by how often each class comes up.
    """

    READS = MODALITIES

    def learn(self, photos: Entries, positions: Floats, groups: Array) -> None:
        cell = LocationCells(self.n_cells, self.cells).fit(positions).labels_
        seed = self.random_state
        rows = {modality: photos.rows_with([modality]) for modality in photos.has}
        parts = [(photos.codes[modality].take(own), cell[own]) for modality, own in rows.items()]
        maps = align(parts, DIMENSIONS_PER_CELL * self.n_cells, seed)
        latent, classes = [], []
        for (codes, cells), mapping in zip(parts, maps, strict=True):
            vectors, photo = sample_codes(codes, SVM_VECTORS // len(parts), seed)
            latent.append(vectors @ mapping)
            classes.append(cells[photo])
        joint = np.vstack(latent)
        centre, scale = joint.mean(axis=0), np.sqrt(joint.var(axis=0).sum()) + 1e-30
        weights, offsets = fit_svm((joint - centre) / scale, np.concatenate(classes))
        self.offsets_ = (offsets - centre @ weights / scale).astype(np.float32)
        self.weights_ = {
            modality: (mapping @ weights / scale).astype(np.float32)
            for modality, mapping in zip(rows, maps, strict=True)
        }

    def _labels(self, photos: Entries) -> dict[str, Array]:
        return {
            modality: label_vectors(photos.codes[modality], self.weights_[modality], self.offsets_)
            for modality, has in photos.has.items()
            if has.any()
        }

    def _class_shares(self, photos: Entries, labels: dict[str, Array]) -> Floats:
        counts = np.zeros((len(photos), len(self.offsets_)), np.float32)
        for modality, vectors in labels.items():
            weight = photos.has[modality][:, None] / vectors.shape[1]
            np.add.at(counts, (np.arange(len(photos))[:, None], vectors), weight)
        return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9))

    def embed(self, photos: Entries) -> Array:
        self.galleries_, self.present_ = self._labels(photos), dict(photos.has)
        return self._class_shares(photos, self.galleries_)

    def similarity(self, photos: Entries) -> Floats:
        labels = self._labels(photos)
        total, shared = np.zeros((2, len(photos), len(self.gallery_)), np.float32)
        for modality, vectors in labels.items():
            both = photos.has[modality][:, None] & self.present_[modality]
            total += both * agreement(vectors, self.galleries_[modality])
            shared += both
        # The agreement to expect of two vectors whose entries are in no common order.
        unordered = self._class_shares(photos, labels) @ self.gallery_.T
        return np.where(shared > 0, total / np.maximum(shared, 1), unordered)


def align(parts: Sequence[tuple[Codes, Ints]], dimensions: int, seed: int) -> list[Floats]:
    """A map into the latent space for each modality, given its codes and its rows' classes."""
    n_classes = max(classes.max() for _, classes in parts) + 1
    sizes = np.sum([np.bincount(k, minlength=n_classes) * c.columns.shape[1] for c, k in parts], 0)
    same, different = class_terms([_with_classes(*part) for part in parts], sizes)
    topology, weight = topology_term([sample_codes(c, GRAPH_VECTORS, seed)[0] for c, _ in parts])
    # The sample's graph has far fewer pairs than A, so it is scaled to the same total weight.
    together = same + topology * (sizes.astype(float) ** 2).sum() / max(weight, 1e-30)
    maps = best_maps(together, different, dimensions)
    return np.split(maps, np.cumsum([codes.width for codes, _ in parts])[:-1])


def _with_classes(codes: Codes, classes: Ints) -> Iterator[tuple[sparse.csr_array, Ints]]:
    done = 0
    for batch in codes.batches():
        yield batch.matrix(), classes[done : done + len(batch)].repeat(batch.columns.shape[1])
        done += len(batch)
