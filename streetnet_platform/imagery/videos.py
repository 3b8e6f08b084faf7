"""Frames and positions from MP4 and MOV files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from streetnet_platform.imagery.metadata import Metadata
from streetnet_platform.imagery.photos import UnreadablePhotoError, encode_jpeg

MAX_FRAME_PIXELS = 8192 * 4320
# A frame nearer than this is reached sooner by decoding on than by going back to a key frame.
SEEK_BEYOND_S = 2.0
POSITION_KEYS = ("location", "com.apple.quicktime.location.ISO6709")


@contextmanager
def _opened(source: Path | IO[bytes]) -> Iterator[InputContainer]:
    """With the format fixed, a playlist that is named like a video cannot open anything else."""
    try:
        if isinstance(source, Path) and not source.stat().st_size:
            raise UnreadablePhotoError("the video is empty")
        name = str(source.absolute()) if isinstance(source, Path) else source
        limit = {"max_pixels": str(MAX_FRAME_PIXELS)}
        with av.open(name, "r", "mov", options=limit) as container:
            if not container.streams.video:
                raise UnreadablePhotoError("the video has no picture")
            yield container
    except av.FFmpegError:
        raise UnreadablePhotoError("damaged, or not an MP4 or MOV video") from None
    except OSError as error:
        raise UnreadablePhotoError(error.strerror) from None


def sample_frames(source: Path | IO[bytes], count: int, size_px: int) -> list[bytes]:
    """Upright JPEGs of the frames in the middle of `count` equal stretches of time.

    In a long video, a frame from the first half of its stretch will do if it is quicker to reach.
    """
    with _opened(source) as container:
        stream = container.streams.video[0]
        if stream.cctx is None or not stream.time_base:
            raise UnreadablePhotoError("the video has an unknown codec")
        if stream.cctx.width * stream.cctx.height > MAX_FRAME_PIXELS:
            raise UnreadablePhotoError(f"frames of more than {MAX_FRAME_PIXELS:,} pixels")
        stream.cctx.thread_type = "AUTO"
        first = stream.start_time or 0
        length = stream.duration or (container.duration or 0) / av.time_base / stream.time_base
        frames, shown, jpegs = container.decode(stream), None, []
        stretch = float(length) / count
        for due in first + (np.arange(count) + 0.5) * stretch:
            if (due - ((shown and shown.pts) or first)) * stream.time_base > SEEK_BEYOND_S:
                container.seek(int(due), stream=stream)
                frames, shown = container.decode(stream), None
                due -= stretch / 2 * (stretch * stream.time_base > 2 * SEEK_BEYOND_S)
            while shown is None or (shown.pts or 0) + (shown.duration or 0) <= due:
                if (shown := next(frames, None)) is None:
                    raise UnreadablePhotoError("the video is cut off, or has no frames")
            jpegs.append(_as_jpeg(shown, float(stream.sample_aspect_ratio or 1), size_px))
    return jpegs


def _as_jpeg(frame: av.VideoFrame, pixel_aspect: float, size_px: int) -> bytes:
    size = np.array([frame.width * pixel_aspect, frame.height])
    width, height = np.maximum(size * min(1, size_px / size.min()), 1).round().astype(int).tolist()
    pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA")
    return encode_jpeg(Image.fromarray(np.rot90(pixels, round(frame.rotation / 90))))


def read_video_tags(path: Path) -> Metadata:
    """The position that a phone wrote, if any."""
    with _opened(path) as container:
        written = "".join(container.metadata.get(key, "") for key in POSITION_KEYS)
    found = re.match(r"([+-]\d+\.\d+)([+-]\d+\.\d+)", written)
    return Metadata(float(found[1]), float(found[2])) if found else Metadata()
