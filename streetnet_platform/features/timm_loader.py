"""Loads a state dict into a timm model, and reports the keys that did not match.

timm converts other libraries' layouts and resizes position embeddings, but only in
`create_model(pretrained=True)`. With `num_classes=0` that loads non-strictly and discards the
result, so hooks record it here.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import timm
import torch
from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from streetnet_platform.features.checkpoints import Weights, validate_keys


def load_timm_model(name: str, weights: Weights, **options: Any) -> tuple[nn.Module, list[str]]:
    """Create the timm model `name` without a classifier, from `weights` and timm's `options`.

    Returns:
        The model, and the keys of the floating-point tensors that `weights` lacks. Those tensors
        are filled with NaN, so any output that depends on one is NaN.

    Raises:
        ValueError: If `weights` has layers that the model lacks, as a deeper variant's has.
    """
    # A `num_classes` that differs from the model's makes timm drop the checkpoint's classifier.
    overlay = {"state_dict": weights, "custom_load": False, "num_classes": 1}
    with _record_load_results() as load_results:
        model = timm.create_model(
            name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **options
        )
    result, tensors = load_results[model], model.state_dict()
    missing_keys = [key for key in result.missing_keys if tensors[key].is_floating_point()]
    for key in missing_keys:
        tensors[key].fill_(torch.nan)
    # Other top-level names belong to a classifier, a loss or a pretraining decoder.
    layer_names = {key.partition(".")[0] for key in tensors} - _get_classifier_names(model)
    if unexpected := [k for k in result.unexpected_keys if k.partition(".")[0] in layer_names]:
        validate_keys(missing_keys, unexpected)
    return model, missing_keys


def _get_classifier_names(model: Any) -> set[str]:
    """Return the top-level modules of `model` that contain its classifiers."""
    paths = model.pretrained_cfg.get("classifier") or ()
    return {path.partition(".")[0] for path in ([paths] if isinstance(paths, str) else paths)}


@contextmanager
def _record_load_results() -> Iterator[dict[nn.Module, Any]]:
    """Yield a dict from each module created in the block to its `load_state_dict` result."""
    load_results: dict[nn.Module, Any] = {}
    with ExitStack() as hooks:

        def add_load_hook(parent: nn.Module, *_: object) -> None:
            hooks.enter_context(parent.register_load_state_dict_post_hook(load_results.__setitem__))

        hooks.enter_context(register_module_module_registration_hook(add_load_hook))
        yield load_results
