"""Which images each process trains on at each step."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streetnet_platform.common.arrays import Ints


@dataclass(frozen=True)
class BatchPlan:
    """Every row comes once an epoch. A step's rows depend on its number alone, so it can resume.

    `batch_size` counts the images of all the ranks together.
    """

    rows: Ints
    shard: Ints  # of each row
    batch_size: int
    seed: int
    rank: int = 0
    ranks: int = 1

    @property
    def steps_per_epoch(self) -> int:
        most = len(self.rows) // (2 * self.ranks)  # batch normalisation needs two images
        return max(1, min(round(len(self.rows) / self.batch_size), most))

    def epoch(self, number: int) -> list[Ints]:
        """Each rank reads its own run of shards, drawn anew each epoch."""
        rng = np.random.default_rng([self.seed, number])
        by_shard = np.argsort(rng.permutation(self.shard.max() + 1)[self.shard], kind="stable")
        own = np.array_split(self.rows[by_shard], self.ranks)[self.rank]
        return np.array_split(rng.permutation(own), self.steps_per_epoch)

    def from_step(self, step: int) -> Iterator[Ints]:
        first, done = divmod(step, self.steps_per_epoch)
        batches = itertools.chain.from_iterable(map(self.epoch, itertools.count(first)))
        return itertools.islice(batches, done, None)
