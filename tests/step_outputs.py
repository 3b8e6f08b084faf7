"""Runs every method on a small generated project, and sketches what each step makes.

`make outputs` runs this file, which records the sketches for `test_versions.py`. After a change
to the project below, delete the record first.
"""

import json
import os
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import timm
import torch
import torchvision
from blocks import photo_of, write_photos, write_video
from streetnet_platform.assets import all_steps
from threadpoolctl import threadpool_limits
from towers import write_clip, write_dinov2

from streetnet_platform.common.files import digest
from streetnet_platform.demo.town import Town
from streetnet_platform.pipeline.home import Home
from streetnet_platform.pipeline.steps import Build, Services, upstream_of
from streetnet_platform.pipeline.versions import VERSIONS
from streetnet_platform.settings.project import load_settings

RECORD = Path(__file__).with_name("step_outputs.json")
SETTINGS = """
[cities.town]
preset = "demo"
zones = "wards.geojson"
imagery = { max_images = 160, size_px = 64 }
crimes.offences = { theft = "theft", burglary = "burglary", robbery = "robbery" }

[ranking]
models = [
    "rls-hog", "rls-sift", "rsvm-hog", "rsvm-sift",
    "alexnet", "streetnet", "streetnet-plus", "streetnet-area", "geoprior-codes",
]
rls-hog.image_px = 16
rsvm-hog.image_px = 16
rls-sift = { image_px = 64, words = 8 }
rsvm-sift = { image_px = 64, words = 8 }
alexnet = { weights = "alexnet.pth", image_px = 64, max_steps = 1 }
streetnet = { image_px = 16, max_steps = 4 }
streetnet-area = { backbone = "test_vit", weights = "backbone.pth", image_px = 32 }
streetnet-plus = { backbone = "test_vit", weights = "backbone.pth", image_px = 32 }

[ranking.geoprior-codes]
backbone = "test_vit"
weights = "backbone.pth"
image_px = 32
atoms = [16, 8]
non_zeros = 2

[galleries.blocks]
folder = "photos"
group = "walk"
features = "im2gps"
thresholds_km = [0.025, 0.1, 1]
folds = 1

[galleries.world]
folder = "world"
group = "walk"
thresholds_km = [25, 750]
keypoints = false
folds = 1

[geolocation]
weights = "dinov2.safetensors"
clip_weights = "clip.safetensors"
atoms = [24, 12]
non_zeros = 2
topics = 8
video_frames = 1

[studies]
temporal = { models = "rls-hog" }
novel_places = { trials = 1, galleries = ["blocks"] }
"""
# These differ from run to run.
IDENTIFIERS = re.compile("mlflow|model_uri|^file$|^geometry$|^photo$|^saliency$|weights")
TOLERANCE = 1e-4
# These turn rounding into other choices, so only the same kind of processor repeats their output.
UNSTEADY = {
    *("feature sift", "feature keypoints", "feature int8", "codes", "gallery studies"),
    *("model streetnet", "model geoprior-codes", "locator retrieval", "locator multimodal"),
    "model streetnet-area",  # its weakest axes
}


def write_project():
    rng = np.random.default_rng(0)
    Path("streetnet.toml").write_text(SETTINGS)
    halves = [shapely.box(-9000, -9000, 0, 9000), shapely.box(0, -9000, 9000, 9000)]
    wards = gpd.GeoDataFrame(geometry=halves, crs=Town("town").frame.projection.crs)
    wards.to_crs(4326).to_file("wards.geojson")
    with torch.device("meta"):
        layouts = {
            "backbone.pth": timm.create_model("test_vit").state_dict(),
            "alexnet.pth": torchvision.models.alexnet().state_dict(),
        }
    for name, layout in layouts.items():
        torch.save({key: made_up(tensor.shape, rng) for key, tensor in layout.items()}, name)

    write_photos(Path("photos"), per_block=5, seed=0)
    rows = pd.read_csv("photos/photos.csv").assign(video="")
    for number in rows.index[::2]:
        write_video(f"photos/{number}.mp4", [photo_of(number // 5, rng)], codec="ffv1")
        rows.loc[number, "video"] = f"{number}.mp4"
    rows["tags"] = [f"street{number // 5} colour{number % 3}" for number in rows.index]
    rows.loc[::3, "latitude"] += rng.normal(0, 0.002, 50)  # or every locator would be perfect
    rows.to_csv("photos/photos.csv", index=False)

    write_dinov2(Path("dinov2.safetensors"))
    write_clip(Path("clip.safetensors"))
    write_photos(Path("world"), per_block=4, seed=1)
    rows = pd.read_csv("world/photos.csv")
    town = rows.index // 4 % 3
    rows["latitude"], rows["longitude"] = np.array([(48.9, 2.4), (35.7, 139.7), (-12, -77)])[town].T
    rows["tags"] = np.array(["paris", "tokyo", "lima"])[town]
    rows.to_csv("world/photos.csv", index=False)


def made_up(shape, rng):
    """Each row is the one before, shifted, which keeps the file of a huge layer small."""
    width = max(1, shape[1:].numel())
    values = torch.tensor(rng.normal(0, np.sqrt(2 / width), shape[0] + width), dtype=torch.float32)
    return values.as_strided(shape, (1, *torch.empty(shape[1:]).stride()))


def processor():
    instructions = [name for name, has in torch.cpu.get_capabilities().items() if has is True]
    return digest(sorted(instructions), os.environ.get("OPENBLAS_CORETYPE"))


def outputs():
    """Key -> the methods that the step and its inputs use, and a sketch of each output."""
    write_project()
    settings, found = load_settings(Path("streetnet.toml")), {}
    steps, services = all_steps(settings), Services.at(Home.at(), settings)
    services.home.create()
    with patch("torch.cpu.get_capabilities", dict), threadpool_limits(1):  # so never bfloat16
        for step in steps:
            with (build := Build(step, services)).locked():
                build.run()
            methods = {name for each in upstream_of([step.key], steps) for name in each.methods}
            found[re.sub(r"-[0-9a-f]{6}-", "-", step.key)] = methods, sketches(build.folder)
    return found


def unnoticed_changes(found, record):
    """The outputs that differ from the record, though no version that they rest on does."""
    excused = {name for name in VERSIONS if VERSIONS[name] != record["versions"].get(name)}
    excused |= set() if record["processor"] == processor() else UNSTEADY
    return [
        f"{key}: {name}"
        for key, (methods, now) in found.items()
        if not methods & excused and (then := record["steps"].get(key))
        for name in sorted(now | then)
        if not (name in now and name in then and alike(now[name], then[name]))
    ]


def alike(now, then):
    return now[0] == then[0] and np.allclose(now[1:], then[1:], 0, TOLERANCE * then[1] + 1e-7)


def sketches(folder):
    columns = defaultdict(list)
    for path in sorted(folder.glob("[!.]*.*")):
        name = re.sub(r"[0-9a-f-]{20,}", "", path.name)
        for column, values in contents(path):
            if not IDENTIFIERS.search(column):
                columns[f"{name} {column}".strip()] += [np.ravel(values)]
    return {name: sketch(parts) for name, parts in columns.items()}


def contents(path):
    match path.suffix:
        case ".parquet":
            yield from ((name, column.to_numpy()) for name, column in pd.read_parquet(path).items())
        case ".csv":
            yield from ((name, column.to_numpy()) for name, column in pd.read_csv(path).items())
        case ".npy":
            yield "", np.load(path)
        case ".npz":
            yield from np.load(path).items()
        case ".json" | ".geojson":
            yield from leaves(json.loads(path.read_text()))
        case ".html":
            yield "", re.findall(r"<\w+", path.read_text())


def leaves(value, name=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, key if isinstance(inner, dict | list) or not name else name)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, name)
    elif value is not None:
        yield name, value


def sketch(parts):
    """A hash of the text; then the numbers' scale, their mean and a random projection."""
    text = [str(value) for part in parts if part.dtype.kind not in "biuf" for value in part]
    numbers = [np.nan_to_num(part.astype(float)) for part in parts if part.dtype.kind in "biuf"]
    if not len(values := np.concatenate([[], *numbers])):
        return [digest(text)[:6], 0]
    signs = np.random.default_rng(0).choice([-1, 1], len(values)) / np.sqrt(len(values))
    scale = values.std() + abs(values.mean()) * (len(values) < 50)
    figures = (scale, values.mean(), signs @ (values - values.mean()))
    return [digest(text, len(values))[:6], *(round(float(figure), 8) for figure in figures)]


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        found = outputs()
    if RECORD.exists() and (changes := unnoticed_changes(found, json.loads(RECORD.read_text()))):
        sys.exit("\n".join(["Raise the version of the method that changed these:", *changes]))
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(now)}" for key, (_, now) in found.items())
    about = json.dumps({"processor": processor(), "versions": VERSIONS})
    RECORD.write_text(f'{about[:-1]}, "steps": {{\n{lines}\n}}}}\n')


if __name__ == "__main__":
    main()
