"""Message definitions, and messages made from them without ROS."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from insulator_detector.errors import InputError

DETECTIONS = "vision_msgs/msg/Detection2DArray"

# What we use beyond ROS's common interfaces, as the text of .msg files.
_DEFINITIONS = {
    DETECTIONS: "std_msgs/Header header\nDetection2D[] detections",
    "vision_msgs/msg/Detection2D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\nstring id"
    ),
    "vision_msgs/msg/ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose"
    ),
    "vision_msgs/msg/ObjectHypothesis": "string class_id\nfloat64 score",
    "vision_msgs/msg/BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "vision_msgs/msg/Pose2D": "Point2D position\nfloat64 theta",
    "vision_msgs/msg/Point2D": "float64 x\nfloat64 y",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\n"
        "uint8 flags\nbool is_bigendian\nuint8[] data"
    ),
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
}
_TYPE_NAME = re.compile(r"[A-Za-z]\w*(/[A-Za-z]\w*){1,2}", re.ASCII)
_IDL_SEPARATOR = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)
_DTYPES = {"byte": "int8", "char": "uint8"}


class MessageTypes:
    """ROS's common interfaces, vision_msgs, the video packets, and `definitions`.

    `definitions` maps a name such as px4_msgs/msg/SensorGps to the text of its .msg file.
    """

    def __init__(
        self, definitions: Mapping[str, str] | None = None, *, humble: bool = False
    ) -> None:
        self.store = get_typestore(Stores.ROS2_HUMBLE if humble else Stores.ROS2_JAZZY)
        parsed = {}
        for name, text in {**_DEFINITIONS, **(definitions or {})}.items():
            parsed.update(get_types_from_msg(text, name))
        self.store.register(parsed)

    def __contains__(self, name: str) -> bool:
        return name in self.store.fielddefs

    def make(self, type_name: str, /, **fields: Any) -> Any:
        """A message. Fields left out are zero, and a nested message may be given as a dict."""
        layout = dict(self.store.fielddefs[type_name][1])
        if unknown := fields.keys() - layout.keys():
            raise TypeError(f"{type_name} has no field {', '.join(sorted(unknown))}")
        values = (self._value(kind, fields.get(name)) for name, kind in layout.items())
        return self.store.types[type_name](*values)

    def _value(self, kind: Any, given: Any) -> Any:
        node, detail = kind
        if node == Nodetype.NAME:
            is_fields = given is None or isinstance(given, dict)
            return self.make(detail, **(given or {})) if is_fields else given
        if node == Nodetype.BASE:
            return given if given is not None else "" if detail[0] == "string" else 0
        element, length = detail
        length = length if node == Nodetype.ARRAY else 0
        if element[0] == Nodetype.NAME or element[1][0] == "string":
            return [self._value(element, one) for one in given or [None] * length]
        dtype = _DTYPES.get(element[1][0], element[1][0])
        if isinstance(given, bytes | bytearray | memoryview):
            return np.frombuffer(given, dtype)
        return np.zeros(length, dtype) if given is None else np.asarray(given, dtype).ravel()


def header(stamp_ns: int, frame_id: str = "") -> dict[str, Any]:
    """A std_msgs/Header, for `MessageTypes.make`."""
    sec, nanosec = divmod(int(stamp_ns), 10**9)
    return {"stamp": {"sec": sec, "nanosec": nanosec}, "frame_id": frame_id}


def stored_types(name: str, text: str, *, is_idl: bool = False) -> Typestore:
    """The types of one definition in a bag, kept apart from any others of the same names."""
    parsed: dict[str, Any] = {}
    if is_idl:
        for part in filter(str.strip, _IDL_SEPARATOR.split(text)):
            parsed.update(get_types_from_idl(part))
    else:
        parsed = dict(get_types_from_msg(text, name))
    # rosbags turns definitions into Python source, so only plain names may reach it.
    if not all(map(_TYPE_NAME.fullmatch, parsed)):
        raise InputError(f"{name!r} is not the name of a message type")
    store = get_typestore(Stores.EMPTY)
    # Constants are of no use here. ROS 1 spells CameraInfo's matrices in capitals.
    store.register(
        {
            type_name: ([], [(field.lower(), kind) for field, kind in fields])
            for type_name, (_, fields) in parsed.items()
        }
    )
    return store
