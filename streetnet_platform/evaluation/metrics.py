"""The paper's ranking metrics (section 5.3), each averaged over every order of tied types."""

import numpy as np
from scipy.stats import rankdata

from streetnet_platform.common.arrays import Floats, Ints

CUTOFFS = (3, 5, 7)


def ranking_metrics(shares: Floats, scores: Floats) -> dict[str, float | None]:
    """Means over the images of (n, types) arrays. P@k is None unless k is below the type count.

    Images with no crime at all have no right order, and are left out.
    """
    scored = shares.sum(axis=1) > 0
    shares, scores = shares[scored], scores[scored]
    n_types = shares.shape[1]
    true_ranks, predicted_ranks = _rank_ranges(shares), _rank_ranges(scores)
    gains = 2.0**shares - 1  # Equation 11

    def ndcg(k: int) -> float:
        discounts = np.where(np.arange(n_types) < k, 1 / np.log2(np.arange(n_types) + 2), 0)
        achieved = (gains * _expected(discounts, predicted_ranks)).sum(axis=1)
        return float(np.mean(achieved / (gains * _expected(discounts, true_ranks)).sum(axis=1)))

    def precision(k: int) -> float:
        in_top = (np.arange(n_types) < k).astype(float)
        both = _expected(in_top, true_ranks) * _expected(in_top, predicted_ranks)
        return float(both.sum(axis=1).mean() / k)

    precisions = {k: precision(k) for k in range(1, n_types + 1)}
    return {
        **{f"ndcg_{k}": ndcg(k) for k in CUTOFFS},
        **{f"p_{k}": precisions[k] if k < n_types else None for k in CUTOFFS},
        "map": float(np.mean(list(precisions.values()))),  # Equation 12
    }


def _rank_ranges(values: Floats) -> tuple[Ints, Ints]:
    """The first rank, from 0, and one past the last that each type shares with its ties."""
    ranks = rankdata(-values, "min", axis=1), rankdata(-values, "max", axis=1)
    return ranks[0].astype(np.int64) - 1, ranks[1].astype(np.int64)


def _expected(by_rank: Floats, ranks: tuple[Ints, Ints]) -> Floats:
    first, past = ranks
    running = np.concatenate([[0], np.cumsum(by_rank)])
    return np.asarray((running[past] - running[first]) / (past - first))
