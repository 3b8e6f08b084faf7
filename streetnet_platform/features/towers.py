"""DINOv2 and CLIP as 8-bit transformers, built straight from their published weights."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from streetnet_platform.common.arrays import Array
from streetnet_platform.common.hardware import (
    best_device,
    keep_freed_memory,
    one_per_core,
    readers_for,
)
from streetnet_platform.features.checkpoints import Weights, read_weights, validate_keys
from streetnet_platform.features.extractor import Extractor
from streetnet_platform.features.transformer import Affine, BlockWeights, Transformer
from streetnet_platform.features.weights import loading, tokenizer_file, weights_file
from streetnet_platform.settings.features import CLIP, Feature

# CLIP's activation is x·sigmoid(1.702x), which is a swish between two rescaled layers.
QUICK_GELU = 1.702
# As many as stay in a core's cache.
TOKENS_AT_ONCE = 400
# Width -> the number of blocks in the published DINOv2 and CLIP transformers of that width.
PUBLISHED_DEPTHS = {384: 12, 512: 12, 768: 12, 1024: 24}


def _layer(weights: Weights, name: str) -> Affine:
    return Affine(weights[f"{name}weight"].float(), weights[f"{name}bias"].float())


def _list_layer_keys(*layer_names: str) -> list[str]:
    return [name + parameter for name in layer_names for parameter in ("weight", "bias")]


def _require_keys(weights: Weights, *keys: str) -> None:
    validate_keys([key for key in keys if key not in weights])


def _count_blocks(weights: Weights, prefix: str, first_norm: str) -> int:
    """Return how many blocks `weights` must have under `prefix`, including any that it lacks.

    `first_norm` names the layer of a block that gives the transformer's width.
    """
    _require_keys(weights, norm_key := f"{prefix}.0.{first_norm}weight")
    matches = (re.match(rf"{re.escape(prefix)}\.(\d+)\.", key) for key in weights)
    last_index = max(int(match[1]) for match in matches if match)
    return max(last_index + 1, PUBLISHED_DEPTHS.get(len(weights[norm_key]), 0))


def _blocks(weights: Weights, prefix: str, names: str) -> Iterator[tuple[str, BlockWeights]]:
    block_count = _count_blocks(weights, prefix, names.split()[0])
    blocks = [f"{prefix}.{index}." for index in range(block_count)]
    _require_keys(weights, *_list_layer_keys(*(b + name for b in blocks for name in names.split())))
    for block in blocks:
        yield block, BlockWeights(*(_layer(weights, block + name) for name in names.split()))


def _clip_blocks(weights: Weights, tower: str) -> Iterator[BlockWeights]:
    names = "ln_1. attn.in_proj_ attn.out_proj. ln_2. mlp.c_fc. mlp.c_proj."
    for _, block in _blocks(weights, f"{tower}transformer.resblocks", names):
        rescaled = Affine(block.mlp_out.weight / QUICK_GELU, block.mlp_out.bias)
        yield block._replace(mlp_in=block.mlp_in.times(QUICK_GELU), mlp_out=rescaled)


class ImageTower(ABC):
    """From (n, size, size, 3) bytes to a vector each: the class token, then the mean patch."""

    MEAN: tuple[float, ...]
    STD: tuple[float, ...]
    EPSILON: float
    patches: Affine
    transformer: Transformer
    last_norm: Affine

    @abstractmethod
    def __init__(self, weights: Weights, size_px: int) -> None: ...

    def _place(self, class_token: Tensor, positions: Tensor, size_px: int) -> None:
        """The learned positions are resampled to this size's grid of patches."""
        side, width = size_px // self.patches.weight.shape[-1], positions.shape[-1]
        first, grid = positions.float().view(-1, width).tensor_split([1])
        grid = grid.T.reshape(1, width, round(len(grid) ** 0.5), -1).cpu()
        grid = functional.interpolate(grid, (side, side), mode="bicubic", antialias=True)
        self.first = first + class_token.view(1, width)
        self.positions = grid[0].flatten(1).T.to(first.device) + self.patches.bias
        self.mean, self.std = (255 * first.new_tensor(each) for each in (self.MEAN, self.STD))

    def _normed(self, tokens: Tensor, norm: Affine) -> Tensor:
        return functional.layer_norm(tokens, norm.weight.shape, *norm, self.EPSILON)

    def _embedded(self, pixels: Tensor) -> Tensor:
        images, kernel = ((pixels - self.mean) / self.std).permute(0, 3, 1, 2), self.patches.weight
        patches = functional.conv2d(images, kernel, stride=kernel.shape[-1]).flatten(2).mT
        return torch.cat([self.first.expand(len(pixels), 1, -1), patches + self.positions], dim=1)

    def _pooled(self, tokens: Tensor) -> list[Tensor]:
        return [tokens[:, 0], tokens[:, 1:].mean(dim=1)]

    @torch.inference_mode()
    def __call__(self, pixels: Tensor) -> Tensor:
        tokens = self._normed(self.transformer(self._embedded(pixels)), self.last_norm)
        return torch.cat(self._pooled(tokens), dim=1)


class Dinov2(ImageTower):
    """It reads patches of 16 px in place of 14, which leaves three quarters of the tokens."""

    PATCH_PX = 16
    MEAN, STD, EPSILON = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 1e-6

    def __init__(self, weights: Weights, size_px: int) -> None:
        layer_keys = _list_layer_keys("patch_embed.proj.", "norm.")
        _require_keys(weights, "cls_token", "pos_embed", *layer_keys)
        # DINOv2 with registers is another network, whose extra tokens this one would ignore.
        validate_keys((), weights.keys() & {"reg_token", "register_tokens"})
        (kernel, bias), self.last_norm = (
            _layer(weights, n) for n in ("patch_embed.proj.", "norm.")
        )
        wide, shape = torch.eye(self.PATCH_PX)[None, None], (kernel.shape[-1], self.PATCH_PX)
        shrink = functional.interpolate(wide, shape, mode="bicubic", antialias=True)[0, 0].to(
            kernel
        )
        self.patches = Affine(shrink.T @ kernel @ shrink, bias)
        self._place(weights["cls_token"], weights["pos_embed"], size_px)
        names = "norm1. attn.qkv. attn.proj. norm2. mlp.fc1. mlp.fc2."
        blocks = (
            block._replace(
                attention_out=block.attention_out.times(weights[f"{name}ls1.gamma"]),
                mlp_out=block.mlp_out.times(weights[f"{name}ls2.gamma"]),
            )
            for name, block in _blocks(weights, "blocks", names)
        )
        self.transformer = Transformer(list(blocks), "gelu", self.EPSILON)

    def _pooled(self, tokens: Tensor) -> list[Tensor]:
        """The patches' spread tells places apart, and makes up for the fewer tokens."""
        return [*super()._pooled(tokens), 2 * tokens[:, 1:].std(dim=1, correction=0)]


class ClipImage(ImageTower):
    MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
    EPSILON = 1e-5

    def __init__(self, weights: Weights, size_px: int) -> None:
        embedding_keys = "visual.class_embedding", "visual.positional_embedding"
        layer_keys = _list_layer_keys("visual.ln_pre.", "visual.ln_post.")
        _require_keys(weights, "visual.conv1.weight", *embedding_keys, *layer_keys)
        kernel = weights["visual.conv1.weight"].float()
        self.patches = Affine(kernel, kernel.new_zeros(len(kernel)))
        self.first_norm, self.last_norm = (
            _layer(weights, f"visual.ln_{which}.") for which in ("pre", "post")
        )
        class_token, positions = (weights[key] for key in embedding_keys)
        self._place(class_token, positions, size_px)
        blocks = _clip_blocks(weights, "visual.")
        self.transformer = Transformer(list(blocks), "swish", self.EPSILON)

    def _embedded(self, pixels: Tensor) -> Tensor:
        return self._normed(super()._embedded(pixels), self.first_norm)


class Int8Backbone(Extractor):
    def __init__(self, feature: Feature) -> None:
        super().__init__(feature)
        self.device, path = best_device(), weights_file(feature)
        self.readers = readers_for(self.device)
        keep_freed_memory()
        with loading(feature.network, path):
            weights = {name: each.to(self.device) for name, each in read_weights(path).items()}
            self.tower = (ClipImage if feature.network == CLIP else Dinov2)(
                weights, feature.size_px
            )

    def describe(self, pixels: Array) -> Array:
        on_cpu, tokens = self.device.type == "cpu", len(self.tower.positions) + 1
        at_once = max(1, TOKENS_AT_ONCE // tokens) if on_cpu else len(pixels)
        parts = torch.from_numpy(pixels).to(self.device).split(at_once)
        return torch.cat(one_per_core(self.tower, parts)).cpu().numpy()


def clip_text(feature: Feature) -> ClipText:
    path, tokenizer = weights_file(feature), tokenizer_file(feature)
    with loading(feature.network, path):
        return ClipText(read_weights(path), tokenizer)


class ClipText:
    """Describes sentences so that they compare with the class token of `ClipImage`."""

    SENTENCES_AT_ONCE = 32

    def __init__(self, weights: Weights, tokenizer_file: Path) -> None:
        from tokenizers import Tokenizer

        embedding_keys = "token_embedding.weight", "positional_embedding"
        projection_keys = "text_projection", "visual.proj"
        _require_keys(weights, *embedding_keys, *projection_keys, *_list_layer_keys("ln_final."))
        self.weights, self.tokenizer = weights, Tokenizer.from_file(str(tokenizer_file)).compile()
        self.transformer = Transformer(list(_clip_blocks(weights, "")), "swish", ClipImage.EPSILON)

    @torch.inference_mode()
    def __call__(self, sentences: Sequence[str]) -> Tensor:
        """Unit vectors. Sentences of one length go together, so nothing is padded."""
        encoded = [list(map(int, self.tokenizer.encode(text).ids)) for text in sentences]
        lengths, ends = torch.tensor(list(map(len, encoded))), dict[int, Tensor]()
        for length in lengths.unique().tolist():
            for rows in (lengths == length).nonzero()[:, 0].split(self.SENTENCES_AT_ONCE):
                words = torch.tensor([encoded[row] for row in rows])
                tokens = self.weights["token_embedding.weight"][words].float()
                tokens += self.weights["positional_embedding"][:length]
                ends |= zip(
                    rows.tolist(), self.transformer(tokens, True)[:, -1].clone(), strict=True
                )
        last, norm = (
            torch.stack([ends[row] for row in sorted(ends)]),
            _layer(self.weights, "ln_final."),
        )
        normed = functional.layer_norm(last, norm.bias.shape, *norm, ClipImage.EPSILON)
        return functional.normalize(normed @ self.weights["text_projection"].float())
