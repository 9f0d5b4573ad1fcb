import threading

import av
import cv2
import numpy as np
import pytest
from inspection.staging import STRING, TEXTURE, fix, moved, ns

from insulator_detector.inspection import railway
from insulator_detector.inspection.readings import Travel

SCENE = cv2.GaussianBlur(TEXTURE, (0, 0), 2)
SKY = np.full_like(TEXTURE, (250, 160, 60))


def noisy(picture, seed):
    return cv2.add(picture, np.random.default_rng(seed).integers(0, 8, picture.shape, np.uint8))


def through_h264(pictures):
    encoder, decoder = (av.CodecContext.create("h264", mode) for mode in "wr")
    encoder.height, encoder.width = SCENE.shape[:2]
    encoder.pix_fmt, encoder.framerate, encoder.bit_rate = "yuv420p", 5, 300_000
    encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "g": "4"}
    for picture in pictures:
        for packet in encoder.encode(av.VideoFrame.from_ndarray(picture, "bgr24")):
            yield from (frame.to_ndarray(format="bgr24") for frame in decoder.decode(packet))


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (lambda n: TEXTURE, "frozen"),
        (lambda n: np.random.default_rng(n).integers(10, 20, TEXTURE.shape, np.uint8), "black"),
    ],
)
def test_a_frozen_or_black_camera_is_a_blind_stretch(stage, picture, cause):
    run = stage()
    results = [run.process(n / 10, image=picture(n)) for n in range(30)]
    assert cause in results[-1].blind
    assert run.process(3, image=TEXTURE[::-1]).blind is None
    [stretch] = run.end().blind
    assert cause in stretch.cause
    assert (stretch.start_stamp_ns, stretch.end_stamp_ns) == (ns(0), ns(2.9))


def test_a_frozen_picture_examines_nothing_and_is_placed_nowhere(stage):
    run = stage(examined_px=48)
    for n in range(30):
        run.pipeline.add_reading(fix(n / 10, n))
        run.process(n / 10, *[STRING] * (n > 20))
    run.process(3, moved(STRING, 200), image=TEXTURE[::-1])
    frozen, fresh = run.end().strings
    assert (frozen.examined, frozen.position) == (False, None)
    assert fresh.examined
    assert fresh.position


@pytest.mark.parametrize(
    "reading",
    [lambda s: fix(s, 4 * s), lambda s: Travel(ns(s), 4 * s)],
    ids=["flying", "on rails"],
)
def test_a_picture_frozen_and_encoded_anew_is_blind_once_the_vehicle_moves(stage, reading):
    run = stage()
    pictures = [noisy(np.roll(SCENE, 9 * min(n, 5), axis=1), n) for n in range(40)]
    for n, picture in enumerate(through_h264(pictures)):
        run.pipeline.add_reading(reading(n / 5))
        result = run.process(n / 5, image=picture)
    assert "frozen: it stays the same while the vehicle moves" in result.blind
    assert run.process(8, image=SCENE).blind is None
    [stretch] = run.end().blind
    assert (stretch.start_stamp_ns, stretch.end_stamp_ns) == (ns(1), ns(7.8))


@pytest.mark.parametrize(
    ("picture", "reading"),
    [
        (lambda s: SCENE, lambda s: fix(s, np.sin(s))),
        (lambda s: SCENE, lambda s: Travel(ns(s), 0.0)),
        (lambda s: SCENE, lambda s: fix(s, 60 * (s > 10))),
        (lambda s: SCENE, lambda s: fix(s, 9 * np.sin(s / 5), error_m=3.0)),
        (lambda s: SKY, lambda s: fix(s, 10 * s)),
        (lambda s: np.roll(SCENE, int(s), axis=1), lambda s: fix(s, 4 * s)),
    ],
    ids=["hover", "standstill", "a jump of the GPS", "its drift", "plain sky", "far scenery"],
)
def test_a_live_camera_whose_picture_hardly_changes_is_not_blind(stage, picture, reading):
    run = stage()
    for n in range(50):
        run.pipeline.add_reading(reading(n / 2))
        assert run.process(n / 2, image=noisy(picture(n / 2), n)).blind is None


def test_odometry_may_arrive_while_a_still_picture_is_placed(stage, monkeypatch):
    run, nearest = stage(), railway._nearest
    arrival = threading.Thread(target=run.pipeline.add_reading, args=[Travel(ns(1), 0.0)])

    def interrupted(mileposts, stamp_ns):
        if arrival.ident is None:
            arrival.start()
            arrival.join(0.2)
        return nearest(mileposts, stamp_ns)

    run.pipeline.add_reading(Travel(ns(0), 0.0))
    run.process(0, image=noisy(SCENE, 0))
    monkeypatch.setattr(railway, "_nearest", interrupted)
    assert run.process(1, image=noisy(SCENE, 1)).blind is None
    arrival.join()
