"""`python -m benchmarks.plain_timm FOLDER`: DINOv2-S features, as a competent user makes them.

That is in bfloat16 where the hardware has it, and with the channels last. A GPU is fed by
loader processes, where there are enough photos to pay for starting them.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader

NAME = "vit_small_patch14_dinov2.lvd142m"
DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
# Decided here, so that the peer imports nothing of ours.
HAS_BFLOAT16 = torch.cpu.get_capabilities().get("avx512_bf16") and not os.getenv(
    "ONEDNN_MAX_CPU_ISA"
)
ON_GPU = DEVICE.type == "cuda"
DTYPE = torch.bfloat16 if HAS_BFLOAT16 or ON_GPU else torch.float32
BATCH = 64 if ON_GPU else 16


def load() -> torch.nn.Module:
    model = timm.create_model(NAME, pretrained=True, num_classes=0, img_size=224).eval()
    return model.to(DEVICE, DTYPE, memory_format=torch.channels_last)


@torch.inference_mode()
def features(model: torch.nn.Module, paths: Sequence[Path]) -> torch.Tensor:
    config = timm.data.resolve_data_config(
        {"input_size": (3, 224, 224), "crop_pct": 1}, model=model
    )
    transform, rows = timm.data.create_transform(**config), []
    loader = DataLoader(
        paths,
        BATCH,
        collate_fn=lambda some: torch.stack(
            [transform(Image.open(p).convert("RGB")) for p in some]
        ),
        num_workers=(readers := 12 if ON_GPU and len(paths) > 1000 else 0),
        multiprocessing_context="fork" if readers else None,
        pin_memory=ON_GPU,
    )
    for images in loader:
        tokens = model.forward_features(
            images.to(DEVICE, DTYPE, non_blocking=True, memory_format=torch.channels_last)
        ).float()
        rows.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1))
    return torch.cat(rows).cpu()


if __name__ == "__main__":
    features(load(), sorted(Path(sys.argv[1]).iterdir()))
