import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import deeplearn as dl

FOUR = [[(0.45, 0), (0.05, 0.6), (0.75, 0.6)], [(0.55, 0.25), (0.5, 1)]]  # strokes of (x, y), in heights
CLEAR = (0, 0, 0, 0)


def drawing(strokes=FOUR, canvas=(400, 300), at=(120, 50), height=200, width=24, pen="black", paper="white"):
    picture = Image.new("RGBA", canvas, paper)
    for stroke in strokes:
        points = [(at[0] + height * x, at[1] + height * y) for x, y in stroke]
        ImageDraw.Draw(picture).line(points, pen, width, joint="curve")
    return picture


def with_shape(picture, box, **style):
    ImageDraw.Draw(picture).rectangle(box, **style)
    return picture


def on_clear_margin(picture):
    canvas = Image.new("RGBA", (900, 700), CLEAR)
    canvas.paste(picture, (30, 40))
    return canvas


VARIANTS = {
    "transparent.png": lambda: drawing(paper=CLEAR),
    "white_on_transparent.png": lambda: drawing(pen="white", paper=CLEAR),
    "erased_with_white.png": lambda: with_shape(drawing(paper=CLEAR), (300, 20, 380, 90), fill="white"),
    "blackboard.png": lambda: drawing(pen="white", paper="black"),
    "blackboard_on_transparent.png": lambda: on_clear_margin(drawing(pen="white", paper="black")),
    "yellow.png": lambda: drawing(pen="yellow"),
    "red_on_equally_bright_green.png": lambda: drawing(pen=(255, 0, 0), paper=(0, 130, 0)),
    "pale_pencil.png": lambda: drawing(pen=(215, 215, 215), width=3),
    "one_pixel_pen.png": lambda: drawing(width=1),
    "corner_of_a_large_canvas.png": lambda: drawing(canvas=(2400, 1600), at=(2200, 1380), width=2),
    "filling_a_large_canvas.png": lambda: drawing(canvas=(1600, 1400), at=(200, 50), height=1300, width=1),
    "tiny.png": lambda: drawing(canvas=(16, 16), at=(3, 2), height=12, width=1),
    "touching_the_edges.png": lambda: drawing(canvas=(150, 200), at=(0, 0)),
    "stray_dot.png": lambda: with_shape(drawing(width=2), (380, 280, 386, 286), fill="black"),
    "frame_at_the_edge.png": lambda: with_shape(drawing(), (0, 0, 399, 299), outline="grey", width=3),
    "frame_inside.png": lambda: with_shape(drawing(), (10, 10, 390, 290), outline="black", width=4),
    "rough.jpg": lambda: drawing(pen="blue", width=5).convert("RGB"),
    "palette.gif": lambda: drawing(paper=CLEAR),
    "one_bit.bmp": lambda: drawing().convert("1"),
}


def read(picture, path):
    picture.save(path)
    return dl.read_digit(path)


@pytest.mark.parametrize("name", VARIANTS)
def test_any_way_of_saving_a_digit_gives_the_same_digit_in_mnists_form(tmp_path, name):
    plain, digit = read(drawing(), tmp_path / "plain.png"), read(VARIANTS[name](), tmp_path / name)
    assert digit.shape == (28, 28) and digit.dtype == np.float32 and digit.min() == 0 and digit.max() == 1
    assert np.count_nonzero(digit.any(axis=1)) == 20
    np.testing.assert_allclose(ndimage.center_of_mass(digit), 14, atol=0.51)
    assert 0.7 < digit.sum() / plain.sum() < 1.3
    shifted = (np.roll(digit, (i - 1, j - 1), axis=(0, 1)) for i, j in np.ndindex(3, 3))
    assert max(np.corrcoef(plain.ravel(), other.ravel())[0, 1] for other in shifted) > 0.85


@pytest.mark.parametrize("width", [1, 30])
def test_a_straight_one_and_a_square_zero_are_not_taken_for_frames(tmp_path, width):
    one = read(drawing([[(0, 0), (0, 1)]], width=width), tmp_path / "1.png")
    assert np.count_nonzero(one.any(axis=1)) == 20 and 2 <= np.count_nonzero(one.any(axis=0)) <= 4
    zero = read(with_shape(drawing([]), (20, 20, 380, 280), outline="black", width=width), tmp_path / "0.png")
    assert zero[14, 14] == 0 and zero[14].max() > 0.9


@pytest.mark.parametrize("paper", ["white", "black", CLEAR])
def test_a_blank_picture_is_refused(tmp_path, paper):
    with pytest.raises(ValueError, match="is blank"):
        read(drawing([], paper=paper), tmp_path / "blank.png")


def test_mnists_digits_drawn_large_and_thin_are_recognised_as_well_as_the_originals(tmp_path):
    train_x, train_y, test_x, test_y = dl.datasets.mnist("images")
    known = train_x[:10000].reshape(10000, -1)

    def accuracy(digits):
        distances = (known**2).sum(axis=1) - 2 * np.reshape(digits, (len(digits), -1)) @ known.T
        return np.mean(train_y[distances.argmin(axis=1)] == test_y[: len(digits)])

    redrawn = []
    for original in test_x[:200, :, :, 0]:
        depth = ndimage.distance_transform_edt(ndimage.zoom(original, 6, order=1) > 0.4)
        ridge = (depth > 0) & (depth >= ndimage.maximum_filter(depth, 3) - 0.75)
        paper = np.full((300, 400, 3), 255, np.uint8)
        paper[10:178, 220:388][ridge] = (200, 0, 60)
        redrawn.append(read(Image.fromarray(paper), tmp_path / "digit.png"))
    assert accuracy(redrawn) > accuracy(test_x[:200]) - 0.04
