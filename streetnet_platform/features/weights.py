"""Finds pretrained weights, and downloads those that are not cached or are incomplete."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import torch

from streetnet_platform.common.files import atomic_write, read_json
from streetnet_platform.errors import InputError, NoWeightsError
from streetnet_platform.features.checkpoints import Weights as Weights
from streetnet_platform.features.checkpoints import read_weights
from streetnet_platform.features.relocation import hash_weights_file
from streetnet_platform.settings.features import CLIP, DINOV2, Feature

# Network -> a web address, or a repository on huggingface.co. timm knows those of its own models.
SOURCES = {
    "alexnet": "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
    "placesnet": "http://places2.csail.mit.edu/models_places365/alexnet_places365.pth.tar",
    "vgg16": "timm/vgg16.tv_in1k",
    DINOV2: "timm/vit_small_patch14_dinov2.lvd142m",
    CLIP: "timm/vit_base_patch32_clip_224.openai",
}
TOKENIZER_FILE = "tokenizer.json"
HUB_FILES = {CLIP: "open_clip_model.safetensors"}
MAX_CAUSE_CHARACTERS = 500

logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


def weights_file(feature: Feature) -> Path:
    """The user's file, else the published one. A copy in the cache is used without a request."""
    if feature.weights:
        with loading(feature.network, feature.weights):
            feature.weights.stat()
        return feature.weights
    source, names = _published(feature)
    with loading(feature.network, source if "://" in source else f"huggingface.co/{source}"):
        return _from_web(source) if "://" in source else _from_hub(source, names)


def _published(feature: Feature) -> tuple[str, list[str]]:
    """Where the weights are, and the names that the file may have on the hub."""
    if feature.extractor != "backbone":
        return SOURCES[feature.network], [HUB_FILES.get(feature.network, "model.safetensors")]
    config = backbone_config(feature.network)
    name = config.hf_hub_filename or "pytorch_model.bin"
    return config.hf_hub_id or config.url or "", [
        name.replace("pytorch_model.bin", "model.safetensors"),
        name,
    ]


def tokenizer_file(feature: Feature) -> Path:
    """Beside the user's own weights, else the published one."""
    if feature.weights:
        return feature.weights.with_name(TOKENIZER_FILE)
    with loading(feature.network, f"huggingface.co/{SOURCES[feature.network]}"):
        return _from_hub(SOURCES[feature.network], [TOKENIZER_FILE])


def backbone_config(name: str) -> Any:
    import timm

    if not timm.is_model(name):
        raise InputError(f"backbone = {name!r} is not {DINOV2}, {CLIP} or a model that timm knows.")
    return timm.models.get_pretrained_cfg(name)


def _from_hub(repository: str, names: list[str]) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    for name in names:
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            if _is_complete(Path(cached)):
                return Path(cached)
            return _require_complete(Path(hf_hub_download(repository, name, force_download=True)))
    try:
        path = hf_hub_download(repository, names[0])
    except RemoteEntryNotFoundError:
        path = hf_hub_download(repository, names[-1])
    return _require_complete(Path(path))


def _from_web(url: str) -> Path:
    path = Path(torch.hub.get_dir(), "checkpoints", PurePosixPath(url).name)
    if not (path.exists() and _is_complete(path)):
        with atomic_write(path) as temporary:
            # PyTorch takes a closed connection for the end of the file.
            torch.hub.download_url_to_file(url, str(temporary), progress=False)
            _require_complete(temporary)
    return path


def _require_complete(path: Path) -> Path:
    if not _is_complete(path):
        raise ValueError("the download is truncated, or is not a file of tensors")
    return path


def _is_complete(path: Path) -> bool:
    """Return whether the download at `path` can be parsed. Each format detects truncation."""
    status = path.stat()
    return _can_parse(path, status.st_size, status.st_ctime_ns)


@cache
def _can_parse(path: Path, size_bytes: int, changed_ns: int) -> bool:
    try:
        (read_json if path.suffix == ".json" else read_weights)(path)
    except Exception:  # JSON, pickle, PyTorch and safetensors share no base class
        return False
    return True


def deciding_files(feature: Feature) -> list[Path]:
    """Return the cached download of `feature`'s weights, and the hub's pointer to its revision.

    A `weights` file is left out: its step lists it as a source, which is tracked by content.
    """
    if feature.weights:
        return []
    path = weights_file(feature)
    return [path, *filter(Path.is_file, [path.parent.parent.parent / "refs" / "main"])]


def checked_hash(feature: Feature) -> str:
    path = weights_file(feature)
    with loading(feature.network, path):
        found = hash_weights_file(path)
    if feature.weights_hash not in (None, found):
        raise NoWeightsError(
            f"{path} holds other weights (hash {found}) than those that the model was trained on "
            f"({feature.weights_hash}); put those back, or retrain"
        )
    return found


@contextmanager
def loading(network: str, source: object) -> Iterator[None]:
    """Turn any failure to get weights into the reason that the leaderboard shows."""
    try:
        yield
    except Exception as error:  # the hub, urllib, pickle and safetensors share no base class
        cause = " ".join(str(error).split())[:MAX_CAUSE_CHARACTERS]
        if isinstance(error, pickle.UnpicklingError):
            cause = "it holds something other than tensors"
        elif isinstance(error, KeyError):
            cause = f"missing key: {cause}"
        raise NoWeightsError(
            f"the weights of {network} could not be loaded from {source} ({cause}); "
            "name a file as `weights` in the model's settings"
        ) from None
