"""Measures `tl-mnist predict` on generated pictures of the kinds that people make.

Needs NumPy, Pillow and the DejaVu or Liberation fonts. The pictures are kept, and named by label.
"""

import argparse
import gzip
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Array = NDArray[np.float32]
Size = tuple[int, int]
Colour = tuple[float, float, float]
FILTERS = [Image.Resampling[name] for name in ("NEAREST", "BILINEAR", "BICUBIC", "LANCZOS")]
PENS: list[Colour] = [(15, 15, 20), (25, 40, 140), (170, 30, 35), (20, 100, 50), (100, 100, 105)]
# How the pixels are stored under each EXIF orientation.
STORED = {3: "ROTATE_180", 6: "ROTATE_90", 8: "ROTATE_270", 2: "FLIP_LEFT_RIGHT", 5: "TRANSPOSE"}


def skeleton(digit: Image.Image) -> set[Size]:
    """The centre line of a digit at 84x84, by Zhang and Suen's thinning."""
    ink = np.pad(np.asarray(digit.resize((84, 84), Image.Resampling.BICUBIC)) > 100, 1)
    around = [(1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1)]
    for turn in range(24):
        ring = np.stack([np.roll(ink, shift, (0, 1)) for shift in around])
        count, starts = ring.sum(0), (~ring & np.roll(ring, -1, 0)).sum(0)
        a, b, c, d = np.roll(ring[::2], 2 * (turn % 2), 0)
        ink &= ~((count >= 3) & (count <= 6) & (starts == 1) & ~(b & c & (a | d)))
    return {(int(x), int(y)) for y, x in np.argwhere(ink)}


class Scene:
    """The random choices for one picture of one digit."""

    def __init__(self, seed: str, digit: Image.Image, label: int, fonts: list[Path]) -> None:
        self.random, self.digit, self.label, self.fonts = Random(seed), digit, label, fonts
        self.noise = np.random.default_rng(self.random.getrandbits(32))

    def size(self, low: int, high: int) -> Size:
        side = self.random.randint(low, high)
        other = int(side * self.random.choice([1, 0.75, 0.5625]))
        return self.random.choice([(side, other), (other, side)])

    def marker(self, extent: int) -> Image.Image:
        side = round(extent * 1.4)
        return self.digit.resize((side, side), self.random.choice(FILTERS))

    def pen(self, extent: int) -> Image.Image:
        scale, points = extent / 54, skeleton(self.digit)
        width = max(1, round(extent * self.random.uniform(0.005, 0.05)))
        ink = Image.new("L", (int(88 * scale), int(88 * scale)))
        draw = ImageDraw.Draw(ink)
        for x, y in points:
            draw.circle((x * scale, y * scale), (width - 1) / 2, 255)
            for u, v in {(x + 1, y), (x, y + 1), (x + 1, y + 1), (x - 1, y + 1)} & points:
                draw.line([x * scale, y * scale, u * scale, v * scale], 255, width)
        return ink

    def font(self, extent: int) -> Image.Image:
        ink = Image.new("L", (2 * extent, 2 * extent))
        font = ImageFont.truetype(self.random.choice(self.fonts), extent * 1.35)
        ImageDraw.Draw(ink).text((extent, extent), str(self.label), 255, font, "mm")
        return ink

    def glyph(self, extent: int, tool: str = "") -> Image.Image:
        """The digit's coverage, cropped; by default an MNIST digit as it is or redrawn thin."""
        tools = {"marker": self.marker, "pen": self.pen, "font": self.font}
        ink = tools[tool or self.random.choice(["marker", "pen"])](extent)
        return ink.crop(ink.getbbox())

    def page(self, size: Size, low: float = 0.3, high: float = 0.8, tool: str = "") -> Array:
        """Coverage from 0 to 1, with the digit anywhere, spanning `low` to `high` of the page."""
        ink = self.glyph(int(min(size) * self.random.uniform(low, high)), tool)
        page = Image.new("L", size)
        x, y = (self.random.randint(0, max(0, a - b)) for a, b in zip(size, ink.size, strict=True))
        page.paste(ink, (x, y))
        return np.asarray(page, np.float32) / np.float32(255)

    def paint(self, ink: Array, pen: Colour, paper: Colour) -> Array:
        start, end = np.array(paper, np.float32), np.array(pen, np.float32)
        return start + ink[..., None] * (end - start)

    def grainy(self, pixels: Array, most: float) -> Array:
        grain = self.noise.standard_normal((*pixels.shape[:2], 1), np.float32)
        return pixels + grain * np.float32(self.random.uniform(0, most))

    def light(self, size: Size) -> Array:
        """A gradient, a vignette, and mostly a shadow: an edge or a band, sharp or soft."""
        uniform = self.random.uniform
        y, x = np.mgrid[-1:1:200j, -1:1:200j]
        along, across = (x * np.cos(a) + y * np.sin(a) for a in (uniform(0, 7), uniform(0, 7)))
        light = (1 + uniform(0, 0.3) * along) * (1 - uniform(0, 0.22) * (x * x + y * y))
        across -= uniform(-0.7, 0.7)
        depth = self.random.choice([across, across, uniform(0.15, 0.4) - abs(across), across - 9])
        light *= 1 - uniform(0.1, 0.5) * np.clip(0.5 + depth / uniform(0.02, 0.4), 0, 1)
        field = Image.fromarray((light / light.max()).astype(np.float32))
        return np.asarray(field.resize(size, Image.Resampling.BILINEAR))[..., None]

    def photograph(self, pixels: Array) -> Image.Image:
        lit = picture(pixels * self.light((pixels.shape[1], pixels.shape[0])))
        soft = lit.filter(ImageFilter.BoxBlur(self.random.uniform(0, 1.2)))
        return picture(self.grainy(np.asarray(soft, np.float32), 10))

    def sheet(self, ink: Array) -> Array:
        white = self.random.uniform(175, 250)
        paper = (white, white - self.random.uniform(0, 12), white - self.random.uniform(0, 35))
        return self.paint(ink, self.random.choice(PENS), paper)


def picture(pixels: Array) -> Image.Image:
    return Image.fromarray(np.clip(pixels + 0.5, 0, 255).astype(np.uint8))


def plain(ink: Array) -> Image.Image:
    return picture(255 - 255 * ink)


def grey_paper(s: Scene) -> Image.Image:
    paper = s.random.uniform(110, 220)
    pen = s.random.uniform(0, paper - 70)
    pixels = s.grainy(s.paint(s.page(s.size(80, 600)), (pen, pen, pen), (paper, paper, paper)), 12)
    for _ in range(s.random.randrange(25)):
        y, x = (s.random.randrange(side) for side in pixels.shape[:2])
        speck = 1 + s.random.randint(0, len(pixels) // 150)
        pixels[y : y + speck, x : x + speck] = s.random.choice([0, 0, 255])
    return picture(pixels).convert("L")


def coloured(s: Scene) -> Image.Image:
    pen, paper = s.random.sample([*PENS, (255, 230, 0), (255, 255, 255), (90, 200, 250)], 2)
    image = picture(s.paint(s.page(s.size(80, 500)), pen, paper))
    return s.random.choice([image, image.quantize(16)])


def transparent(s: Scene) -> Image.Image:
    ink = s.page(s.size(60, 600))
    pen = s.random.choice([*PENS, (0, 0, 0), (255, 255, 255), (255, 255, 255)])
    hidden = s.random.choice([pen, (0, 0, 0), (255, 255, 255)])
    image = picture(np.dstack([s.paint(np.ceil(ink), pen, hidden), 255 * ink]))
    return image.convert(s.random.choice(["RGBA", "RGBA", "LA", "P"]))


def deep(s: Scene) -> Image.Image:
    ink, white = s.page(s.size(60, 600)), s.random.choice([65535, 65535, 50000, 4095, 255])
    return Image.fromarray((white * s.random.choice([ink, 1 - ink * 0.9])).astype(np.uint16))


def ruled(s: Scene, ink: Array) -> Image.Image:
    lines, gap = np.zeros_like(ink), len(ink) // s.random.randint(5, 14)
    for row in range(s.random.randint(1, 3)):
        lines[row + gap // 2 :: gap] = s.random.uniform(0.1, 0.25)
    lines = np.maximum(lines, s.random.choice([0, 0.2]) * (np.arange(ink.shape[1]) % gap < 2))
    turned = Image.fromarray(lines.astype(np.float32)).rotate(s.random.uniform(-4, 4))
    return s.photograph(s.sheet(np.maximum(ink, np.asarray(turned))))


def on_desk(s: Scene, blank: bool = False) -> Image.Image:
    width, height = s.size(600, 1000)
    share = s.random.uniform(0.55, 1)
    ink = s.page((int(width * share * 0.75), int(height * share * 0.75)), 0.35, 0.9)
    sheet = picture(s.sheet(np.pad(ink * (not blank), min(ink.shape) // 6))).convert("RGBA")
    sheet = sheet.rotate(s.random.uniform(-8, 8), Image.Resampling.BILINEAR, expand=True)
    grain = s.noise.random((height // 6, 5), np.float32)
    wood = np.asarray(Image.fromarray(grain).resize((width, height)))
    desk = picture(s.paint(wood, (120, 85, 50), (90, 60, 35)) * s.random.uniform(0.4, 1.2))
    desk.paste(sheet, ((width - sheet.width) // 2, (height - sheet.height) // 2), sheet)
    return s.photograph(np.asarray(desk, np.float32))


def cropped(s: Scene) -> Image.Image:
    ink = np.asarray(s.glyph(s.random.randint(30, 300)), np.float32) / np.float32(255)
    sides = s.random.choice([0, 0, max(0, (ink.shape[0] - ink.shape[1]) // 2)])
    ink = np.pad(ink, ((0, 0), (sides, sides)))
    return plain(s.random.choice([ink, ink, 1 - ink]))


def tiny(s: Scene) -> Image.Image:
    side = s.random.randint(14, 27)
    return plain(np.asarray(s.digit.resize((side, side), Image.Resampling.LANCZOS)) / 255)


def blank(s: Scene) -> Image.Image:
    ink = np.zeros(s.size(28, 900), np.float32)
    return s.random.choice([plain(ink), s.photograph(s.sheet(ink)), s.photograph(s.sheet(ink))])


KINDS: dict[str, tuple[str, Callable[[Scene], Image.Image]]] = {
    "mnist": ("png", lambda s: s.digit),
    "dark-on-light": ("png", lambda s: plain(s.page(s.size(50, 600), tool="marker"))),
    "light-on-dark": ("png", lambda s: picture(255 * s.page(s.size(50, 600)))),
    "thin-pen": ("png", lambda s: plain(s.page(s.size(100, 900), tool="pen"))),
    "fonts": ("png", lambda s: plain(s.page(s.size(50, 500), tool="font"))),
    "grey-paper": ("png", grey_paper),
    "coloured": ("png", coloured),
    "transparent": ("png", transparent),
    "16-bit": ("png", deep),
    "photo": ("jpg", lambda s: s.photograph(s.sheet(s.page(s.size(500, 1200), 0.15)))),
    "photo-ruled": ("jpg", lambda s: ruled(s, s.page(s.size(500, 900), 0.2))),
    "photo-on-desk": ("jpg", on_desk),
    "large": ("jpg", lambda s: plain(s.page(s.size(3000, 4032), 0.03, 0.6))),
    "off-centre": ("png", lambda s: plain(s.page(s.size(400, 1000), 0.08, 0.25))),
    "cropped": ("png", cropped),
    "tiny": ("png", tiny),
    "blank": ("jpg", blank),
}


def save(image: Image.Image, path: Path, random: Random) -> None:
    if path.suffix == ".png":
        return image.save(path, compress_level=1)
    exif = Image.Exif()
    exif[0x0112] = orientation = random.choice([1, 6, 6, *STORED])
    if orientation in STORED:
        image = image.transpose(Image.Transpose[STORED[orientation]])
    image.save(path, exif=exif, quality=random.randint(60, 95), progressive=random.random() < 0.2)


def generate(kind: str, args: argparse.Namespace) -> dict[str, int | None]:
    """Writes the pictures of one kind that aren't there yet, and returns each one's label."""
    images, labels = (
        gzip.decompress((args.data / f"t10k-{name}-ubyte.gz").read_bytes())
        for name in ("images-idx3", "labels-idx1")
    )
    fonts = sorted(
        path for name in ("DejaVuS", "Liberation") for path in args.fonts.rglob(f"{name}*.ttf")
    )
    suffix, make = KINDS[kind]
    (args.out / kind).mkdir(parents=True, exist_ok=True)
    answers: dict[str, int | None] = {}
    for row in Random(f"{args.seed} {kind}").sample(range(10_000), 10_000)[: args.count]:
        label = labels[8 + row]
        path = args.out / kind / f"{label}-{args.seed}-{row}.{suffix}"
        answers[str(path)] = None if kind == "blank" else label
        if not path.exists():
            digit = Image.frombytes("L", (28, 28), images[16 + 784 * row :][:784])
            scene = Scene(f"{args.seed} {kind} {row}", digit, label, fonts)
            save(make(scene), path, scene.random)
    return answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", help="what `tl-mnist --save` wrote")
    parser.add_argument("data", type=Path, help="the folder of MNIST's .gz files")
    parser.add_argument("--program", default="target/debug/tl-mnist")
    parser.add_argument("--out", type=Path, default=Path("target/pictures"))
    parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts"))
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    for kind in KINDS:
        answers = generate(kind, args)
        command = [args.program, "predict", "--json", "--load", args.weights, *answers]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
        right = sum(event["label"] == answers[event["file"]] for event in map(json.loads, lines))
        print(f"{kind:14} {right / len(answers):6.1%}", flush=True)


if __name__ == "__main__":
    main()
