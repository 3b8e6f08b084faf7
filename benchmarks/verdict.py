"""`python -m benchmarks.verdict`: how often "the photo helps" is claimed, and intervals cover.

An interval covers if it holds the mean figure of all the towns of its kind.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.towns import ON_HISTORY, ON_TOP, TownKind
from streetnet_platform.evaluation.paired import Contributions

# The test was designed on other towns than these.
FIRST_SEED = 1000
# Kind of town, how many, and the share of claims that it must stay within.
CASES = [
    *((TownKind(drift_m), 200, (0, 0.05)) for drift_m in (500, 1000, 2000)),
    (TownKind(2000, telling=True), 200, (0, 0.05)),
    (TownKind(500, linked=True), 200, (0.6, 1)),
    (TownKind(2000, linked=True), 200, (0, 1)),
    (TownKind(500, model="network"), 40, (0, 0.05)),
    (TownKind(2000, model="network"), 40, (0, 0.05)),
    (TownKind(500, linked=True, model="network"), 40, (0.6, 1)),
    (TownKind(500, model=ON_TOP), 100, (0, 0.05)),
    (TownKind(2000, model=ON_TOP), 100, (0, 0.05)),
    (TownKind(2000, telling=True, model=ON_TOP), 100, (0, 0.05)),
    (TownKind(500, linked=True, model=ON_TOP), 100, (0.5, 1)),
    (TownKind(2000, telling=True, model=ON_HISTORY), 100, (0, 0.05)),
]


# The ridge is compared with each rival in each of these kinds of town.
PAIRED = [TownKind(500, linked=True), TownKind(2000), TownKind(2000, telling=True)]
RIVALS, PAIRED_TOWNS = ("neighbours", "fixed ridge"), 100


def _link(kind: TownKind) -> str:
    return "real" if kind.linked else "none, the look tells the place" if kind.telling else "none"


def _paired_lines(kind: TownKind) -> Iterator[str]:
    def scored(model: str) -> list:
        towns = range(FIRST_SEED, FIRST_SEED + PAIRED_TOWNS)
        return [replace(kind, model=model).scores(seed)["contributions"] for seed in towns]

    ridges = scored("ridge")
    for rival in RIVALS:
        value, low, high = np.transpose(
            list(map(Contributions.minus, ridges, scored(rival), strict=True))
        )
        covered = (low <= value.mean()) & (value.mean() <= high)
        figures = f"{PAIRED_TOWNS} | {value.mean():z.2f} | {covered.mean():.0%}"
        yield f"| {rival} | {_link(kind)} | {kind.drift_m / 1000:g} km | {figures} |"


def main() -> None:
    print("| Model | Link | Drift | Towns | Claims | Mean gain | Gain covered | Skill covered |")
    print("|---" * 8 + "|")
    missed = False
    for kind, count, (least, most) in CASES:
        towns = pd.DataFrame(kind.scores(FIRST_SEED + number) for number in range(count))
        claims = towns["photo_helps"].mean()
        missed |= not least <= claims <= most
        covered = [
            ((towns[f"{name}_low"] <= mean) & (mean <= towns[f"{name}_high"])).mean()
            for name, mean in towns[["gain", "skill"]].mean().items()
        ]
        cells = [
            kind.model,
            _link(kind),
            *(
                f"{kind.drift_m / 1000:g} km",
                count,
                f"{claims:.1%}",
                f"{towns['gain'].mean():z.2f}",
            ),
            *(f"{share:.0%}" for share in covered),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print("\n| Rival | Link | Drift | Towns | Mean difference | Covered |\n" + "|---" * 6 + "|")
    for kind in PAIRED:
        print(*_paired_lines(kind), sep="\n", flush=True)
    sys.exit("A share of claims is out of bounds." if missed else 0)


if __name__ == "__main__":
    with threadpool_limits(1):  # the matrices are small
        main()
