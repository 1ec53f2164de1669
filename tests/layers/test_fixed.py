import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deeplearn as dl
from deeplearn import layers as L


@settings(max_examples=8)
@given(st.sampled_from([(), (3,), (4, 2, 3)]), st.integers(1, 3))
def test_scaling_broadcasts_as_numpy_does_for_images_with_their_channels_last(device, shape, N):
    rng = np.random.default_rng(0)
    scale, offset, x = rng.normal(size=shape), rng.normal(size=shape), rng.normal(size=(N, 4, 2, 3))
    net = dl.Network([L.ImageInput((4, 2, 3)), L.Scaling(scale, offset)])
    np.testing.assert_allclose(net.predict(x, device=device), scale * x + offset, atol=1e-5)
    assert dl.gradcheck(L.Scaling(scale, offset), (3, 4, 2, N)).ok


def test_reshape_reads_a_channel_at_a_time():
    x = np.arange(24.0).reshape(1, 4, 2, 3)
    net = dl.Network([L.ImageInput((4, 2, 3)), L.Reshape(24)])
    np.testing.assert_array_equal(net.predict(x), x.transpose(0, 3, 1, 2).reshape(1, -1))
    assert dl.gradcheck(L.Reshape((2, 6, 2)), (3, 4, 2, 2)).ok


@pytest.mark.parametrize(
    ("layer", "message"), [(L.Scaling([1, 2]), "each channel"), (L.Reshape(5), "number of values")]
)
def test_a_size_that_does_not_suit_the_input_is_refused(layer, message):
    with pytest.raises(ValueError, match=message):
        dl.Network([L.FeatureInput(3), layer])


@pytest.mark.parametrize(("channels", "stride", "has_skip"), [(4, 1, False), (3, 1, True), (4, 2, True)])
def test_a_bottleneck_has_right_gradients_and_a_skip_convolution_where_needed(channels, stride, has_skip):
    net = dl.Network([L.ImageInput((4, 4, channels)), L.BottleneckBlock(1, stride=stride, name="block")], seed=0)
    assert ("block/skip_conv" in net) == has_skip
    assert dl.gradcheck(L.BottleneckBlock(1, stride=stride), (channels, 4, 4, 2)).ok
