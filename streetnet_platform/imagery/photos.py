"""Opens photos the right way up, and in eight bits."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

register_heif_opener()

MAX_PIXELS = 170_000_000  # a 16K panorama has 134 million
JPEG_QUALITY = 90


class UnreadablePhotoError(Exception):
    pass


@contextmanager
def opened(source: Path | bytes) -> Iterator[Image.Image]:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise UnreadablePhotoError(f"more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadablePhotoError("not an image") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UnreadablePhotoError(getattr(error, "strerror", None) or "damaged image") from None


def photo_size(source: Path | bytes) -> tuple[int, int]:
    """Width and height as stored, from the header alone."""
    with opened(source) as stored:
        return stored.size


def open_photo(source: Path | bytes, size_px: int, slack: float = 1) -> Image.Image:
    """The whole photo, upright, in RGB, its shorter side shrunk to `size_px`.

    One that is at most `slack` times that is left as it is, which is much quicker.
    """
    with opened(source) as stored:
        stored.draft("RGB", (size_px, size_px))
        image = ImageOps.exif_transpose(stored)
        image = (_in_eight_bits(image) if is_deep(stored) else image).convert("RGB")
    if min(image.size) > slack * size_px:
        image = ImageOps.cover(image, (size_px, size_px), Image.Resampling.LANCZOS)
    return image


def is_deep(stored: Image.Image) -> bool:
    """Whether it has over eight bits a sample, of which it may use only some."""
    bits = getattr(stored, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (8,))
    return stored.mode.startswith(("I", "F")) or max(bits) > 8


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """White is the top of the smallest usual range that holds the picture."""
    if image.mode.startswith(("I", "F")):
        levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    else:  # Pillow keeps only the upper byte of colours
        levels = np.asarray(image.convert("RGB"), np.float32) * 257
        if levels.max() < 1 << 12:
            raise UnreadablePhotoError("too dark for its 16 bits; save it with 8")
    brightest = float(levels.max())
    white = next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits), brightest)
    if image.mode == "F" and np.median(levels) <= 1:  # highlights may pass 1
        white = 1
    return Image.fromarray((levels * (255 / white)).round().clip(0, 255).astype(np.uint8))


def encode_jpeg(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def shard_jpeg(source: Path | bytes, size_px: int) -> bytes:
    """A photo as it is stored in a shard. A JPEG that needs no change is not encoded again."""
    image = open_photo(source, size_px)  # decodes it all, which alone finds a cut-off file
    with opened(source) as stored:
        as_wanted = (stored.format, stored.mode, stored.size) == ("JPEG", "RGB", image.size)
        if as_wanted and not stored.getexif():
            return source if isinstance(source, bytes) else source.read_bytes()
    return encode_jpeg(image)
