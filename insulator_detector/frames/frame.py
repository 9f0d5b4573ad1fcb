"""One decoded picture and where it came from, whether a topic, a bag, a video or a photo."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Frame:
    image: NDArray[np.uint8]
    """(height, width, 3) BGR. Nobody writes to it, so it may be kept without a copy."""
    stamp_ns: int
    """On the source's own clock, which the readings of its pose share. It need not be UTC."""
    camera: str = "camera"
    frame_id: str = ""
    still: bool = False
    """A photo or a triggered frame: it gets every crop, and one of them confirms a defect."""
    source: str = ""
    """The file that holds it, if any, as the user would name it."""
