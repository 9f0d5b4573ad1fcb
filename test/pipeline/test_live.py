from types import SimpleNamespace

import pytest
from inspection.staging import STRING, Stage, detections, ns, until

from insulator_detector.pipeline.live import LiveStream


def message(time_s):
    stamp = SimpleNamespace(sec=0, nanosec=ns(time_s))
    fields = {"width": 1, "height": 1, "encoding": "mono8", "is_bigendian": 0, "step": 1}
    return SimpleNamespace(header=SimpleNamespace(stamp=stamp, frame_id=""), data=b"a", **fields)


@pytest.mark.parametrize(
    ("topics", "times_s", "crops"),
    [("a=a,b=b", [0.2], 6), ("a=a,b=b", [0.1, 0.2], 3), ("a=a", [0.1, 0.2], 6)],
    ids=["keeping up", "dropping", "dropping alone"],
)
def test_cameras_share_their_crops_only_while_frames_are_dropped(tmp_path, topics, times_s, crops):
    run, results = Stage(tmp_path, image_topic=topics), []
    run.detector.found = detections([STRING])
    stream = LiveStream(run.pipeline, lambda result, _: results.append(result), ns(0))
    stream.intakes["a"].receive([message(0)], ns(0))
    until(lambda: len(results) == 1)
    stream.intakes["a"].receive([message(time_s) for time_s in times_s], ns(0.2))
    until(lambda: len(results) == 2)
    stream.worker.close()
    run.pipeline.close()
    assert run.detector.budget.crops == crops
