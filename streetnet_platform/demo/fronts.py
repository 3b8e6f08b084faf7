"""Paints a street front, as seen from the road. Lengths are fractions of the picture."""

from dataclasses import dataclass
from functools import cache
from random import Random

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
Range = tuple[float, float]

GROUND = 0.78
KERB = 0.86
ROAD = 0.9
# Every district has a few buildings of another kind.
STRAY_BUILDING_CHANCE = 0.15


@dataclass(frozen=True)
class Look:
    walls: tuple[Colour, ...]
    width: Range
    height: Range
    gap: Range
    window_pitch: float
    trees: int = 0
    pitched_roof: bool = False
    signs: bool = False
    shutters: bool = False


LOOKS = {
    "downtown": Look(
        ((120, 140, 160), (170, 170, 165), (90, 105, 125)), (0.3, 0.5), (0.65, 0.9), (0, 0.02), 0.06
    ),
    "rowhouses": Look(
        ((150, 75, 55), (175, 110, 80), (190, 170, 140)),
        (0.16, 0.22),
        (0.38, 0.5),
        (0, 0),
        0.09,
        trees=1,
    ),
    "suburb": Look(
        ((225, 220, 200), (185, 200, 210), (200, 170, 130)),
        (0.24, 0.34),
        (0.16, 0.26),
        (0.1, 0.25),
        0.11,
        trees=3,
        pitched_roof=True,
    ),
    "warehouses": Look(
        ((140, 140, 135), (160, 145, 120), (110, 120, 115)),
        (0.5, 0.9),
        (0.24, 0.36),
        (0.04, 0.15),
        0.3,
        shutters=True,
    ),
    "nightlife": Look(
        ((70, 60, 70), (130, 70, 60), (110, 100, 95)),
        (0.2, 0.32),
        (0.3, 0.48),
        (0, 0.01),
        0.1,
        signs=True,
    ),
}
SKIES = ((150, 190, 230), (195, 205, 215), (120, 165, 220), (215, 205, 190))
BRIGHT = ((230, 50, 90), (250, 200, 40), (40, 200, 210), (170, 70, 220), (240, 120, 30))
CARS = ((200, 200, 205), (30, 30, 35), (160, 30, 30), (40, 70, 140), (235, 235, 235))


class _Canvas:
    def __init__(self, size_px: int, random: Random) -> None:
        self.size_px, self.random = size_px, random
        self.light = random.uniform(0.75, 1.15)
        self.sky = random.choice(SKIES)
        self.image = Image.new("RGB", (size_px, size_px), self.lit(self.sky))
        self.draw = ImageDraw.Draw(self.image)

    def lit(self, colour: Colour) -> tuple[int, ...]:
        return tuple(min(255, max(0, int(channel * self.light))) for channel in colour)

    def varied(self, choices: tuple[Colour, ...]) -> Colour:
        red, green, blue = (c + self.random.randint(-14, 14) for c in self.random.choice(choices))
        return red, green, blue

    def box(self, left: float, top: float, width: float, height: float, colour: Colour) -> None:
        self.draw.rectangle(self._pixels(left, top, left + width, top + height), self.lit(colour))

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        corners = self._pixels(x - radius, y - radius, x + radius, y + radius)
        self.draw.ellipse(corners, self.lit(colour))

    def polygon(self, points: tuple[float, ...], colour: Colour) -> None:
        self.draw.polygon(self._pixels(*points), self.lit(colour))

    def _pixels(self, *fractions: float) -> list[float]:
        return [fraction * self.size_px for fraction in fractions]


def paint_front(
    district: str, size_px: int, seed: int, askew_deg: float = 0, paving: str = ""
) -> Image.Image:
    """`askew_deg`, from -90 to 90, is how far the camera is turned from facing the front."""
    random = Random(seed)
    canvas = _Canvas(size_px, random)
    look = LOOKS[district]
    canvas.box(0, GROUND - 0.03, 1, 1, (95, 135, 75) if look.pitched_roof else (165, 160, 150))
    canvas.box(0, KERB, 1, 1, canvas.varied(((75, 75, 80),)))
    left = -random.uniform(0, 0.2)
    while left < 1:
        stray = random.random() < STRAY_BUILDING_CHANCE
        building = random.choice(list(LOOKS.values())) if stray else look
        left += _building(canvas, building, left) + random.uniform(*look.gap)
    for _ in range(random.randint(0, look.trees + 1)):
        _tree(canvas, random.random())
    for _ in range(random.randint(0, 2)):
        _car(canvas, random.uniform(-0.1, 0.9))
    if askew_deg:
        _turn(canvas, askew_deg)
    if paving:
        canvas.draw.rectangle((0, ROAD * size_px, size_px, size_px), paving)
    mark = _watermark(size_px)
    canvas.image.paste("white", (2, size_px - mark.height - 1), mark)
    return canvas.image


def _turn(canvas: _Canvas, askew_deg: float) -> None:
    """Foreshorten the front towards the horizon, and fill what it leaves with road and sky."""
    front, side = canvas.image.copy(), canvas.size_px
    turned = abs(askew_deg) / 90
    width, depth, horizon = side * (1 - 0.7 * turned), 1.5 * turned, side * 0.65
    canvas.box(0, 0, 1, 0.65, canvas.sky)
    canvas.box(0, 0.65, 1, 1, canvas.varied(((75, 75, 80),)))
    recede = depth / (1 + depth) / width
    to_front = (side / (1 + depth) / width, 0, 0, -horizon * recede, 1, 0, -recede, 0)
    warped = front.convert("RGBA").transform(
        (round(width), side), Image.Transform.PERSPECTIVE, to_front, Image.Resampling.BILINEAR
    )
    canvas.image.paste(warped, mask=warped)
    if askew_deg < 0:
        canvas.image.paste(canvas.image.transpose(Image.Transpose.FLIP_LEFT_RIGHT))


def _building(canvas: _Canvas, look: Look, left: float) -> float:
    """Paint one building and return its width."""
    random = canvas.random
    width, height = random.uniform(*look.width), random.uniform(*look.height)
    top = GROUND - height
    canvas.box(left, top, width, height, canvas.varied(look.walls))
    roof = canvas.varied(((70, 60, 58),))
    canvas.box(left, top, width, 0.012, roof)
    if look.pitched_roof:
        canvas.polygon(
            (left - 0.02, top, left + width / 2, top - 0.1, left + width + 0.02, top), roof
        )
    glass = canvas.varied(((45, 60, 80), (170, 200, 215)))
    columns = max(1, round(width / look.window_pitch))
    pitch = width / columns
    for column in range(columns):
        x = left + (column + 0.25) * pitch
        if look.shutters:
            canvas.box(x, GROUND - 0.16, pitch / 2, 0.16, canvas.varied(((85, 95, 105),)))
        for floor in range(int((height - 0.05) / look.window_pitch)):
            y = top + 0.035 + floor * look.window_pitch
            canvas.box(x, y, pitch / 2, min(look.window_pitch / 2, 0.055), glass)
    canvas.box(left + random.uniform(0.1, 0.7) * width, GROUND - 0.09, 0.04, 0.09, roof)
    if look.signs:
        canvas.box(left + 0.01, GROUND - 0.16, width - 0.02, 0.05, canvas.varied(BRIGHT))
    return width


def _tree(canvas: _Canvas, x: float) -> None:
    radius = canvas.random.uniform(0.06, 0.12)
    canvas.box(x - 0.008, 0.62, 0.016, KERB - 0.64, (80, 60, 40))
    canvas.disc(x, 0.66 - radius, radius, canvas.varied(((60, 115, 55), (95, 130, 50))))


def _car(canvas: _Canvas, left: float) -> None:
    paint = canvas.varied(CARS)
    canvas.box(left, 0.83, 0.26, 0.055, paint)
    canvas.box(left + 0.06, 0.79, 0.14, 0.04, paint)
    canvas.box(left + 0.075, 0.798, 0.11, 0.028, (50, 65, 80))
    for wheel in (0.055, 0.205):
        canvas.disc(left + wheel, 0.888, 0.022, (20, 20, 20))


@cache
def _watermark(size_px: int) -> Image.Image:
    font = ImageFont.load_default(max(8, size_px // 14))
    *_, width, height = font.getbbox("synthetic")
    mark = Image.new("L", (int(width), int(height)))
    ImageDraw.Draw(mark).text((0, 0), "synthetic", 255, font)
    return mark
