import io
from pathlib import Path

import numpy as np
import pytest
from blocks import write_video
from PIL import Image
from scipy import fft

from streetnet_platform.features import mpeg7
from streetnet_platform.imagery import videos
from streetnet_platform.imagery.photos import UnreadablePhotoError
from streetnet_platform.imagery.videos import read_video_tags, sample_frames
from streetnet_platform.settings.features import Feature


def pixels(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg)), float)


def fading(count, size=(64, 48)):
    return [Image.new("RGB", size, (round(250 * n / count),) * 3) for n in range(count)]


@pytest.mark.parametrize(
    ("name", "codec", "count"),
    [
        ("a.mp4", "h264", 40),
        ("b.MOV", "hevc", 40),
        ("long.mp4", "h264", 900),
        ("c.mov", "mpeg4", 8),
    ],
)
def test_frames_are_spread_evenly_over_the_video(name, codec, count):
    write_video(name, fading(count), codec)
    frames = list(map(pixels, sample_frames(Path(name), 4, 24)))
    assert {frame.shape for frame in frames} == {(24, 32, 3)}
    assert [f.mean() for f in frames] == pytest.approx(
        [31, 94, 156, 219], abs=34 if count > 99 else 5
    )


def test_a_single_frame_fills_every_sample():
    write_video("one.mp4", fading(1))
    assert len(sample_frames(Path("one.mp4"), 3, 24)) == 3


def test_a_phone_held_upright_gives_upright_frames_and_its_position():
    upright = np.zeros((64, 48, 3), np.uint8)
    upright[:20] = 255
    stored = Image.fromarray(np.rot90(upright))  # the player turns it a quarter clockwise
    write_video(
        "phone.mov", [stored] * 3, rotation=-90, metadata={"location": "+41.9000-087.7000/"}
    )
    (frame,) = map(pixels, sample_frames(Path("phone.mov"), 1, 48))
    assert np.abs(frame - upright).mean() < 8
    tags = read_video_tags(Path("phone.mov"))
    assert (tags.latitude, tags.longitude) == pytest.approx((41.9, -87.7))


def test_bad_videos_name_their_cause(monkeypatch):
    rng = np.random.default_rng(0)
    noise = [Image.fromarray(rng.integers(0, 255, (48, 64, 3), np.uint8)) for _ in range(40)]
    write_video("good.mp4", noise, options={"movflags": "faststart"})
    whole = Path("good.mp4").read_bytes()
    for content, cause in [
        (b"", "empty"),
        (b"not a video", "not an MP4 or MOV"),
        (whole[: len(whole) // 2], "cut off|damaged"),
        (b"ffconcat version 1.0\nfile good.mp4\n", "not an MP4 or MOV"),
    ]:
        Path("bad.mp4").write_bytes(content)
        with pytest.raises(UnreadablePhotoError, match=cause):
            sample_frames(Path("bad.mp4"), 8, 24)
    monkeypatch.setattr(videos, "MAX_FRAME_PIXELS", 1000)
    with pytest.raises(UnreadablePhotoError, match="more than 1,000 pixels"):
        sample_frames(Path("good.mp4"), 8, 24)


def striped(colour, axis=1):
    image = np.zeros((1, 160, 160, 3), np.uint8)
    image[:, :, np.arange(160) % 4 < 2] = colour
    return image if axis else image.swapaxes(1, 2).copy()


@pytest.mark.parametrize(("axis", "kind", "band"), [(1, 0, 0b100), (0, 1, 0b010)])
def test_the_descriptors_find_the_direction_and_colour_of_stripes(axis, kind, band):
    image = striped((255, 0, 0), axis)
    quarters, colour = mpeg7.block_quarters(image), mpeg7.block_colours(image)
    (red,) = np.unique(colour)
    assert red in (3, 4, 5)
    assert (mpeg7.edge_histogram(quarters).reshape(16, 5) == np.eye(5)[kind]).all()
    assert mpeg7.cedd(quarters, colour).reshape(6, 24)[kind, red] == 1
    assert mpeg7.fcth(quarters, colour).reshape(8, 24)[band, red] == 1


def test_the_colour_descriptors_and_the_length_of_all_five():
    image = np.full((1, 160, 160, 3), 200, np.uint8)
    assert mpeg7.colour_layout(image)[0] == pytest.approx([8 * 72, *[0] * 11], abs=1e-6)
    image[:, :, 80:] = 56
    expected = 8**0.5 * fft.dct(np.repeat([72.0, -72], 4), norm="ortho")[1]
    assert mpeg7.colour_layout(image)[0, :3] == pytest.approx([0, expected, 0], abs=1e-6)
    assert mpeg7.scalable_colour(image)[0, 0] == pytest.approx(2 * 0.5**0.5 / 16)
    vector = mpeg7.Mpeg7(Feature("mpeg7", 160)).describe(striped((0, 90, 255)))
    assert vector.shape == (1, 144 + 64 + 80 + 192 + 12)
    assert (vector**2).sum() == pytest.approx(5)


def test_a_title_in_another_encoding_does_not_hide_the_position():
    tags = {"title": "cafe corner", "location": "+41.9000-087.7000/"}
    write_video(path := Path("old.mov"), [Image.new("RGB", (64, 48))], metadata=tags)
    path.write_bytes(path.read_bytes().replace(b"cafe corner", b"caf\xe9 corner"))
    assert read_video_tags(path).latitude == 41.9
