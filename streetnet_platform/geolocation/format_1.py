"""Opens the locators that were stored in homes of format 1."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from streetnet_platform.common.files import read_json
from streetnet_platform.common.state import State, load_state
from streetnet_platform.geolocation.locator import Locator
from streetnet_platform.settings.catalogue import LOCATORS

CARD_FILES = ("locator.json", "mixed.json")
CALIBRATION = {
    "score": "validation_score_",
    "likeness": "likeness_",
    "weights": "confidence_weights_",
    "offset": "confidence_offset_",
}
BY_MODALITY = {"centre_": "centres_", "metric_": "metrics_", "gallery_": "galleries_"}


def load_format_1(folder: Path) -> tuple[Any, dict[str, State]]:
    """The card and the parts that the same locator would be stored with today."""
    (stored,) = (read_json(folder / name) for name in CARD_FILES if (folder / name).exists())
    card, parts = stored["card"], {path.stem: load_state(path) for path in folder.glob("*.npz")}
    locator, words = parts["locator"], folder / "vocabulary.npy"
    card.setdefault("widths", {"image": locator["unit_"].shape[1]})
    # An array of one modality or one mix was named after it, as in "video.centre_".
    owned: dict[str, State] = {}
    for key in [key for key in locator if "." in key]:
        owner, name = key.removeprefix("queries of ").split(".")
        value = locator.pop(key)
        if key.startswith("queries of "):
            owned.setdefault(owner, {})[name] = value
        else:
            locator.setdefault(BY_MODALITY.get(name, name), {})[owner] = value
    mixes = {mix: owned[mix] for mix in locator.get("mixes_", ())} or {"image": locator}
    clues = getattr(LOCATORS.load(card["model"], Locator), "CLUES", ())
    for mix, own in mixes.items():
        calibration = {new: own[old] for new, old in CALIBRATION.items()}
        locator.setdefault("calibrations_", {})[str(mix)] = calibration
        if "temperature_" in own:
            locator.setdefault("tuned_", {})[str(mix)] = {
                **dict(zip(clues, own["clue_weights_"], strict=True)),
                **dict(zip(mix.split("+"), own.get("mix_weights_", ()), strict=False)),
                **{name: own[f"{name}_"] for name in ("temperature", "bandwidth_km")},
            }
    parts["encoders"] = {
        path.parent.name if path.parent != folder else "image": {
            name: load_state(path.with_stem(name)) for name in ("prior", "first", "second")
        }
        for path in folder.rglob("prior.npz")
    }
    vocabulary = np.load(words) if words.exists() else None
    parts["gallery"] = {"names": json.dumps(stored["names"]), "vocabulary": vocabulary}
    return card, parts
