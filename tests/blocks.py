"""A town in which each block has its own street front, for the tests of galleries."""

import av
import numpy as np
import pandas as pd
from PIL import Image
from support import FRAME, Project, degrees

from streetnet_platform.demo.fronts import LOOKS, paint_front

SETTINGS = """
[galleries.town]
folder = "photos"
group = "walk"
features = "im2gps"
thresholds_km = [0.025, 0.1, 1]
folds = 1

[geolocation]
atoms = [48, 24]
non_zeros = 3
sift_words = 64
"""


def photo_of(block, rng):
    front = paint_front(list(LOOKS)[block % 5], 112, block)
    left, top = rng.integers(0, 12, 2)
    pixels = np.asarray(front)[top : top + 100, left : left + 100]
    brightness = np.float32(rng.uniform(0.85, 1.1))  # Pillow's releases round this differently
    return Image.fromarray((pixels * brightness).clip(0, 255).astype(np.uint8))


def block_at(block):
    return np.array(divmod(block, 6)) * 400


def write_photos(folder, per_block, seed):
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir()
    for number, block in enumerate(np.repeat(np.arange(30), per_block).tolist()):
        photo_of(block, rng).save(folder / f"{number}.jpg")
        position = {k: v[0] for k, v in degrees(block_at(block) + rng.uniform(-5, 5, 2)).items()}
        rows.append({"file": f"{number}.jpg", **position, "walk": number // 2})
    pd.DataFrame(rows).to_csv(folder / "photos.csv", index=False)


def town(folder):
    write_photos(folder / "photos", per_block=10, seed=0)
    (project := Project(folder)).config.write_text(SETTINGS)
    return project


def error_m(answer, block):
    return np.hypot(
        *(FRAME.to_metres([answer["latitude"]], [answer["longitude"]])[0] - block_at(block))
    )


def write_video(path, frames, codec="h264", rate=10, rotation=0, metadata=(), options=()):
    with av.open(str(path), "w", options=dict(options)) as container:
        container.metadata.update(metadata)
        quiet = {"x265-params": "log-level=none"} if codec == "hevc" else {}
        stream = container.add_stream(codec, rate, quiet)
        stream.cctx.width, stream.cctx.height = frames[0].size
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
