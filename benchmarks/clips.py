"""`python -m benchmarks.clips FOLDER`: test clips from runs of neighbouring Cambridge photos.

A clip shows four panoramas in a row, facing one way. No panorama is in two runs.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.harness import DATA
from streetnet_platform.common.geometry import distance_km

PHOTOS = DATA / "photos/cambridge"
RUN_LENGTH, MAX_STEP_KM = 4, 0.02
FRAMES_PER_PHOTO, FRAMES_PER_S = 6, 12


def write_clip(path: Path, frames: Iterable[Image.Image], size: tuple[int, int]) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", FRAMES_PER_S, {"preset": "veryfast"})
        stream.cctx.width, stream.cctx.height = size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


def runs(positions: np.ndarray) -> Iterator[list[int]]:
    apart_km = distance_km(positions[:, None], positions[None])
    free = np.ones(len(positions), bool)
    while free.any():
        run = [int(free.argmax())]
        free[run[0]] = False
        while (
            len(run) < RUN_LENGTH
            and (steps := np.where(free, apart_km[run[-1]], 1)).min() < MAX_STEP_KM
        ):
            run.append(int(steps.argmin()))
            free[run[-1]] = False
        if len(run) == RUN_LENGTH:
            yield run


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    photos, rows = pd.read_csv(PHOTOS / "photos.csv"), []
    places = photos.groupby("panorama")[["latitude", "longitude"]].first()
    files = photos.pivot(index="panorama", columns="heading", values="file")
    for number, run in enumerate(runs(places.to_numpy())):
        for heading, names in files.iloc[run].items():
            name = f"{number}-{heading}.{'mov' if number % 2 else 'mp4'}"
            stills = [Image.open(PHOTOS / file) for file in names]
            frames = (still for still in stills for _ in range(FRAMES_PER_PHOTO))
            write_clip(folder / name, frames, tuple(side // 2 * 2 for side in stills[0].size))
            rows.append({"file": name, **places.iloc[run].mean(), "run": number})
    pd.DataFrame(rows).to_csv(folder / "photos.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
