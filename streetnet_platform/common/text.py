"""Bytes to text, for files as editors and spreadsheets save them."""

import logging
from pathlib import Path

from bs4 import UnicodeDammit

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


def encoding_of(content: bytes) -> str:
    """What a byte-order mark says, else UTF-8 if it is that, else Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"


def read_text(path: Path) -> str:
    return path.read_text(encoding_of(path.read_bytes()), "replace").removeprefix("\ufeff")
