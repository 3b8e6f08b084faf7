"""Typed records, and the strict tables and relative paths that the settings are built of."""

import difflib
import glob
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)


def _beside_settings(path: Path, info: ValidationInfo) -> Path:
    if re.search("[\b\t\n\f\r]", str(path)):  # TOML reads the \n in "data\new" as a line break
        raise ValueError("write a path with /, or between single quotes")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / Path(str(path).replace("\\", "/")).expanduser()).resolve()


def _pattern_beside_settings(pattern: str, info: ValidationInfo) -> str:
    # Brackets are wildcards only where the user typed them, and only if no file has that name.
    if (literal := _beside_settings(Path(pattern), info)).exists():
        return glob.escape(str(literal))
    folder = glob.escape(str(_beside_settings(Path(), info)))
    return str(folder / Path(pattern.replace("\\", "/")).expanduser())


def check_name(kind: str, name: str, choices: Iterable[str], hint: str = "") -> str:
    """Return `name`, or raise an error that lists the choices."""
    if name not in choices:
        known = ", ".join(dict.fromkeys(choices))
        raise ValueError(f"no {kind} is called {name!r}; choose from {known}{hint}")
    return name


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def distinct(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


Seconds = Annotated[float, Field(gt=0, le=86_400)]
LocalPath = Annotated[Path, AfterValidator(_beside_settings)]
Patterns = Annotated[
    list[Annotated[str, AfterValidator(_pattern_beside_settings)]], BeforeValidator(listed)
]


class Record(BaseModel):
    """Stored data, checked as it is read."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_validate(dict(self) | changes)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _no_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        # Tables may be spelt like the models and studies that they belong to.
        values = {key.replace("-", "_"): value for key, value in values.items()}
        for key in values:
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key, cls.model_fields, n=1)
                hint = f"did you mean {close[0]!r}?" if close else ", ".join(cls.model_fields)
                raise ValueError(f"unknown key {key!r} ({'' if close else 'known: '}{hint})")
        return values
