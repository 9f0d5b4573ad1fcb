import pytest

from insulator_detector.pipeline.stamps import stamp_oddity

SECOND = 10**9
NOW = 1000 * SECOND


@pytest.mark.parametrize("offset_ns", [0, -SECOND, SECOND // 20])
def test_a_plausible_stamp_is_not_odd(offset_ns):
    assert stamp_oddity(NOW + offset_ns, NOW - 2 * SECOND, NOW) is None


@pytest.mark.parametrize(
    ("stamp_ns", "previous_ns", "cause"),
    [
        (0, None, "zero"),
        (NOW + 2 * SECOND, None, "2.0 s in the future"),
        (NOW, NOW, "repeat"),
        (NOW - SECOND, NOW, "backwards"),
        (NOW - 60 * SECOND, None, "60.0 s old"),
    ],
)
def test_an_odd_stamp_is_named(stamp_ns, previous_ns, cause):
    assert cause in stamp_oddity(stamp_ns, previous_ns, NOW)
