"""Synthetic backgrounds without digits. They stand in for photographs, so that training needs no download."""

import numpy as np

LETTERS = "AEFHKMNPRVWXYacdefhkmnprtuvwxy+=#%&@"  # none of which passes for a digit


def clouds(size: tuple[int, int], rng: np.random.Generator, grain: float) -> np.ndarray:
    """Return smooth noise in 0..1 whose blobs are about `grain` pixels wide."""
    from PIL import Image

    H, W = size
    coarse = rng.random((int(H / grain / rng.uniform(0.7, 1.4)) + 2, int(W / grain) + 2), np.float32)
    return np.asarray(Image.fromarray(coarse).resize((W, H), Image.Resampling.BICUBIC)).clip(0, 1)


def background(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return an image (H, W) in 0..1 that has one or two patterns, blended or side by side."""
    first, second = (PATTERNS[k](size, rng) for k in rng.integers(len(PATTERNS), size=2))
    region = np.clip((clouds(size, rng, rng.uniform(60, 300)) - 0.5) * 40, 0, 1)
    share = region if rng.random() < 0.4 else np.float32(rng.uniform(0, 0.5) * rng.integers(2))
    mixed = (1 - share) * first + share * second
    mixed = (mixed - mixed.min()) / max(np.ptp(mixed), 1e-6)
    return 1 - mixed if rng.random() < 0.5 else mixed


def _fractal(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return noise summed over several scales, which may be folded into veins or cut into patches."""
    grains = rng.uniform(1.5, 8) * 2.0 ** np.arange(rng.integers(1, 6))
    weights = grains ** rng.uniform(0, 1)
    noise = sum(float(w / weights.sum()) * clouds(size, rng, g) for w, g in zip(weights, grains, strict=True))
    noise = (noise - np.mean(noise)) / np.std(noise)
    shaped = [0.5 + noise / 5, abs(noise) / rng.uniform(0.5, 2.5), (noise - rng.uniform(0, 1.5)) * rng.uniform(1, 4)]
    return np.clip(shaped[rng.integers(3)], 0, 1).astype(np.float32)


def _occluding_shapes(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Draw random shapes that occlude each other. As in photographs, the small ones are the most common."""
    from PIL import Image, ImageDraw

    picture = Image.new("L", size[::-1], int(rng.integers(256)))
    draw, smallest, kinds = ImageDraw.Draw(picture), rng.uniform(2, 14), rng.dirichlet([1, 1, 0.5, 0.1])
    count = int(min(size[0] * size[1] / smallest**2 * rng.uniform(0.02, 0.5), 2500))
    radii = np.minimum(smallest / rng.random(count) ** rng.uniform(0.2, 0.7), 150)
    middles, greys = rng.random((count, 2)) * size[::-1], rng.integers(256, size=count).tolist()
    corners = middles[:, None] + radii[:, None, None] * rng.normal(size=(count, 4, 2))
    halves = radii[:, None] * rng.uniform(0.5, 1, (count, 2))
    frames, rim = np.hstack([middles - halves, middles + halves]).tolist(), (None, None, 0, 255)[rng.integers(4)]
    for k, kind in enumerate(rng.choice(4, count, p=kinds)):
        if kind == 0:
            draw.ellipse(frames[k], greys[k], rim)
        elif kind == 1:
            draw.polygon(corners[k, : 3 + k % 2].ravel().tolist(), greys[k], rim)
        elif kind == 2:
            draw.line((4 * corners[k, :2] - 3 * middles[k]).ravel().tolist(), greys[k], 1 + k % 5)
        else:
            draw.rectangle(frames[k], greys[k], rim)
    return np.asarray(picture, np.float32) / 255


def _ruled_lines(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Draw ruled or squared paper, or a wall, at any angle and a little bent."""
    rows, columns = np.indices(size, np.float32) + clouds(size, rng, 150) * np.float32(rng.uniform(0, 12))
    angle = float(rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]) + rng.normal(0, 0.08))
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    u, v, width = cos * rows + sin * columns, cos * columns - sin * rows, rng.uniform(0.7, 3)
    gap, cross_gap = rng.uniform(8, 70), rng.choice([rng.uniform(10, 120), 1e5]).item()
    v = v + int(rng.integers(2)) * np.floor(u / gap + 0.5) * cross_gap / 2 + 5e3
    distance = np.minimum(
        abs(u / gap - np.rint(u / gap)) * gap, abs(v / cross_gap - np.rint(v / cross_gap)) * cross_gap
    )
    return np.clip(width - distance, 0, 1)


def _printed_text(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Draw lines of printed letters."""
    from PIL import Image, ImageDraw, ImageFont

    height = int(10 * 6 ** rng.random())
    picture, font = Image.new("L", size[::-1]), ImageFont.load_default(height)
    for top in range(0, size[0], int(height * rng.uniform(1.2, 3))):
        line = "".join(rng.choice([*LETTERS, *" " * 12], 2 * size[1] // height))
        ImageDraw.Draw(picture).text((-int(rng.integers(height)), top), line, 255, font)
    return np.asarray(picture, np.float32) / 255


PATTERNS = (_fractal,) * 3 + (_occluding_shapes,) * 4 + (_ruled_lines,) * 2 + (_printed_text,)
