"""The figures that the chapters share."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch

from thesis_lib.reporting import plots


@pytest.mark.filterwarnings("error:__array__")
@pytest.mark.parametrize("channel_count", [1, 3])
def test_an_image_is_drawn_with_its_pixels_and_no_numpy_warning(channel_count):
    image = torch.rand(channel_count, 4, 5)
    _, axes = plt.subplots()
    plots.show_image(axes, image)
    expected = np.moveaxis(image.numpy(), 0, -1).squeeze()
    np.testing.assert_array_equal(axes.images[0].get_array(), expected)
    plt.close()
