"""A pretrained transformer's blocks in 8-bit arithmetic, with no calibration on any data.

A few channels of a transformer are far larger than the rest, and rounding ruins them. So the stream
between the blocks is rotated, which spreads them over all channels. The rotation and the norms'
scales are folded into the weights, and cost nothing.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from streetnet_platform.common.hardware import fastest_dtype

HEAD_WIDTH = 64
# Weights get seven bits: AVX2 adds pairs of products in 16 bits, which eight would overflow.
WEIGHT_LEVELS = 63
# The byte of a normalised, rotated value is this times it, plus 128. That spans 4.3 deviations.
LEVELS_PER_DEVIATION = 30
Activation = Literal["none", "gelu", "swish"]
ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "none": torch.as_tensor,
    "gelu": functional.gelu,
    "swish": functional.silu,
}


class Affine(NamedTuple):
    """A linear layer, or a norm's scale and shift."""

    weight: Tensor
    bias: Tensor

    def times(self, factor: Tensor | float) -> Affine:
        return Affine((self.weight.T * factor).T, self.bias * factor)


class BlockWeights(NamedTuple):
    attention_norm: Affine
    attention_in: Affine
    attention_out: Affine
    mlp_norm: Affine
    mlp_in: Affine
    mlp_out: Affine


def rotation(width: int) -> Tensor:
    """Orthogonal and dense. It keeps a vector's mean, so it commutes with a layer norm."""
    at = torch.arange(width, dtype=torch.float64)
    cosines = functional.normalize(torch.cos(torch.outer(at + 0.5, at) * torch.pi / width), dim=0)
    signs = 1 - 2 * (at**2 * (5**0.5 - 1) / 2 % 1).round()  # as good as random, and fixed
    return torch.as_tensor(cosines * signs @ cosines.T).float()


def has_integer_kernels(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


class _Linear:
    """Bytes times rounded weights. Hardware with no kernel for that multiplies them as floats."""

    def __init__(self, layer: Affine, activation: Activation = "none") -> None:
        self.bias, self.activation = layer.bias, activation
        self.steps = layer.weight.abs().amax(dim=1).clamp(min=1e-12) / WEIGHT_LEVELS
        levels = (layer.weight / self.steps[:, None]).round_()
        self.row_sums = levels.sum(dim=1) * self.steps
        self.zeros = torch.zeros(len(levels), dtype=torch.long)
        if has_integer_kernels(levels.device):
            self.weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8).contiguous(), None)
        else:
            self.weight = (levels * self.steps[:, None]).to(fastest_dtype(levels.device))

    def _product(self, levels: Tensor, step: float, zero: int, bias: Tensor | None) -> Tensor:
        if not self.weight.is_mkldnn:
            sums = step * ((levels.to(self.weight.dtype) - zero) @ self.weight.T).float()
            sums = sums if bias is None else sums + bias
            return ACTIVATIONS[self.activation](sums)
        operands = levels, step, zero, self.weight, self.steps, self.zeros, bias
        form = "none" if self.activation == "gelu" else ""
        return torch.as_tensor(
            torch.ops.onednn.qlinear_pointwise(
                *operands, 1.0, 0, torch.float32, self.activation, [], form
            )
        )

    def read(self, levels: Tensor) -> Tensor:
        """From the normalised stream."""
        return self._product(levels, 1 / LEVELS_PER_DEVIATION, 128, self.bias)

    def write(self, values: Tensor, stream: Tensor) -> None:
        """Add to the stream. Each token is rounded over its own range. `values` is used up."""
        low = values.amin(dim=-1, keepdim=True)
        step = (values.amax(dim=-1, keepdim=True) - low).clamp_(min=1e-12) / 255
        levels = values.mul_(1 / step).add_(0.5 - low / step).to(torch.uint8)
        stream.addcmul_(self._product(levels, 1.0, 0, None), step)
        stream.addcmul_(low, self.row_sums).add_(self.bias)


class Transformer:
    def __init__(
        self, blocks: Sequence[BlockWeights], activation: Activation, epsilon: float
    ) -> None:
        like = blocks[0].mlp_out.bias
        self.epsilon, self.turn = epsilon, rotation(len(like)).to(like)
        self.blocks = [
            (
                _Linear(self._reading(block.attention_norm, block.attention_in)),
                _Linear(self._writing(block.attention_out)),
                _Linear(self._reading(block.mlp_norm, block.mlp_in), activation),
                _Linear(self._writing(block.mlp_out)),
            )
            for block in blocks
        ]
        # The half makes the cast to bytes round.
        self.to_levels = [torch.full_like(like, n) for n in (LEVELS_PER_DEVIATION, 128.5)]

    def _reading(self, norm: Affine, layer: Affine) -> Affine:
        return Affine(layer.weight * norm.weight @ self.turn, layer.bias + layer.weight @ norm.bias)

    def _writing(self, layer: Affine) -> Affine:
        return Affine(self.turn.T @ layer.weight, layer.bias @ self.turn)

    def _normalised(self, stream: Tensor) -> Tensor:
        scale, shift = self.to_levels
        levels = functional.layer_norm(stream, scale.shape, scale, shift, self.epsilon)
        return levels.clamp_(0, 255).to(torch.uint8)

    def __call__(self, tokens: Tensor, causal: bool = False) -> Tensor:
        """(n, tokens, width) in and out."""
        stream = tokens @ self.turn
        for attention_in, attention_out, mlp_in, mlp_out in self.blocks:
            heads = attention_in.read(self._normalised(stream)).unflatten(2, (3, -1, HEAD_WIDTH))
            query, key, value = heads.permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=causal)
            attention_out.write(mixed.transpose(1, 2).flatten(2), stream)
            mlp_out.write(mlp_in.read(self._normalised(stream)), stream)
        return stream @ self.turn.T
