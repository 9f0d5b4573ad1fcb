"""The demo's synthetic pictures, which the camera publishes and the viewer scores."""

import numpy as np

from insulator_detector.simulation.stills import RenderedStill, render_still

RENDERED_COUNT = 30
_SEED = 0xDE30


def rendered_picture(index: int) -> RenderedStill:
    return render_still(np.random.default_rng([_SEED, index]), 1280, 720, tower_share=0)
