import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.telemetry.timing import EventCounter, LatencyWindow, Percentiles


def test_percentiles_cover_the_latest_frames_only():
    window = LatencyWindow(frames=101)
    assert window.percentiles() is None
    for duration_ms in [9000] * 50 + list(range(101)):
        window.add(duration_ms)
    assert window.percentiles() == Percentiles(50, 95, 99)


@given(st.integers(2, 120), st.integers(2, 10))
def test_a_steady_rate_is_recovered_and_falls_to_zero_in_silence(rate_hz, seconds):
    now_s = 0.0
    counter = EventCounter(clock=lambda: now_s)
    assert counter.rate_hz() == 0
    for index in range(rate_hz * seconds):
        now_s = index / rate_hz
        counter.add()
    now_s += 0.5 / rate_hz
    assert counter.rate_hz() == pytest.approx(rate_hz, abs=0.5)
    now_s += 60
    assert (counter.rate_hz(), counter.total) == (0, rate_hz * seconds)
