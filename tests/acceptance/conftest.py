import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "acceptance":
            item.add_marker(pytest.mark.acceptance)
