"""Tiny random networks in the layouts of DINOv2's and CLIP's published weights."""

import json

import timm
import torch
from safetensors.torch import save_file

WIDTH = 128
# A word that the tokenizer lacks is number 0.
WORDS = ["?", "a", "photo", "taken", "in", "sydney", "paris", "australia", "france"]


def write_dinov2(path):
    torch.manual_seed(0)
    sizes = {"embed_dim": WIDTH, "num_heads": 2, "depth": 2, "img_size": 56, "init_values": 0.7}
    model = timm.create_model("vit_small_patch14_dinov2", **sizes).eval()
    for name, tensor in model.state_dict().items():
        tensor += torch.randn_like(tensor) * (0.2 if "norm" in name else 0.04)
    save_file(model.state_dict(), path)
    return model


def write_clip(path):
    """With its tokenizer beside it."""
    torch.manual_seed(0)
    shapes = {
        "visual.conv1.weight": (WIDTH, 3, 32, 32),
        "visual.class_embedding": (WIDTH,),
        "visual.positional_embedding": (50, WIDTH),
        "visual.proj": (WIDTH, 32),
        "token_embedding.weight": (len(WORDS), WIDTH),
        "positional_embedding": (77, WIDTH),
        "text_projection": (WIDTH, 32),
    }
    layers = dict.fromkeys(("visual.ln_pre.", "visual.ln_post.", "ln_final."), (WIDTH,))
    for block in ("visual.transformer.resblocks.0.", "transformer.resblocks.0."):
        layers |= {block + name: (WIDTH,) for name in ("ln_1.", "ln_2.")}
        layers |= {
            block + n: (WIDTH, WIDTH) for n in ("attn.out_proj.", "mlp.c_fc.", "mlp.c_proj.")
        }
        layers[f"{block}attn.in_proj_"] = (3 * WIDTH, WIDTH)
    for name, shape in layers.items():
        shapes |= {f"{name}weight": shape, f"{name}bias": shape[:1]}
    weights = {name: 0.08 * torch.randn(shape) for name, shape in shapes.items()}
    weights |= {f"{n}weight": 1 + weights[f"{n}weight"] for n in layers if "ln_" in n}
    save_file(weights, path)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    path.with_name("tokenizer.json").write_text(json.dumps(tokenizer))
    return weights
