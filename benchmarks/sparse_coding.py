"""OMP and dictionary learning on patches of real photos: d = 100, 512 atoms, 8 non-zeros."""

from collections.abc import Callable, Iterator

import numpy as np
import spams
from PIL import Image
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.preprocessing import normalize

from benchmarks.harness import DATA, Comparison, timed
from streetnet_platform.common.arrays import Floats
from streetnet_platform.geolocation.coding.ksvd import KSvd, as_sparse
from streetnet_platform.geolocation.coding.omp import omp

ATOMS, NON_ZEROS = 512, 8


def run() -> Iterator[Comparison]:
    signals = _patches()
    atoms = KSvd(ATOMS, NON_ZEROS).fit(signals[:30_000]).components_
    yield _coding(signals, atoms, target=3)
    yield _coding(signals[:2000], atoms, target=2)
    yield _learning(signals[:30_000], signals[-20_000:])


def _patches() -> Floats:
    paths = sorted(DATA.glob("photos/raleigh/*.jpg"))[:1100]
    greys = (np.asarray(Image.open(path).convert("L"), np.float32) for path in paths)
    cut = [extract_patches_2d(grey, (10, 10), max_patches=100, random_state=0) for grey in greys]
    patches = np.vstack(cut).reshape(-1, 100)
    patches = patches[patches.std(axis=1) > 1]
    patches -= patches.mean(axis=1, keepdims=True)
    return np.random.default_rng(0).permutation(normalize(patches))[:100_000]


def _residual(signals: Floats, atoms: Floats) -> float:
    codes = as_sparse(*omp(signals, atoms, NON_ZEROS), ATOMS)
    return float(((signals - codes @ atoms) ** 2).sum(axis=1).mean())


def _coding(signals: Floats, atoms: Floats, target: float) -> Comparison:
    ours_s, _ = timed(lambda: omp(signals, atoms, NON_ZEROS))
    trials = []
    for kind in (np.float32, np.float64):
        arrays = [np.asfortranarray(array.T, kind) for array in (signals, atoms)]
        seconds, codes = timed(lambda arrays=arrays: spams.omp(*arrays, L=NON_ZEROS))
        residual = ((signals - codes.T @ atoms) ** 2).sum(axis=1).mean()
        # In float32 it can return nothing but zeros, and that is not a result to time.
        if abs(residual / _residual(signals, atoms) - 1) < 1e-3:
            trials.append((seconds, f"SPAMS, {kind.__name__}"))
    peer_s, peer = min(trials)
    return Comparison(f"OMP of {len(signals):,} signals", peer, ours_s, peer_s, target)


def _learning(signals: Floats, held_out: Floats) -> Comparison:
    """Each peer makes one pass. We must reach the held-out residual of the faster."""
    batches = len(signals) // 512
    columns = np.asfortranarray(signals.T, np.float64)
    online = MiniBatchDictionaryLearning(
        ATOMS, alpha=0.1, max_iter=1, batch_size=512, random_state=0
    )
    peers: dict[str, Callable[[], Floats]] = {
        "SPAMS": lambda: (
            spams.trainDL(
                columns,
                K=ATOMS,
                mode=3,
                lambda1=NON_ZEROS,
                batchsize=512,
                iter=batches,
                verbose=False,
            ).T
        ),
        "scikit-learn": lambda: online.fit(signals).components_,
    }
    trials = {name: timed(learn, repeats=1) for name, learn in peers.items()}
    peer, (peer_s, atoms) = min(trials.items(), key=lambda trial: trial[1][0])
    goal = _residual(held_out, normalize(atoms))
    for passes in range(1, 30):
        learner = KSvd(ATOMS, NON_ZEROS, passes)
        ours_s, learned = timed(lambda learner=learner: learner.fit(signals), repeats=2)
        if _residual(held_out, learned.components_) <= goal:
            return Comparison(f"Learn a dictionary to residual {goal:.3f}", peer, ours_s, peer_s, 2)
    raise AssertionError(f"K-SVD never reached {peer}'s residual of {goal}")
