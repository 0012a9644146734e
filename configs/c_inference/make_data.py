"""Writes images of noise, each labelled by whether its upper half is the brighter one."""

import numpy as np

images = np.random.default_rng(1).random((512, 8, 8), np.float32)
np.save("images.npy", images)
np.save("labels.npy", (images[:, :4].sum((1, 2)) > images[:, 4:].sum((1, 2))).astype(int))
