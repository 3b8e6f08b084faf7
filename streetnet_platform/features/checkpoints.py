"""Reads checkpoint files as state dicts, without running any code from them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from streetnet_platform.features.old_checkpoints import is_old_checkpoint, read_old_checkpoint

Weights = dict[str, torch.Tensor]
# The entries under which training scripts store a state dict, in order of preference.
CONTAINER_KEYS = ("state_dict", "model_state_dict", "model")
# The prefixes that Lightning, DataParallel and torch.compile add to every key of a network.
WRAPPER_PREFIXES = ("model.", "module.", "_orig_mod.")
MAX_LISTED_KEYS = 5


def read_weights(path: Path) -> Weights:
    """Return the state dict in the file at `path`, without containers and wrapper prefixes."""
    state: Any
    if path.suffix == ".safetensors":
        state = load_file(path)
    elif is_old_checkpoint(path):
        state = read_old_checkpoint(path)
    else:
        state = torch.load(path, "cpu", weights_only=True)
    while key := next((k for k in CONTAINER_KEYS if isinstance(state.get(k), Mapping)), None):
        state = state[key]
    if not state:
        raise ValueError("it holds no tensors")
    return {_strip_wrapper_prefixes(key): tensor for key, tensor in state.items()}


def _strip_wrapper_prefixes(key: str) -> str:
    """Strip leading components only: `se_module.` and `.module.` occur in real parameter names."""
    while key.startswith(WRAPPER_PREFIXES):
        key = key.partition(".")[2]
    return key


def validate_keys(missing_keys: Collection[str], unexpected_keys: Collection[str] = ()) -> None:
    """Raise a `ValueError` that lists `missing_keys` and `unexpected_keys`, if there are any."""
    messages = [
        f"{label} keys: {_format_keys(keys)}"
        for label, keys in (("missing", missing_keys), ("unexpected", unexpected_keys))
        if keys
    ]
    if messages:
        raise ValueError("; ".join(messages))


def _format_keys(keys: Collection[str]) -> str:
    listed_keys = ", ".join(list(keys)[:MAX_LISTED_KEYS])
    omitted_count = len(keys) - MAX_LISTED_KEYS
    return f"{listed_keys} and {omitted_count} more" if omitted_count > 0 else listed_keys
