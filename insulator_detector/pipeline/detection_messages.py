"""Detections as a serialised Detection2DArray, with the fields that the node publishes.

Packing the bytes takes a tenth of the time of building nine nested messages for each box.
"""

import struct
from collections.abc import Sequence

from insulator_detector.detection.detections import Detections

_LITTLE_ENDIAN_CDR = b"\x00\x01\x00\x00"
# The score; an unknown pose, whose only 1 is the quaternion's w; the centre, angle and size.
_NUMBERS = struct.Struct("<d 48xd288x 2d8x2d")


def serialize_detections(
    stamp_ns: int,
    frame_id: str,
    found: Detections,
    track_ids: Sequence[int],
    class_names: Sequence[str],
) -> bytes:
    header = struct.pack("<iI", *divmod(stamp_ns, 10**9)) + _string(frame_id)
    data = bytearray(header + struct.pack("<I", len(found)))
    starts = [header + struct.pack("<I", 1) + _string(name) for name in class_names]
    rows = found.boxes_xyxy.tolist(), found.scores.tolist(), found.class_ids.tolist(), track_ids
    for (x1, y1, x2, y2), score, class_id, track_id in zip(*rows, strict=True):
        data += starts[class_id]
        data += bytes(-len(data) % 8)
        data += _NUMBERS.pack(score, 1.0, (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)
        data += _string(str(track_id))
    return _LITTLE_ENDIAN_CDR + data


def _string(text: str) -> bytes:
    """With the padding that what follows it needs."""
    data = text.encode() + b"\0"
    return struct.pack("<I", len(data)) + data + bytes(-len(data) % 4)
