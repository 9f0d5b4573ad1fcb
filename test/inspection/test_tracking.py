import gc

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inspection.staging import BROKEN, STRING, TEXTURE, Stage, moved, ns

from insulator_detector.detection.detections import ObjectClass, View
from insulator_detector.inspection.evidence import sharpness

WHOLE = View((0, 0, 640, 360), 0.25)
CLOSE = View((280, 60, 360, 300), 1.0)


def confirmed(stored):
    return [finding for finding in stored.findings if finding.confirmed]


@pytest.mark.parametrize("fps", [2, 10, 60])
def test_a_hover_is_one_finding_on_one_string_announced_once(stage, fps):
    run = stage()
    ids = run.hover(0, 5, STRING, BROKEN, fps=fps)
    stored = run.end()
    [string], [finding] = stored.strings, stored.findings
    assert set(ids) == {(string.id, finding.id)}
    assert (finding.confirmed, finding.string_id, finding.frames) == (True, string.id, 5 * fps)
    assert finding.along_string == pytest.approx(0.25)
    assert [each.finding.id for each in run.announced] == [finding.id]
    assert stored.header.ended


def test_a_two_frame_pass_and_a_stray_defect_are_kept_for_review(stage):
    run = stage()
    run.hover(0, 0.2, STRING, BROKEN, moved(BROKEN, 200))
    stored = run.end()
    assert [(f.confirmed, f.string_id) for f in stored.findings] == [(False, 1), (False, None)]
    assert all(f.evidence.crop_jpeg and f.evidence.context_jpeg for f in stored.findings)
    assert not run.announced


@pytest.mark.parametrize(("seconds", "still"), [(0.1, True), (3, False)])
def test_a_defect_without_a_string_is_left_for_review(stage, seconds, still):
    run = stage()
    run.hover(0, seconds, BROKEN, still=still)
    assert [(f.confirmed, bool(f.evidence)) for f in run.end().findings] == [(False, True)]
    assert not run.announced


def test_a_rare_flicker_is_not_confirmed(stage):
    run = stage()
    for n in range(100):
        run.see(n / 10, STRING, *[BROKEN] * (n % 10 == 0))
    [finding] = run.end().findings
    assert (finding.confirmed, finding.frames) == (False, 10)


def test_absence_counts_only_where_the_network_looked_closely(stage):
    run = stage()
    for n in range(100):
        close = n % 10 == 0
        run.see(n / 10, STRING, *[BROKEN] * close, views=[WHOLE, *[CLOSE] * close])
    assert [finding.confirmed for finding in run.end().findings] == [True]


def test_a_string_that_only_the_search_finds_keeps_its_id(stage):
    run, ids = stage(), set()
    for n in range(80):
        close = n % 25 == 0
        ids |= set(run.see(n / 10, *[STRING] * close, views=[WHOLE, *[CLOSE] * close]))
    assert len(ids) == 1


def test_defects_on_neighbouring_discs_and_twin_strings_stay_apart(stage):
    run = stage()
    boxes = [STRING, moved(STRING, 55), BROKEN, moved(BROKEN, 0, 20), moved(BROKEN, 55)]
    ids = {run.see(n / 10, *(moved(box, 6 * n - 100) for box in boxes)) for n in range(30)}
    assert ids == {(1, 2, 3, 4, 5)}
    assert [finding.string_id for finding in confirmed(run.end())] == [1, 1, 2]


def test_neighbouring_defects_that_jump_by_a_disc_together_keep_their_tracks(stage):
    run, boxes = stage(), (BROKEN, moved(BROKEN, 0, 14))
    run.hover(0, 1, STRING, *boxes)
    assert set(run.hover(1, 1, STRING, *(moved(box, 0, 13) for box in boxes))) == {(1, 2, 3)}


def test_far_apart_defects_that_are_never_seen_together_stay_apart(stage):
    run = stage()
    for n in range(30):
        run.see(n / 10, STRING, moved(BROKEN, 0, 100 * (n % 2)))
    assert len(confirmed(run.end())) == 2


def test_a_defect_goes_to_the_slanted_twin_that_it_lies_on(stage):
    run = stage()
    run.see(
        0, (0, 100, 100, 300, 300), (0, 140, 100, 340, 300), (1, 190, 150, 220, 180), still=True
    )
    assert run.end().findings[0].string_id == 2


def test_a_string_boxed_whole_and_in_part_is_one_string(stage):
    run = stage()
    assert set(run.hover(0, 1, STRING, (0, 301, 82, 339, 170))) == {(1, 1)}


LEFT_TWIN, RIGHT_TWIN = (0, 250, 80, 290, 280), (0, 310, 80, 350, 280)
TWINS = 0, 250, 80, 350, 280


def test_twins_that_are_boxed_as_one_and_singly_are_one_string(stage):
    run, ids = stage(), set()
    for n, boxes in enumerate([[TWINS], [TWINS, LEFT_TWIN], [LEFT_TWIN, RIGHT_TWIN]] * 4):
        ids |= set(run.see(n / 10, *boxes))
    assert ids == {1}


def test_twins_that_were_boxed_singly_at_first_become_one_string_with_all_defects(stage):
    run, defects = stage(), (moved(BROKEN, -50), moved(BROKEN, 10, 60))
    assert set(run.hover(0, 1, LEFT_TWIN, RIGHT_TWIN, *defects)) == {(1, 2, 3, 4)}
    assert run.hover(1, 1, TWINS, *defects)[-1] == (1, 3, 4)
    stored = run.end()
    assert {(string.id, string.same_as) for string in stored.strings} == {(1, None), (2, 1)}
    assert [(finding.id, finding.string_id) for finding in stored.findings] == [(3, 1), (4, 1)]


def test_a_far_string_that_passes_behind_a_near_one_keeps_its_row(stage):
    run, far = stage(), (0, 345, 100, 380, 240)
    for n in range(30):
        run.see(n / 10, STRING, moved(far, -2 * n))
    assert [string.same_as for string in run.end().strings] == [None, None]


@pytest.mark.parametrize(("boxed", "frames", "strings"), [(2, 30, 1), (3, 30, 2), (1, 2, 2)])
def test_a_string_that_is_seldom_boxed_while_in_view_is_left_out(stage, boxed, frames, strings):
    run, glimpse = stage(), moved(STRING, 200)
    for n in range(frames):
        views = [WHOLE, *[View((480, 60, 560, 300), 1.0)] * (n < boxed)]
        run.see(n / 10, STRING, *[glimpse] * (n < boxed), views=views)
    assert len(run.end().strings) == strings


def test_defects_never_jump_to_a_like_pair_on_another_string(stage):
    run, pair = stage(), (BROKEN, moved(BROKEN, 0, 60))
    run.hover(0, 1, STRING, *pair)
    ids = run.see(1, STRING, moved(STRING, 110), *(moved(box, 110) for box in pair))
    assert ids == (1, 4, 5, 6)


def test_a_jolt_of_the_camera_is_read_from_the_picture(stage):
    run, ids = stage(), set()
    for n in range(20):
        right = 120 * (n >= 10)
        ids.add(run.see(n / 30, moved(BROKEN, right), image=np.roll(TEXTURE, right, axis=1)))
    assert ids == {(1,)}


@pytest.mark.parametrize("next_s", [10.0, -50.0])
def test_nothing_is_tracked_across_a_gap_or_a_clock_that_is_set_back(stage, next_s):
    run = stage()
    run.hover(0, 1, STRING, BROKEN)
    run.hover(next_s, 1, STRING, BROKEN)
    stored = run.end()
    assert [(f.confirmed, f.same_as) for f in stored.findings] == [(True, None)] * 2
    assert all(f.last_stamp_ns - f.first_stamp_ns == ns(0.9) - ns(0) for f in stored.findings)
    assert len(stored.blind) == (next_s > 0)


def test_stamps_that_stand_still_confirm_too(stage):
    run = stage()
    assert len({run.see(0, STRING, BROKEN) for _ in range(10)}) == 1
    assert len(confirmed(run.end())) == 1


def test_another_frame_size_or_camera_starts_other_tracks(stage):
    run = stage()
    ids = [run.see(0, STRING), run.see(0.1, STRING, image=TEXTURE[:320])]
    ids.append(run.see(0.2, STRING, image=TEXTURE[:320], camera="left"))
    assert ids == [(1,), (2,), (3,)]


def test_one_still_confirms_and_stills_are_linked_but_never_tracked(stage):
    run = stage()
    run.hover(0, 0.2, STRING, BROKEN, still=True)
    first, second = confirmed(run.end())
    assert (second.links, second.same_as) == ((first.id,), None)
    assert len(run.announced) == 2


@pytest.mark.parametrize(
    ("roles", "strings", "findings"),
    [(("defect", "asset"), 1, 1), (("defect", "defect"), 0, 2), (("asset", "asset"), 2, 0)],
)
def test_the_roles_in_the_model_file_decide(stage, roles, strings, findings):
    run = stage(classes=tuple(map(ObjectClass, ("Riss", "Mast"), roles)))
    run.hover(0, 0.3, (1, *STRING[1:]), (0, *BROKEN[1:]))
    stored = run.end()
    assert (len(stored.strings), len(confirmed(stored))) == (strings, findings)
    assert {each.class_name for each in (*stored.strings, *stored.findings)} == {"Riss", "Mast"}


def test_the_string_that_waited_longest_is_cropped_next(stage):
    run, other = stage(), moved(STRING, 200)
    run.see(0, STRING, other, views=[WHOLE, View((480, 60, 560, 300), 1.0)])
    run.see(0.1, STRING, other, views=[WHOLE, CLOSE])
    run.process(0.2)
    budget = run.detector.budget
    waited_s = budget.waited_s(np.array([STRING[1:], other[1:]], np.float32))
    assert waited_s == pytest.approx([0.1, 0.2])
    assert (budget.crops, budget.turn, budget.time_ms) == (3, 2, None)
    run.process(0.3, still=True)
    assert run.detector.budget is None


@pytest.mark.parametrize(
    ("box", "image", "views", "examined"),
    [
        (STRING, TEXTURE, [WHOLE, CLOSE], True),
        (STRING, TEXTURE, [WHOLE], False),
        (STRING, cv2.blur(TEXTURE, (15, 1)), [WHOLE, CLOSE], False),
        ((0, 295, 0, 345, 200), TEXTURE, [], False),
        ((0, 300, 80, 310, 280), TEXTURE, [View(CLOSE.box_xyxy, 4.0)], False),
    ],
    ids=["close and sharp", "small", "smeared", "cut by the frame", "enlarged"],
)
def test_examined_needs_size_and_sharpness(stage, box, image, views, examined):
    run = stage(examined_px=48)
    run.hover(0, 0.5, box, image=image, views=views)
    assert run.end().strings[0].examined is examined


def test_sharpness_ignores_contrast_and_noise():
    smear = cv2.GaussianBlur(TEXTURE, (0, 0), 3)
    noisy = (smear + np.random.default_rng(0).normal(0, 2, smear.shape)).astype(np.uint8)
    crisp, faint, blurred = (sharpness(each, STRING[1:]) for each in (TEXTURE, TEXTURE // 3, noisy))
    assert min(crisp, faint) > 0.9
    assert blurred < 0.15


def test_the_sharpest_view_is_kept_at_the_camera_s_resolution(stage):
    run, smear = stage(), cv2.GaussianBlur(TEXTURE, (0, 0), 2)
    for n in range(50):
        run.see(n / 10, STRING, BROKEN, image=TEXTURE if n == 33 else smear)
    stored = run.end()
    for evidence in (stored.strings[0].evidence, stored.findings[0].evidence):
        left, top, right, bottom = evidence.crop_xyxy
        crop = cv2.imdecode(np.frombuffer(evidence.crop_jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
        original = cv2.cvtColor(TEXTURE[top:bottom, left:right], cv2.COLOR_BGR2GRAY)
        assert evidence.stamp_ns == ns(3.3)
        assert cv2.absdiff(crop, original).mean() < 4
        assert {box.class_name for box in evidence.boxes} == {"insulator", "broken"}


def test_a_long_hover_holds_no_more_objects(stage):
    run, counts = stage(), []
    run.pipeline.end_inspection()
    for start_s in (0, 200, 400):
        run.hover(start_s, 200, STRING, BROKEN, fps=1)
        gc.collect()
        counts.append(len(gc.get_objects()))
    assert counts[2] - counts[1] < 100


corners = st.floats(-20, 660, width=32)
any_box = st.tuples(st.integers(0, 2), corners, corners, st.floats(0, 300), st.floats(0, 300))


@settings(max_examples=20)
@given(st.lists(st.tuples(st.floats(-3, 3), st.lists(any_box, max_size=6)), max_size=8))
def test_any_boxes_at_any_times_keep_defects_of_one_frame_apart(tmp_path_factory, frames):
    run, time_s, defects = Stage(tmp_path_factory.mktemp("any")), 0.0, set()
    for step_s, boxes in frames:
        time_s += step_s
        ids = run.see(time_s, *((c, x, y, x + w, y + h) for c, x, y, w, h in boxes))
        in_frame = [track_id for track_id, box in zip(ids, boxes, strict=True) if box[0]]
        assert len(set(in_frame)) == len(in_frame)
        defects.update(in_frame)
    stored = run.end()
    assert {finding.id for finding in stored.findings} == defects
    assert {f.string_id for f in stored.findings} <= {None, *(s.id for s in stored.strings)}
