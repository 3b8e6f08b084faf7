"""Writes a survey as a settings file that its user can read and edit."""

import json
import os
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from streetnet_platform.common.progress import printable
from streetnet_platform.survey.city import Survey

MAX_OFFENCES = 500
NO_PHOTOS = """
# A model needs photos. Name a folder of them, or a service together with roads.
# [cities.{name}.imagery]
# provider = "{provider}"
"""


def settings_text(name: str, survey: Survey, folder: Path) -> str:
    """Paths are written relative to `folder`, where the file will be."""
    return "\n".join(_lines(name, survey, folder.resolve())) + "\n"


def _lines(name: str, survey: Survey, folder: Path) -> Iterator[str]:
    values, records = survey.values, survey.records
    yield from _comment("Written by `streetnet init`. Paths are relative to this file.")
    yield from (line for choice in survey.choices[1:] for line in _comment(choice))
    tables = {key: dict(value) for key, value in values.items() if isinstance(value, dict)}
    for table in tables.values():
        table |= {k: _relative(table[k], folder) for k in table.keys() & {"files", "folder"}}
    yield from _table(f"cities.{name}", {k: v for k, v in values.items() if k not in tables})
    columns = tables["crimes"].pop("columns")
    yield from _table(f"cities.{name}.crimes", tables.pop("crimes"))
    yield from _table(f"cities.{name}.crimes.columns", columns)
    if records.unused_columns:
        yield "# The other columns:"
        yield from (f"#   {_toml(header)}" for header in records.unused_columns)
    if "type" in columns:
        yield from _offences(name, records.by_type)
    for key, table in tables.items():
        yield from _table(f"cities.{name}.{key}", table)
    if "imagery" not in tables:
        provider = "mapillary" if "roads" in tables else 'folder"\n# folder = "photos'
        yield NO_PHOTOS.format(name=name, provider=provider).rstrip()


def _offences(name: str, counts: Mapping[str, int]) -> Iterator[str]:
    yield ""
    yield from _comment(
        "Each offence is now a type of its own. To group them, take the # off the next line and "
        "off the offences to keep, and give the same type to those that belong together."
    )
    yield f"# [cities.{name}.crimes.offences]"
    commonest = sorted(counts, key=lambda offence: -counts[offence])
    for offence in commonest[:MAX_OFFENCES]:
        kind = "_".join(re.findall(r"[^\W_]+", offence.lower())) or "other"
        yield f"# {_toml(offence)} = {_toml(kind)}  # {counts[offence]:,}"
    if rarer := len(commonest[MAX_OFFENCES:]):
        yield f"# There are {rarer:,} rarer ones, which `streetnet crimes` lists."


def _table(title: str, values: Mapping[str, Any]) -> Iterator[str]:
    yield from ("", f"[{title}]")
    yield from (f"{key} = {_toml(value)}" for key, value in values.items())


def _toml(value: Any) -> str:
    """JSON's strings and lists are TOML's too, once no control character is left as it is."""
    several = isinstance(value, list) and len(value) > 1
    text = json.dumps(value, ensure_ascii=False, indent=4 if several else None)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), 100, initial_indent="# ", subsequent_indent="# ")


def _relative(paths: str | list[str], folder: Path) -> str | list[str]:
    """A path that shares only the root with the folder stays absolute."""
    if isinstance(paths, list):
        return [str(_relative(path, folder)) for path in paths]
    shared = Path(paths).parts[:2] == folder.parts[:2]
    return Path(os.path.relpath(paths, folder) if shared else paths).as_posix()
