"""Installs outside the checkout, with none of the development libraries."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from processes import serving, with_ports
from support import ROOT, Project


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def install(environment, requirement):
    pins = ("--constraint", ROOT / "constraints.txt")
    run(environment / "bin/pip", "install", "--quiet", "--no-compile", *pins, requirement)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installs") / "source"
    unwanted = (".*", "build", "clips", "*.egg-info", "streetnet-home", "__pycache__")
    return shutil.copytree(ROOT, folder, symlinks=True, ignore=shutil.ignore_patterns(*unwanted))


@pytest.fixture(scope="module")
def from_wheel(source):
    run(sys.executable, "-m", "build", "--outdir", source.parent / "dist", source)
    venv.create(environment := source.parent / "wheel", with_pip=True)
    install(environment, *source.parent.glob("dist/*.whl"))
    yield environment
    shutil.rmtree(environment)  # gigabytes


@pytest.fixture(scope="module")
def from_git(source, from_wheel):
    """It shares the libraries that the wheel brought, but not the wheel."""
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    for arguments in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "Source")):
        run("git", *arguments, cwd=source)
    run(from_wheel / "bin/pip", "uninstall", "--quiet", "--yes", "streetnet-platform")
    venv.create(environment := source.parent / "git", with_pip=True)
    (own,), (libraries,) = (e.glob("lib/*/site-packages") for e in (environment, from_wheel))
    (own / "libraries.pth").write_text(str(libraries))
    install(environment, f"git+{source.as_uri()}")
    return environment


@pytest.mark.parametrize("how", ["from_wheel", "from_git"])
def test_init_run_and_ui_work_in_a_fresh_environment(how, request):
    streetnet = request.getfixturevalue(how) / "bin/streetnet"
    project = Project(Path.cwd())
    run(streetnet, "init")
    project.edit("max_steps = 144", "max_steps = 2")
    project.edit("max_images = 1200", "max_images = 200")
    project.edit("max_images = 600", "max_images = 40")
    if how == "from_git":  # the same files, so its templates are all that is left to try
        project.config.write_text('[cities.ashby]\npreset = "demo"\nimagery.provider = "none"')
    urls = with_ports(project)
    run(streetnet, "run", "--home", project.home)
    assert "street-history" in (project.asset("report") / "report.html").read_text()
    with serving(project, urls, streetnet) as process:
        assert process.poll() is None
    assert process.returncode == 0
