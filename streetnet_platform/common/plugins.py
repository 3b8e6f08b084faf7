"""A user's own class, named as `module:Class`."""

import ast
import itertools
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name, spec_from_loader
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from streetnet_platform.common.files import digest
from streetnet_platform.errors import InputError

NAME = re.compile(r"(?a)([^\W\d]\w*(?:\.\w+)*):([^\W\d]\w*)")
# A file of such a name beside the settings is never taken for the module.
NOT_LOCAL = {"streetnet_platform", *sys.stdlib_module_names}


class Plugin(str):
    """The name, with the user's code as it was when the name was read.

    That code is what runs, what decides staleness, and what is stored with a model. An earlier
    champion therefore keeps its answers while the file is edited.
    """

    folder: Path
    sources: dict[str, bytes]  # by their paths within `folder`; empty for an installed module
    version: str

    @classmethod
    def named(cls, name: str, folder: Path) -> Plugin:
        """Looks in the folder, and then among the installed modules. It runs none of them."""
        if not (parts := NAME.fullmatch(name)):
            raise ValueError(f"{name!r} is not like 'my_models:Forest', with no .py and no path")
        plugin, module = cls(name), parts[1]
        plugin.folder, plugin.sources = folder, _local_sources(folder, module)
        code = plugin.sources or _installed_sources(module)
        if not code:
            raise ValueError(
                f"there is no {module}.py in {folder}, and no such module is installed"
            )
        plugin.version = digest(sorted(code.items()))
        return plugin

    def load(self) -> Any:
        module, attribute = self.split(":")
        _IMPORTER.use(self)
        try:
            imported = import_module(module)
        except SyntaxError as error:
            raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}.") from error
        except Exception as error:
            raise error_in_plugin(error) or InputError(f"{self}: {error}.") from error
        if not hasattr(imported, attribute):
            raise InputError(f"{self}: {imported.__file__} has nothing called {attribute}.")
        return getattr(imported, attribute)

    def save(self, folder: Path) -> None:
        for name, source in self.sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)


def plugins_in(value: object) -> list[Plugin]:
    """Those anywhere in some settings, or on a model's card."""
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return list(dict.fromkeys(found for each in value for found in plugins_in(each)))
    return [value] if isinstance(value, Plugin) else []


def slug(name: str) -> str:
    """A name as folders, Dagster and MLflow can take it."""
    return re.sub("[:.]", "-", name)


def error_in_plugin(error: BaseException) -> InputError | None:
    """The error with its file and line, if it came through the user's own code."""
    own = {str(path) for path, _ in _IMPORTER.files.values()}
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in own:
            cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
            return InputError(f"{frame.filename}, line {frame.lineno}: {cause}")
    return None


def _paths_of(module: str) -> list[str]:
    """The files that importing it may run: its own, and those of its packages."""
    stems = itertools.accumulate(module.split("."), "{}/{}".format)
    return [path for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py")]


def _local_sources(folder: Path, module: str) -> dict[str, bytes]:
    """The module's file, and every other in the folder that it imports."""
    found: dict[str, bytes] = {}
    wanted = [module]
    for name in wanted:
        for path in () if name.split(".")[0] in NOT_LOCAL else _paths_of(name):
            if path not in found and (folder / path).is_file():
                found[path] = (folder / path).read_bytes()
                with suppress(SyntaxError, ValueError, ImportError):  # loading it will say where
                    wanted += _imports(found[path], ".".join(Path(path).parent.parts))
    return found


def _imports(source: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _installed_sources(module: str) -> dict[str, bytes]:
    if not (spec := find_spec(module.split(".")[0])):
        return {}
    roots = [Path(at).parent for at in spec.submodule_search_locations or [spec.origin or ""]]
    paths = [(name, root / name) for root in roots for name in _paths_of(module)]
    return {name: path.read_bytes() for name, path in paths if path.is_file()}


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Imports from the text that plug-ins hold, and not from files that may have changed."""

    def __init__(self) -> None:
        self.files: dict[str, tuple[Path, bytes]] = {}  # by module

    def use(self, plugin: Plugin) -> None:
        """Objects of a replaced version go on working, since they keep their own globals."""
        files = {
            name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): (
                plugin.folder / name,
                source,
            )
            for name, source in plugin.sources.items()
        }
        changed = any(self.files.get(name, file) != file for name, file in files.items())
        replaced = {name.split(".")[0] for name in files.keys() - self.files.keys()}
        if changed:
            replaced |= {name.split(".")[0] for name in self.files}
            self.files = {}
        for name in [name for name in sys.modules if name.split(".")[0] in replaced]:
            del sys.modules[name]
        self.files |= files
        if files and self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name in self.files:
            return spec_from_loader(name, self)
        is_folder = any(other.startswith(f"{name}.") for other in self.files)
        return ModuleSpec(name, None, is_package=True) if is_folder else None

    def get_filename(self, fullname: str) -> str:
        return str(self.files[fullname][0])

    def get_data(self, path: str) -> bytes:
        return dict(self.files.values())[Path(path)]


_IMPORTER = _Importer()
