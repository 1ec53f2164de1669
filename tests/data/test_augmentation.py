from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import deeplearn as dl
from deeplearn import ops
from deeplearn.io import store
from deeplearn.training.samples import Column, Samples

IMAGES = np.random.default_rng(0).random((3, 7, 7, 5))


def test_fixed_changes_move_the_pixels_where_they_say(device):
    def changed(**options):
        return dl.Augmenter(**options).apply(IMAGES, device=device)

    np.testing.assert_allclose(changed(), IMAGES, atol=1e-12)
    np.testing.assert_allclose(changed(rotate=(90, 90)), np.rot90(IMAGES, axes=(1, 2)), atol=1e-12)
    shifted = changed(shift_x=(2, 2), shift_y=(-1, -1), fill=[1, 2, 3, 4, 5])
    np.testing.assert_allclose(shifted[:, :-1, 2:], IMAGES[:, 1:, :-2], atol=1e-12)
    np.testing.assert_allclose(shifted[0, 0, 0], [1, 2, 3, 4, 5])
    np.testing.assert_allclose(changed(scale_x=(3, 3))[:, :, ::3], IMAGES[:, :, 2:5], atol=1e-12)
    np.testing.assert_allclose(changed(scale_y=(3, 3))[:, ::3], IMAGES[:, 2:5], atol=1e-12)
    np.testing.assert_allclose(changed(shear_x=(45, 45))[:, 4, 1:], IMAGES[:, 4, :-1], atol=1e-12)
    np.testing.assert_allclose(changed(shear_y=(45, 45))[:, 1:, 4], IMAGES[:, :-1, 4], atol=1e-12)


@given(st.integers(2, 9), st.integers(2, 9), st.floats(-180, 180))
def test_a_turn_agrees_with_scipy(H, W, angle):
    images = np.random.default_rng(0).random((1, H, W))
    expected = ndimage.rotate(images[0], angle, reshape=False, order=1, mode="grid-constant")
    turned = dl.Augmenter(rotate=(angle, angle)).apply(images, device="numpy")
    np.testing.assert_allclose(turned[0], expected, atol=1e-9)


@pytest.mark.parametrize("option, axis", [("reflect_x", 1), ("reflect_y", 0)])
def test_half_of_the_images_are_reflected(option, axis):
    picture = np.array([[0, 51], [102, 255]], np.uint8)
    drawn = dl.Augmenter(**{option: True}).apply(np.tile(picture, (1000, 1, 1)), seed=0, device="numpy")
    same, mirrored = (np.isclose(drawn, p / 255).all(axis=(1, 2)) for p in (picture, np.flip(picture, axis)))
    assert drawn.dtype == np.float32 and (same ^ mirrored).all() and 430 < mirrored.sum() < 570


def test_draws_cover_their_ranges_and_scale_keeps_proportions():
    maps = dl.Augmenter(shift=3, scale=(0.5, 2)).draw_maps(1, 1, np.random.default_rng(0), 2000)
    scale, shift = 1 / maps[:, 0, 0], -maps[:, :, 2] / maps[:, :1, 0]
    np.testing.assert_allclose(maps[:, 0, 0], maps[:, 1, 1])
    np.testing.assert_allclose([scale.min(), scale.max(), shift.min(), shift.max()], [0.5, 2, -3, 3], atol=0.03)
    assert abs(np.corrcoef(shift.T)[0, 1]) < 0.1


def test_training_batches_are_what_apply_shows_and_differ_by_epoch():
    augment, rng = dl.Augmenter(rotate=30, shift=2, reflect_x=True, fill=0.5), np.random.default_rng(3)
    with ops.using("numpy"):
        draw_maps = partial(augment.draw_maps, 7, 7)
        samples = Samples(Column(IMAGES, np.float64, (0, 3, 1, 2), draw_maps, augment.fill_for(5)))
        epochs = []
        for _ in range(2):
            order, _ = samples.plan(3, rng, shuffle=False)
            epochs.append(samples.take(ops.Rows.of(order), None)[0].transpose(3, 1, 2, 0))
    np.testing.assert_allclose(epochs[0], augment.apply(IMAGES, seed=3, device="numpy"))
    assert not np.allclose(*epochs)


def test_an_augmenter_is_stored_and_prints_what_it_changes(tmp_path):
    store.write(tmp_path / "a.npz", dl.Augmenter(reflect_x=True, rotate=45).description())
    loaded = dl.Augmenter.from_description(store.read(tmp_path / "a.npz"))
    assert repr(loaded) == "Augmenter(reflect_x=True, rotate=(-45.0, 45.0))"


@pytest.mark.parametrize(
    "options, message",
    [
        ({"rotation": 5}, "Did you mean 'rotate'"),
        ({"rotate": (5, -5)}, "least, greatest"),
        ({"rotate": True}, "must be a number"),
        ({"shift": np.nan}, "shift must"),
        ({"shear_x": 90}, "between -90 and 90"),
        ({"scale": 0.1}, r"such as \(0.9, 1.1\)"),
        ({"scale_y": (0, 1)}, "above 0"),
        ({"fill": (0, 1)}, "3 channels"),
        ({"fill": 255}, "white is 1"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dl.Augmenter(**options).apply(np.zeros((1, 2, 2, 3), np.uint8), device="numpy")
