"""Pictures of digits that owe nothing to the code that draws the detector's training pages."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import interpolate

from deeplearn.detection import GroundTruth, overlap


def composed(backgrounds, digits, labels, count, rng, strength=0.5, side=512):
    """Pages of up to 12 MNIST digits, 20 to 100 pixels high, over photographs that have `strength` times the ink's
    contrast. Every second page has dark ink. The light falls off by up to 40% across a page."""
    pages, order = [], iter(rng.permutation(len(digits)))
    for number in range(count):
        photo = Image.fromarray(backgrounds[number // 2 % len(backgrounds)]).convert("L").resize((side, side))
        page, boxes, placed = strength * np.rot90(np.asarray(photo) / 255, rng.integers(4)), [], []
        for k in (next(order) for _ in range(12)):
            digit = Image.fromarray(digits[k, :, :, 0])
            digit = digit.crop(digit.getbbox())
            h = round(20 * 5 ** rng.random())
            w = max(round(digit.width * h / digit.height), 1)
            for x, y in rng.integers(0, (max(side - w, 1), side - h), (30, 2)):
                if w < side and not overlap([x - 8, y - 8, w + 16, h + 16], boxes).any():
                    ink = np.asarray(digit.resize((w, h), Image.Resampling.BILINEAR)) / 255
                    page[y : y + h, x : x + w] += ink * (1 - page[y : y + h, x : x + w])
                    boxes.append([x, y, w, h])
                    placed.append(labels[k])
                    break
        page = (1 - page if number % 2 else page) * np.rot90(np.linspace(np.ones(side), 0.6, side), rng.integers(4))
        pages.append((np.rint(255 * page).astype(np.uint8), boxes, placed))
    return GroundTruth(*zip(*pages, strict=True))


STROKES = {  # points that a pen passes through, as x y pairs on a grid of 10 x 10
    0: ["3 0  1 2  0 6  1 9  3 10  5 8  6 4  5 1  3 0"],
    1: ["4 0  3.5 5  3 10"],
    2: ["1 2  3 0  5 1  5 4  2 8  0 10", "0 10  3 9.7  7 10"],
    3: ["1 1  3 0  5 1  4.5 3.5  2.5 4.7", "2.5 4.7  5 5.5  6 8  3 10  0.5 9"],
    4: ["1.5 0  1 3  0.5 5.5", "0.5 5.5  3 5.5  7 5.2", "5.5 0  5.2 5  5 10"],
    5: ["6.5 0  4 0.2  1.5 0.3", "1.5 0.3  1.2 2  1 4.5", "1 4.5  4 4  6 7  3.5 10  0.5 9"],
    6: ["5 0  2 2.5  0.5 7  2.5 10  5.5 8  4 5.5  1 7.5"],
    7: ["0 0.3  3 0.2  6.5 0", "6.5 0  4.3 5  2.5 10"],
    8: ["5.5 1  3 0  1 2  3 4.7  5.5 8  3 10  0.7 8  3 4.7  5.5 1"],
    9: ["5.5 1  3 0  0.5 2.5  2 4.8  4.5 3.8  5.7 1", "5.7 1  5.3 5  4.5 10"],
}


def simulated_photograph(file, rng, ruled=False):
    """A 12-megapixel JPEG of 20 digits in a thin blue pen, on paper that lies askew on a desk under uneven light.
    Returns the digits in reading order."""
    W, H = 4032, 3024
    paper, digits = Image.new("RGB", (W, H), (236, 232, 220)), rng.permutation(20) % 10
    draw = ImageDraw.Draw(paper)
    for y in range(100, H, 150) if ruled else ():
        draw.line((0, y, W, y), (190, 200, 215), 4)
    for k, digit in enumerate(digits):
        height = rng.uniform(110, 240)
        corner = np.array([550 + 680 * (k % 5), 550 + 600 * (k // 5) - height / 2]) + rng.uniform(-30, 30, 2)
        slant, waves = np.array([[rng.uniform(0.85, 1.2), 0], [rng.uniform(-0.25, 0.1), 1]]), rng.uniform(0, 7, 2)
        for stroke in STROKES[digit]:
            points = np.array(stroke.split(), float).reshape(-1, 2)
            curve = interpolate.CubicSpline(np.arange(len(points)), points)(np.linspace(0, len(points) - 1, 50))
            curve += 0.3 * np.sin(0.6 * curve[:, ::-1] + waves)
            draw.line((corner + curve @ slant * height / 10).ravel().tolist(), (40, 50, 120), 7, joint="curve")
    photo = paper.resize((W - 300, H - 300)).rotate(1.5, Image.Resampling.BILINEAR, fillcolor=(95, 70, 50))
    photo = photo.crop((-150, -150, W - 150, H - 150)).filter(ImageFilter.BoxBlur(1))
    light = np.asarray(Image.fromarray(rng.uniform(0.45, 1, (3, 4)).astype(np.float32)).resize((W, H)))
    pixels = np.asarray(photo) * light[:, :, None] + 4 * rng.standard_normal((H, W, 1), np.float32)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, quality=88)
    return digits
