from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from insulator_detector.errors import InputError
from insulator_detector.frames.bags.types import MessageTypes, header
from insulator_detector.frames.decoding import CAMERA_TYPES, FrameDecoder, is_video

IMAGE, COMPRESSED, PACKET, VIDEO = CAMERA_TYPES
make = MessageTypes().make
GROUND = cv2.GaussianBlur(
    np.random.default_rng(0).integers(0, 255, (64, 256, 3), dtype=np.uint8), (0, 0), 3
)
GROUND = cv2.normalize(GROUND, None, 0, 255, cv2.NORM_MINMAX)
ENCODERS = {
    "h264": ("libx264", {"x264-params": "keyint=10:scenecut=0:bframes=0"}),
    "h264 with B-frames": ("libx264", {"x264-params": "keyint=10:scenecut=0:b-adapt=0"}),
    "h264 in strips": ("libx264", {"x264-params": "keyint=10:intra-refresh=1:bframes=0:ref=1"}),
    "h265": ("libx265", {"x265-params": "keyint=10:bframes=0:scenecut=0:log-level=none"}),
}


def picture(index):
    return np.ascontiguousarray(GROUND[:, 4 * index : 4 * index + 96])


def encode(kind, count=30):
    """(index, bytes) of each packet."""
    name, options = ENCODERS[kind]
    encoder = av.CodecContext.create(name, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 96, 64, "yuv420p"
    encoder.time_base, encoder.options = Fraction(1, 30), {"crf": "12", **options}
    packets = []
    for index in range(count):
        frame = av.VideoFrame.from_ndarray(picture(index), format="bgr24")
        frame.pts = index
        packets += encoder.encode(frame)
    return [(packet.pts, bytes(packet)) for packet in packets + encoder.encode(None)]


def message(type_name, encoding, index, data):
    if type_name == VIDEO:
        stamp = header(index)["stamp"]
        return make(VIDEO, timestamp=stamp, frame_id="eye", format=encoding, data=data)
    name = "format" if type_name == COMPRESSED else "encoding"
    return make(type_name, header=header(index, "eye"), data=data, **{name: encoding})


def shown(messages):
    """The indices of the frames that come out, each checked against its picture; and refusals."""
    decoder, frames, refused = FrameDecoder(), [], 0
    for one in messages:
        try:
            frames += decoder.decode(one)
        except InputError:
            refused += 1
    frames += decoder.flush()
    for frame in frames:
        assert cv2.absdiff(frame.image, picture(frame.stamp_ns)).mean() < 6
        assert frame.frame_id == "eye"
    return [frame.stamp_ns for frame in frames], refused


def test_pictures_keep_their_stamp_camera_and_kind():
    raw = make(IMAGE, header=header(7, "eye"), height=64, width=96, step=288, encoding="bgr8")
    raw.data = picture(0).ravel()
    png = message(COMPRESSED, "png", 7, cv2.imencode(".png", picture(0))[1])
    for one in raw, png:
        (frame,) = FrameDecoder("left", still=True).decode(one)
        assert (frame.stamp_ns, frame.camera, frame.frame_id) == (7, "left", "eye")
        assert frame.still and not is_video(one) and np.array_equal(frame.image, picture(0))


@pytest.mark.parametrize(
    ("kind", "type_name", "encoding"),
    [
        ("h264", PACKET, "libx264"),
        ("h264", PACKET, "h264;nv12;bgr8;rgb8"),
        ("h264", IMAGE, "h264"),
        ("h264", COMPRESSED, "h264"),
        ("h264 with B-frames", VIDEO, "h264"),
        ("h264 in strips", VIDEO, "h264"),
        ("h265", PACKET, "hevc_nvenc"),
        ("h265", VIDEO, "h265"),
    ],
)
def test_every_video_frame_comes_out_with_its_own_stamp(kind, type_name, encoding):
    messages = [message(type_name, encoding, *packet) for packet in encode(kind)]
    assert all(map(is_video, messages))
    assert shown(messages) == (list(range(30)), 0)


@pytest.mark.parametrize("type_name", [PACKET, IMAGE])
@pytest.mark.parametrize("codec", ["h264", "h265"])
@pytest.mark.parametrize(("lost", "resumes"), [(0, 10), (10, 20), (13, 20)])
def test_after_a_loss_nothing_is_shown_until_a_keyframe(type_name, codec, lost, resumes):
    kept = [message(type_name, codec, *packet) for packet in encode(codec) if packet[0] != lost]
    indices, refused = shown(kept)
    assert indices == [*range(lost), *range(resumes, 30)]
    assert refused >= resumes - lost - 3


@pytest.mark.parametrize(("codec", "share"), [("h264", 0), ("h264", 0.5), ("h265", 0)])
def test_a_cut_packet_counts_as_lost(codec, share):
    packets = [
        (i, data[: int(len(data) * share)] if i == 13 else data) for i, data in encode(codec)
    ]
    indices, _ = shown(message(VIDEO, codec, *packet) for packet in packets)
    assert indices == [*range(13), *range(20, 30)]


def test_a_stream_without_keyframes_resumes_once_it_is_refreshed():
    kept = [packet for packet in encode("h264 in strips", 40) if packet[0] != 13]
    indices, _ = shown(message(VIDEO, "h264", *packet) for packet in kept)
    assert indices[:13] == list(range(13)) and indices[13] >= 20 and indices[-1] == 39


def test_a_loss_can_be_announced():
    decoder = FrameDecoder()
    messages = [message(PACKET, "h264", *packet) for packet in encode("h264")]
    assert decoder.decode(messages[0])
    decoder.lost()
    with pytest.raises(InputError, match="waits for the next keyframe"):
        decoder.decode(messages[1])
    assert decoder.decode(messages[10])


def test_djis_bytes_may_be_cut_anywhere():
    chunks = [
        message(IMAGE, "h264", index, data[at : at + 50])
        for index, data in encode("h264")
        for at in range(0, len(data), 50)
    ]
    assert shown(chunks)[0] == list(range(30))


def test_parameter_sets_may_come_by_themselves():
    (_, first), *rest = encode("h264")
    at = first.index(b"\x00\x00\x01\x65")
    packets = [(0, first[:at]), (0, first[at:]), *rest]
    assert shown(message(PACKET, "h264", *packet) for packet in packets) == (list(range(30)), 0)


def test_another_codec_is_named():
    with pytest.raises(InputError, match="'vp9' is not supported"):
        FrameDecoder().decode(message(VIDEO, "vp9", 0, b"data"))


CLEAN = {codec: encode(codec, 20) for codec in ("h264", "h265")}


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(list(CLEAN)), st.integers(0, 255), st.binary(max_size=40))
def test_the_stream_recovers_from_any_bytes(codec, unit, noise):
    decoder = FrameDecoder()
    packets = [*CLEAN[codec][:3], (3, bytes([0, 0, 1, unit]) + noise), *CLEAN[codec][4:]]
    frames = []
    for packet in packets:
        try:
            frames += decoder.decode(message(VIDEO, codec, *packet))
        except InputError:
            continue
    assert [frame.stamp_ns for frame in frames + decoder.flush()][-10:] == list(range(10, 20))
