"""Runs the commands in the README and the manual, on generated files and local stand-ins."""

import re
import shlex
import shutil
import subprocess
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from blocks import photo_of, write_photos, write_video
from fakes.city import live_city
from fakes.imagery import TOKEN
from processes import BIN
from streetnet_platform.assets import all_steps
from support import DATA, ROOT, Project, photo_city, streetnet

from streetnet_platform.settings.project import load_settings

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Generated pictures need no pretrained network, and few atoms.
SMALL = 'features = "im2gps"\n[geolocation]\natoms = [48, 24]\nnon_zeros = 3\ntopics = 20'
TO_ENGLAND = (10.3, 87.8)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("docs"))
    project("init")
    project.edit('["streetnet", "rls-hog", ', '["rls-hog", ')
    project.edit("max_images = 1200", "max_images = 400")
    assert (
        streetnet(
            "run", "--config", project.config, "--home", project.folder / "streetnet-home"
        ).code
        == 0
    )
    return project.folder


def prepare(page, demo):
    rng = np.random.default_rng(0)
    write_photos(Path("photos"), per_block=5, seed=0)
    for name in ("photo.jpg", "holiday.jpg"):
        photo_of(3, rng).save(name)
    if page.stem in ("geolocation", "modalities"):
        write_video("clip.mp4", [photo_of(3, rng)])
        rows = pd.read_csv("photos/photos.csv")
        rows = rows.assign(panorama=rows["walk"], owner=rows["walk"])
        if page.stem == "modalities":
            shutil.copy("clip.mp4", "photos")
            rows = rows.assign(video="clip.mp4", tags=rng.choice(["sydney harbour", "paris"], 150))
        rows.to_csv("photos/photos.csv", index=False)
        Path("streetnet.toml").write_text(blocks(page, "toml")[0] + SMALL)
    elif page.stem == "your-own-city":
        photo_city(Path("data"))
        shutil.rmtree("photos")
        listing = Path(shutil.move("data/photos", "photos")) / "photos.csv"
        pd.read_csv(listing).assign(captured="2020-01-01").to_csv(listing)
        names = ["INCIDENT_NUMBER", "OCCURRED_ON_DATE", "OFFENSE_DESCRIPTION", "Lat", "Long"]
        records = pd.read_csv("data/crimes.csv").replace(
            {"theft": "LARCENY SHOPLIFTING", "burglary": "AUTO THEFT"}
        )
        records.set_axis(names, axis=1).to_csv("data/crime-2021.csv")
        Path("streetnet.toml").write_text(blocks(page, "toml")[0] + "[ranking]\nmodels = []")
    elif page.stem == "tutorial":
        police_download()
    elif page.stem != "live-data":
        shutil.copytree(demo, ".", dirs_exist_ok=True)
    if page.stem == "your-own-models":
        Path("my_models.py").write_text(blocks(page, "python")[0])
        town = '[cities.small]\npreset = "demo"\nimagery.max_images = 300\nimagery.size_px = 64\n'
        Path("streetnet.toml").write_text(f"{town}{blocks(page, 'toml')[0]}max_features = 20")


def police_download():
    """A generated town's records, laid out as data.police.uk's archive is."""
    photo_city(Path("data"))
    shutil.rmtree("photos")
    shutil.move("data/photos", "photos")
    names = ["Crime ID", "Month", "Crime type", "Latitude", "Longitude"]
    records = pd.read_csv("data/crimes.csv").set_axis(names, axis=1)
    records["Month"] = records["Month"].str[:7]
    records[["Latitude", "Longitude"]] += TO_ENGLAND
    listing = pd.read_csv("photos/photos.csv", index_col="file") + TO_ENGLAND
    listing.to_csv("photos/photos.csv")
    with zipfile.ZipFile("police.zip", "w") as archive:
        for month, rows in records.groupby("Month"):
            outcomes = rows.drop(columns="Crime type").assign(**{"Outcome type": "Closed"})
            for kind, table in (("outcomes", outcomes), ("street", rows)):
                archive.writestr(f"{month}/{month}-anyshire-{kind}.csv", table.to_csv(index=False))


def follow(words, stack):
    match words:
        case ["streetnet", "init", "--preset", "dc", *rest]:
            assert streetnet(*words[1:]).code == 0
            city = stack.enter_context(live_city(Path("stand-ins")))
            shutil.copy(city.project.config, rest[-1] if rest else "streetnet.toml")
        case ["streetnet", "init", "--crimes", *_]:
            assert streetnet(*words[1:]).code == 0
            Project(Path.cwd()).add('[ranking]\nmodels = "streetnet"\nstreetnet.max_steps = 12')
        case ["streetnet", "run", "--config", example] if example.startswith("docs/"):
            assert (ROOT / example).exists()
            if DATA.is_dir() and "clips" not in example:  # whole runs of these take many minutes
                place = ("--config", ROOT / example, "--home", Path(example).stem)
                result = streetnet("run", *place, "--until", "crimes")
                assert result.code == 0, result.err
        case ["streetnet", *arguments]:
            result = streetnet(*arguments)
            assert result.code == 0, result.err
        case ["make", *arguments]:
            subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True)
        case ["python", "-m", module, *_]:
            assert (ROOT / module.replace(".", "/")).with_suffix(".py").exists()
        case ["dask" | "mlflow" as program, *arguments]:  # other tests start these servers
            subprocess.run([BIN / program, *arguments, "--help"], check=True)
        case _:
            assert words[0] in ("export", "pip"), f"nothing runs {words}"


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh") or blocks(p, "python")], ids=lambda page: page.stem
)
def test_the_commands_work(page, demo, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    prepare(page, demo)
    with ExitStack() as stack:
        for line in "".join(blocks(page, "sh")).splitlines():
            if words := shlex.split(line, comments=True):
                follow(words, stack)
    for code in blocks(page, "python"):
        exec(code, {})


@pytest.mark.parametrize("name", ["forecasts", "counts"])
def test_the_settings_at_the_head_of_a_page_load(name):
    Path("streetnet.toml").write_text(blocks(ROOT / f"docs/{name}.md", "toml")[0])
    assert "report" in {step.key for step in all_steps(load_settings(Path("streetnet.toml")))}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
