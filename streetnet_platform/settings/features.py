"""Which feature a model reads of an image."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from streetnet_platform.common.files import digest
from streetnet_platform.settings.weights_file import get_weights_key

# The built-in backbones. Any other name is that of a model in timm.
DINOV2, CLIP = "dinov2-int8", "clip-int8"
# The kind of feature that another tool has made, and that stands in for a backbone's.
TABLE = "table"


@dataclass(frozen=True)
class Feature:
    """Models that ask for the same feature share one computation of it."""

    kind: str
    size_px: int
    network: str = ""
    # A file to use in place of the network's published weights.
    weights: Path | None = None
    # For a saved model: the hash of the weights that it was trained on. Others are refused.
    weights_hash: str | None = field(default=None, compare=False)

    # A plug-in's, so that two versions of it are two features.
    code_version: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "code_version", getattr(self.kind, "version", ""))

    @property
    def extractor(self) -> str:
        return "int8" if self.network in (DINOV2, CLIP) else self.kind

    @property
    def name(self) -> str:
        own = digest(get_weights_key(self.weights))[:6] if self.weights else ""
        words = f"{self.kind} {self.network} {own} {self.size_px}"
        return re.sub(r"[^a-z0-9]+", "-", words.lower().removesuffix(" 0")).strip("-")


TABLE_FEATURE = Feature(TABLE, 0)
