"""A change to what a step makes must raise a version, or users would keep stale assets."""

import json

from step_outputs import RECORD, outputs, unnoticed_changes

from streetnet_platform.pipeline.versions import VERSIONS


def test_no_output_changes_without_its_version():
    record, found = json.loads(RECORD.read_text()), outputs()
    assert set().union(*(methods for methods, _ in found.values())) == set(VERSIONS)
    assert not unnoticed_changes(found, record), "Raise a version in pipeline/versions.py."
    assert (record["versions"], set(record["steps"])) == (VERSIONS, set(found)), "Run make outputs."
