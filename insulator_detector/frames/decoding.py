"""Any camera message to frames, the same live and from a bag. Messages are duck-typed."""

import re
from typing import TYPE_CHECKING, Any

from insulator_detector.errors import InputError
from insulator_detector.frames.encodings import decode_compressed, decode_image
from insulator_detector.frames.frame import Frame

if TYPE_CHECKING:
    from insulator_detector.frames.streams import Picture, VideoStream

CAMERA_TYPES = (
    "sensor_msgs/msg/Image",
    "sensor_msgs/msg/CompressedImage",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
    "foxglove_msgs/msg/CompressedVideo",
)

# FFMPEGPacket names the codec ("h264;nv12;bgr8;rgb8") or, in older releases, the encoder.
_CODECS = {"h264": re.compile(r"[hx]\.?264"), "hevc": re.compile(r"[hx]\.?265|hevc")}


def stamp_ns(message: Any) -> int:
    """The stamp of a message with a header, or of a CompressedVideo, which has none."""
    stamp = message.header.stamp if hasattr(message, "header") else message.timestamp
    return int(stamp.sec * 10**9 + stamp.nanosec)


def frame_id(message: Any) -> str:
    return str(getattr(message, "header", message).frame_id)


def is_video(message: Any) -> bool:
    """Whether later frames are built from this one, so that it must not be dropped undecoded."""
    return hasattr(message, "pts") or hasattr(message, "timestamp") or bool(_codec(message))


def _encoding(message: Any) -> str:
    return str(message.format if hasattr(message, "format") else message.encoding)


def _codec(message: Any) -> str | None:
    name = _encoding(message).lower()
    return next((codec for codec, pattern in _CODECS.items() if pattern.search(name)), None)


class FrameDecoder:
    """One camera's messages, in order. Video keeps state, so use it from one thread at a time."""

    def __init__(self, camera: str = "camera", still: bool = False) -> None:
        self._camera = camera
        self._still = still
        self._frame_id = ""
        self._stream: VideoStream | None = None

    def decode(self, message: Any, stamp: int | None = None) -> list[Frame]:
        """One frame for a picture; for a video packet, those that it completes, perhaps none.

        `stamp` replaces the message's own. Raises InputError for a message that cannot be used,
        and for each video packet from a loss to the next keyframe.
        """
        stamp = stamp_ns(message) if stamp is None else stamp
        self._frame_id = frame_id(message)
        if is_video(message):
            return self._frames(self._stream_for(message).decode(bytes(message.data), stamp))
        self._stream = None
        image = decode_compressed(message) if hasattr(message, "format") else decode_image(message)
        return self._frames([(stamp, image)])

    def lost(self) -> None:
        """Say that video packets were dropped. Most losses are also noticed without it."""
        if self._stream:
            self._stream.lost()

    def flush(self) -> list[Frame]:
        """The video frames still held back when the messages end."""
        stream, self._stream = self._stream, None
        return self._frames(stream.flush() if stream else [])

    def _frames(self, pictures: "list[Picture]") -> list[Frame]:
        return [
            Frame(image, stamp, self._camera, self._frame_id, self._still)
            for stamp, image in pictures
        ]

    def _stream_for(self, message: Any) -> "VideoStream":
        codec = _codec(message)
        if codec is None:
            raise InputError(
                f"the video format {_encoding(message)!r} is not supported; "
                "have the camera send H.264 or H.265"
            )
        if self._stream is None or self._stream.codec != codec:
            # Loading FFmpeg takes time and memory that other cameras do not need.
            from insulator_detector.frames.streams import VideoStream

            # DJI's driver puts the bytes in an Image as they come from the aircraft.
            self._stream = VideoStream(codec, chunked=hasattr(message, "step"))
        return self._stream
