"""How every fitted model is stored: a JSON card and NumPy arrays, and never a pickle."""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from streetnet_platform.common.files import write_json
from streetnet_platform.common.plugins import Plugin, plugins_in
from streetnet_platform.errors import InputError

# Name -> an array, a number, another such mapping, or for a plug-in any object.
State = dict[str, Any]

CARD_FILE = "model.json"
# Ends the name of an array that holds an object in the format of skops.
OBJECT = ".skops"


def learned(model: object) -> State:
    """As in scikit-learn, what a model has learned is in the attributes that end in `_`."""
    return {name: value for name, value in vars(model).items() if name.endswith("_")}


def estimator_state(estimator: Any) -> State:
    return {"parameters": json.dumps(estimator.get_params()), **learned(estimator)}


def restore_estimator[T](kind: type[T], state: State) -> T:
    estimator = kind(**json.loads(state["parameters"]))
    vars(estimator).update({name: value for name, value in state.items() if name.endswith("_")})
    return estimator


def save_state(state: State, path: Path) -> None:
    np.savez(path, allow_pickle=False, **dict(_flattened(state)))


def _flattened(state: State, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in state.items():
        if isinstance(value, dict) and all(isinstance(k, str) and "/" not in k for k in value):
            yield from _flattened(value, f"{prefix}{name}/")
        elif isinstance(value, int | float | str) or _is_plain_array(value):
            yield prefix + name, value
        elif value is not None:
            from skops.io import dumps  # it imports all of scikit-learn

            yield prefix + name + OBJECT, np.frombuffer(dumps(value), np.uint8)


def _is_plain_array(value: object) -> bool:
    return hasattr(value, "__array__") and getattr(value, "dtype", None) != np.dtype(object)


def load_state(path: Path, objects: bool = False) -> State:
    """Rebuilding objects runs their classes' code, so only a plug-in's model may hold any."""
    state: State = {}
    with np.load(path, allow_pickle=False) as arrays:
        for key, array in arrays.items():
            *parents, name = key.removesuffix(OBJECT).split("/")
            value = _as_object(array.tobytes()) if objects and key.endswith(OBJECT) else array[()]
            reduce(lambda inner, at: inner.setdefault(at, {}), parents, state)[name] = value
    return state


def _as_object(data: bytes) -> Any:
    from skops.io import get_untrusted_types, loads

    return loads(data, trusted=get_untrusted_types(data=data))


def save_model(folder: Path, card: BaseModel, settings: BaseModel, **parts: State | None) -> None:
    """The code of the plug-ins that the card or the settings name goes beside them."""
    write_json(folder / CARD_FILE, card.model_dump(mode="json"))
    for plugin in plugins_in([card, settings]):
        plugin.save(folder)
    for name, state in parts.items():
        if state is not None:
            save_state(state, folder / f"{name}.npz")


def load_parts(folder: Path, model: str) -> dict[str, State]:
    """A plug-in must have been loaded first, so that its objects find their classes."""
    return {path.stem: load_state(path, isinstance(model, Plugin)) for path in folder.glob("*.npz")}


def require_round_trip(name: str, saved: Any, answers: Callable[[Any], Any]) -> None:
    """A plug-in that keeps what it learned elsewhere would be scored well and served wrongly."""
    if not isinstance(name, Plugin):
        return
    before, cause = answers(saved), "its answers differ"
    with tempfile.TemporaryDirectory() as folder:
        try:
            saved.save(Path(folder))
            if np.allclose(answers(type(saved).load(Path(folder))), before, atol=1e-5):
                return
        except Exception as error:  # whatever the plug-in or skops raises
            cause = f"{type(error).__name__}: {error}"
    raise InputError(
        f"{name} does not survive being saved and loaded ({cause}). Keep what it learns in "
        "attributes that end in _, as arrays or scikit-learn estimators, and answer without chance."
    )
