from insulator_detector.pipeline.troubles import Troubles


def test_a_trouble_is_told_once_with_its_latest_figures_and_then_expires():
    now_s = 0
    troubles = Troubles(clock=lambda: now_s)
    for text in ("holds 3 bytes", "'h264' is unknown", "holds 4000 bytes", "'h265' is unknown"):
        troubles.note(text)
    assert troubles.recent() == ["holds 4000 bytes", "'h264' is unknown", "'h265' is unknown"]
    now_s = 10
    assert troubles.recent() == []


def test_a_flood_of_long_messages_stays_small():
    troubles = Troubles()
    for number in range(1000):
        troubles.note(f"kind_{number} " + "x" * 10_000)
    assert 0 < len("".join(troubles.recent())) <= 2000
