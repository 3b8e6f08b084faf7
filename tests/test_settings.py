import re
from pathlib import Path

import pytest
from support import DATA, ROOT, needs_data, streetnet

from streetnet_platform.common.files import expand
from streetnet_platform.errors import InputError
from streetnet_platform.settings.project import load_settings

DC = '[cities.dc]\npreset = "dc"\n'


def load(text, encoding="utf-8"):
    Path("s.toml").write_text(text, encoding=encoding)
    return load_settings(Path("s.toml"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (DC + "radius_ft = [300]", "cities.dc: unknown key 'radius_ft' .*'radii_ft'"),
        (DC + "crimes.zzz = 1", "cities.dc.crimes: unknown key 'zzz' .*files"),
        (DC + "radii_ft = [0]", "radii_ft.0: .*greater than 0"),
        (DC + 'timezone = "Eastern"', "'Eastern' is not a time zone"),
        (DC + 'imagery.provider = "folder"', "folder key"),
        (DC + 'imagery.provider = "bing"', "no provider is called 'bing'.*synthetic"),
        ('[cities.x]\npreset = "la"', "no preset is called 'la'"),
        ('[cities."../x"]\npreset = "dc"', "lower-case letters"),
        ('[cities.x]\ntimezone = "UTC"\ncrimes.files = "a.csv"', "needs crimes.columns"),
        ('[ranking]\nmodels = ["resnet"]', "no model is called 'resnet'.*streetnet"),
        ("[ranking", "not valid TOML"),
    ],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(InputError, match=rf"s\.toml: .*{cause}"):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    settings = load(DC + 'crimes.offences = { "Vol à main armée" = "robbery" }', encoding)
    assert settings.cities["dc"].crimes.offences == {"Vol à main armée": "robbery"}


def test_paths_are_relative_to_the_file_and_brackets_in_its_folder_are_literal(tmp_path):
    (folder := tmp_path / "study [1]").mkdir()
    for name in ("a1.csv", "a2.csv", "a3.csv", "b [x].csv"):
        (folder / name).touch()
    (folder / "s.toml").write_text(DC + 'crimes.files = ["a[12].csv", "b [x].csv"]')
    files = expand(load_settings(folder / "s.toml").cities["dc"].crimes.files)
    assert files == [folder / "a1.csv", folder / "a2.csv", folder / "b [x].csv"]


@pytest.mark.parametrize(
    ("preset", "datasets"),
    [
        ("demo", ["ashby-500"]),
        ("dc", ["dc-1k", "dc-2k"]),
        ("nyc", ["nyc-1k", "nyc-2k"]),
    ],
)
def test_init_writes_settings_that_load_and_never_overwrites(preset, datasets):
    assert streetnet("init", "--preset", preset).code == 0
    assert [d.name for d in load_settings(Path("streetnet.toml")).datasets()] == datasets
    assert "already exists" in streetnet("init").error


@needs_data
def test_the_example_over_real_records_loads():
    settings = load_settings(DATA.parent / "examples" / "dc-nyc.toml")
    assert [d.name for d in settings.datasets()] == ["dc-1k", "dc-2k", "nyc-1k", "nyc-2k"]
    assert len(expand(settings.cities["dc"].crimes.files)) == 3


@pytest.mark.parametrize(
    "path",
    [
        p
        for p in sorted((ROOT / "docs").rglob("*.*"))
        if p.suffix == ".toml" or b"```toml" in p.read_bytes()
    ],
    ids=lambda path: path.name,
)
def test_the_settings_in_the_docs_load(path):
    if path.suffix == ".toml":
        assert load_settings(path).has_results
    Path("my_models.py").write_text("class Forest: ...")
    for text in re.findall(r"```toml\n(.*?)```", path.read_text(), re.DOTALL):
        town = '[cities.town]\npreset = "demo"\n' * text.startswith("[ranking]")
        assert load(town + text).has_results


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (r'boundary = "C:\maps\city.shp"', "Write a path with /"),
        (r'boundary = "new\ring.shp"', "write a path with /"),
        ("boundary = \u201ccity.shp\u201d", "straight quotation marks"),
        ("viewpoints.sigma_m = 30,5", "decimal point"),
    ],
)
def test_habits_of_windows_and_word_processors_are_named(line, cause):
    with pytest.raises(InputError, match=cause):
        load(f'[cities.town]\npreset = "demo"\n{line}\n')


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_endings_and_a_windows_path_in_single_quotes(ending):
    text = ending.join(["[cities.town]", "preset = 'demo'", r"boundary = 'new maps\ring.shp'"])
    assert load(text).cities["town"].boundary == Path.cwd() / "new maps/ring.shp"
