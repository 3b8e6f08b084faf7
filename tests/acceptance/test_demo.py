"""The demo as a newcomer meets it: in the browser, on the command line, and served."""

import base64
import os
import re
import subprocess

import dagster as dg
import httpx
import pytest
from processes import BIN, browser_page, free_port, running, serving, wait_for, with_ports
from support import ROOT, Project

from streetnet_platform import Project as Notebook
from streetnet_platform.demo.fronts import paint_front
from streetnet_platform.imagery.photos import encode_jpeg
from streetnet_platform.pipeline.home import Home
from streetnet_platform.settings.project import load_settings

A4_TEXT_WIDTH_PX = 688


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo, built by a click on "Materialize all"."""
    project = Project(tmp_path_factory.mktemp("demo"))
    assert project("init").code == 0
    dagster_url, _ = urls = with_ports(project)
    with serving(project, urls), browser_page() as page, project.instance() as instance:
        page.goto(f"{dagster_url}/asset-groups")
        page.get_by_role("button", name=re.compile("Materialize all")).click()
        page.get_by_text("Launched run").wait_for()
        page.goto("about:blank")  # a live graph would take a core from the run
        (run,) = wait_for(lambda: [r for r in instance.get_runs() if r.is_finished], "the run", 900)
        assert run.status == dg.DagsterRunStatus.SUCCESS
        project.log = [entry.user_message for entry in instance.all_logs(run.run_id)]

        page.goto(f"{dagster_url}/assets/ashby-500/models/streetnet")
        page.goto(
            page.locator(f"a[href^='{urls[1]}'][href*=viewState]").first.get_attribute("href")
        )
        page.get_by_text(re.compile(r"city-prior \(baseline")).first.wait_for()
        page.get_by_text(re.compile(r"Skill 0\.\d\d \[")).first.wait_for()

        page.goto(f"{dagster_url}/assets/report")
        page.goto(
            url := page.locator(
                f"a[href='{load_settings(project.config).ui.report_url}']"
            ).first.get_attribute("href")
        )
        page.locator("#summary").wait_for()
        assert httpx.get(url, headers={"Host": "example.org"}).status_code == 403
    for url in urls:
        with pytest.raises(httpx.ConnectError):
            httpx.get(url)
    return project


@pytest.fixture(scope="module")
def report(demo):
    with browser_page() as page:
        page.requests, page.errors = [], []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("pageerror", lambda error: page.errors.append(error))
        page.goto((demo.asset("report") / "report.html").as_uri())
        page.locator(".map.ready").nth(2).wait_for()
        yield page
        assert not page.errors


def test_streetnet_gains_from_the_demos_pictures_and_locators_beat_guessing(demo):
    rows = {(r["task"], r["model"], r["split"]): r for r in demo("results", "--json").json}
    assert rows["ranking", "streetnet", "spatial"]["gain"] > 0.3
    assert rows["ranking", "streetnet", "spatial"]["photo_helps"]
    located = rows["geolocation", "retrieval", "groups"]
    assert located["median_km"] < located["guesses"]["centre"]["median_km"] / 2


def test_the_command_line_finds_nothing_left_to_do(demo):
    assert demo.run() == {}


def test_training_logged_its_progress(demo):
    assert any(re.search(r"models/streetnet: .*Training \d+ of \d+", line) for line in demo.log)


def test_the_report_opens_offline_with_its_findings(report):
    widths = report.locator("img").evaluate_all("images => images.map(i => i.naturalWidth)")
    assert len(widths) > 20
    assert min(widths) > 0
    summary = report.locator("#summary").inner_text()
    for found in ("Photos help to tell which types", "2023-01-01 to 2024-12-30", "A guess by lot"):
        assert found in summary
    assert report.locator("tr.best").count() >= 4
    assert "Ward 5" in report.locator("section", has_text="spread over zones").inner_text()
    assert all(url.startswith(("file:", "data:")) for url in report.requests)


def test_the_map_finds_a_street_and_shows_its_figures_and_photos(demo, report):
    streets = Notebook(demo.config, demo.home).streets()
    street = streets.loc[streets["recorded_burglary"].idxmax()]
    shown = report.locator(".map").first
    shown.locator("[name=view]").select_option("Recorded")
    shown.locator("[name=type]").select_option("burglary")
    assert f"up to {street['recorded_burglary']:.0f}" in shown.locator(".key").inner_text()

    shown.locator("[name=find]").fill(street["name"].upper())
    shown.locator("[name=find]").press("Enter")
    shown.locator(".leaflet-overlay-pane path").wait_for(state="attached")
    position = [street["latitude"], street["longitude"]]
    report.wait_for_timeout(500)  # it glides there
    assert shown.evaluate("(root, at) => root.map.getBounds().contains(at)", position)
    shown.evaluate("(root, at) => { root.map.setView(at, 17, {animate: false}) }", position)
    shown.locator(".canvas").click()
    assert shown.locator(".details h4").inner_text() == street["name"]
    cells = shown.locator(".details tr", has_text="burglary").locator("td").all_inner_texts()
    assert float(cells[1].split()[0]) == pytest.approx(street["forecast_burglary"], abs=0.006)
    assert float(cells[2]) == street["recorded_burglary"]
    assert shown.locator(".details").locator("img, p:has-text('no photo')").count()
    assert re.fullmatch(r"\d+ m", shown.locator(".leaflet-control-scale-line").first.inner_text())

    for view in shown.locator("[name=view] option").all_inner_texts():
        shown.locator("[name=view]").select_option(view)
        assert shown.locator(".key i").count() >= 3, view
    with report.expect_request("https://tile.openstreetmap.org/**"):  # the browser lets none out
        shown.locator("[name=base]").check()
    shown.locator("[name=base]").uncheck()


@pytest.mark.parametrize(("media", "width_px"), [("screen", 390), ("print", A4_TEXT_WIDTH_PX)])
def test_the_report_fits_a_phone_and_a_page(report, media, width_px):
    report.emulate_media(media=media)
    report.set_viewport_size({"width": width_px, "height": 800})
    assert report.evaluate("document.documentElement.scrollWidth") <= width_px
    if media == "print":
        ends = report.locator("table").evaluate_all(
            "all => all.map(t => t.getBoundingClientRect().right)"
        )
        assert max(ends) <= width_px


def test_mlflow_serves_the_champion(demo):
    url = f"http://127.0.0.1:{(port := free_port())}"
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": Home(demo.home).tracker().uri,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    }
    serve = ("models", "serve", "-m", "models:/ashby-500@champion", "--env-manager", "local")
    photo = base64.b64encode(encode_jpeg(paint_front("suburb", 128, 1))).decode()
    with running(BIN / "mlflow", *serve, "--port", port, env=environment):
        wait_for(lambda: httpx.get(f"{url}/ping").status_code == 200, "the model server")
        request = {"dataframe_records": [{"image": photo}]}
        (answer,) = httpx.post(f"{url}/invocations", json=request, timeout=60).json()["predictions"]
    assert answer["burglary"] > answer["robbery"]
    assert answer["photo_helps"]


def test_dg_dev_works_from_the_checkout(demo):
    environment = os.environ | {
        "STREETNET_CONFIG": str(demo.config),
        "STREETNET_HOME": str(demo.home),
        "DAGSTER_HOME": str(demo.home / "dagster"),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    }
    url = f"http://127.0.0.1:{(port := free_port())}/graphql"
    query = {"query": "{ assetNodes { assetKey { path } } }"}
    with running(
        BIN / "dg", "dev", "--port", port, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL
    ):
        nodes = wait_for(lambda: httpx.post(url, json=query).json()["data"]["assetNodes"], "assets")
    assert ["ashby", "crimes"] in [node["assetKey"]["path"] for node in nodes]
