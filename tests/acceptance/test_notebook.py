"""The example notebook runs as it stands, in a real kernel."""

import shutil

import nbformat
from nbclient import NotebookClient
from support import ROOT


def test_the_notebook_runs(tmp_path):
    shutil.copytree(ROOT / "docs/examples/own-models", tmp_path, dirs_exist_ok=True)
    notebook = nbformat.read("tour.ipynb", 4)
    NotebookClient(
        notebook, timeout=600, extra_arguments=["--HistoryManager.enabled=False"]
    ).execute()
    outputs = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    assert all(outputs)
    assert all(text in str(outputs) for text in ("my-ridge", "'difference'", "image/png"))
