import os
import select
import socket
import time
from contextlib import closing
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.autopilots.announcer import GAP_S, Announcer
from insulator_detector.autopilots.mavlink import MavlinkLink
from insulator_detector.errors import InputError
from insulator_detector.pipeline.settings import Settings


def said(announcer, holding, seconds):
    """(second, text) of each alert, where `holding(second)` lists the conditions."""
    alerts = []
    for now_s in (tick / 4 for tick in range(4 * seconds)):
        announcer.condition(holding(now_s), now_s)
        if alert := announcer.next_alert(now_s):
            alerts.append((now_s, alert.text.removeprefix("Insulator").strip(": ")))
    return alerts


def test_a_burst_of_findings_is_spaced_and_none_goes_uncounted():
    announcer = Announcer()
    for number in range(25):
        announcer.finding("broken", 0.871, number)
    times_s, texts = zip(*said(announcer, lambda _: [], 60), strict=True)
    assert texts == (*(f"#{number}: broken 87%" for number in range(10)), "15 more defects")
    assert min(b - a for a, b in pairwise(times_s)) == GAP_S


def test_a_trouble_goes_before_findings_and_is_repeated_until_ready():
    announcer = Announcer()
    announcer.finding("broken", 0.5, 1)
    announcer.finding("broken", 0.5, 2)
    alerts = said(announcer, lambda now_s: ["blind"] if now_s < 70 else ["ready"], 200)
    texts = [text for _, text in alerts]
    assert texts == ["#1: broken 50%", "blind", "#2: broken 50%", "blind", "ready"]


def test_a_blink_is_not_announced_and_flapping_is_limited():
    blink = said(Announcer(), lambda now_s: ["blind"] if 20 <= now_s < 21 else ["ready"], 40)
    assert [text for _, text in blink] == ["ready"]
    flapping = said(Announcer(), lambda now_s: [["ready"], ["blind"]][int(now_s / 2) % 2], 60)
    assert 6 <= len(flapping) <= 12


def test_the_last_word_is_true_after_flapping():
    alerts = said(Announcer(), lambda s: ["blind"] if 3 <= s < 6 or s >= 13 else ["ready"], 40)
    assert alerts[-1][1] == "blind"


@given(st.text(), st.floats(0, 1), st.integers(0, 10**9))
def test_any_class_name_fits_a_statustext(name, score, number):
    announcer = Announcer()
    announcer.finding(name, score, number)
    text = announcer.next_alert(0).text
    assert len(text.encode("ascii")) <= 49 and text.endswith("%") and f"#{number}:" in text


@pytest.mark.parametrize("text", ["on", "/usr/bin/true", "flight.tlog", "udpout:127.0.0.1:99999"])
def test_only_links_are_addresses(text):
    with pytest.raises(InputError, match="udpout:HOST:PORT"):
        Settings(alerts=text)


def free_port(kind):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def mavutil():
    mavutil = pytest.importorskip("pymavlink.mavutil")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAVLINK20", "1")
        mavutil.set_dialect("common")
        yield mavutil


def listen(autopilot, done):
    """All that arrives until `done(messages)`, while answering as vehicle 7."""
    messages, deadline_s = [], time.monotonic() + 60
    while not done(messages):
        assert time.monotonic() < deadline_s, messages
        autopilot.mav.heartbeat_send(2, 3, 0, 0, 4)
        if message := autopilot.recv_match(blocking=True, timeout=0.1):
            messages.append(message)
    return messages


def has_text(messages):
    return messages and messages[-1].get_type() == "STATUSTEXT"


@pytest.mark.parametrize(
    ("ours", "theirs"), [("udpout", "udpin"), ("udpin", "udpout"), ("tcp", "tcpin")]
)
def test_a_real_receiver_gets_heartbeats_and_the_alert_and_nothing_else(mavutil, ours, theirs):
    port = free_port(socket.SOCK_STREAM if ours == "tcp" else socket.SOCK_DGRAM)
    announcer = Announcer()
    with (
        closing(mavutil.mavlink_connection(f"{theirs}:127.0.0.1:{port}", source_system=7)) as peer,
        closing(MavlinkLink(f"{ours}:127.0.0.1:{port}", announcer)) as link,
    ):
        listen(peer, lambda _: link.system_id == 7)
        # It must not even answer a command.
        peer.mav.command_long_send(7, 192, 400, 0, 1, 0, 0, 0, 0, 0, 0)
        announcer.finding("flashover", 0.9, 4)
        messages = listen(peer, has_text)
        messages += listen(peer, len)
    assert {message.get_type() for message in messages} == {"HEARTBEAT", "STATUSTEXT"}
    *_, alert, beat = messages
    assert (alert.text, alert.severity) == ("Insulator #4: flashover 90%", 4)
    assert (beat.type, beat.autopilot) == (18, 8)
    assert {(one.get_srcSystem(), one.get_srcComponent()) for one in (alert, beat)} == {(7, 192)}


def test_a_serial_port(mavutil):
    pytest.importorskip("serial")
    ours, theirs = os.openpty()
    announcer, codec, messages = Announcer(), mavutil.mavlink.MAVLink(None), []
    announcer.finding("broken", 0.9, 1)
    with closing(MavlinkLink(f"{os.ttyname(theirs)},57600", announcer, system_id=3)):
        while not has_text(messages):
            assert select.select([ours], [], [], 60)[0]
            messages += codec.parse_buffer(os.read(ours, 4096)) or []
    os.close(ours)
    os.close(theirs)
    assert {message.get_srcSystem() for message in messages} == {3}


def test_an_alert_waits_for_a_link_that_starts_late(mavutil):
    port, announcer = free_port(socket.SOCK_STREAM), Announcer()
    announcer.finding("broken", 0.9, 1)
    with closing(MavlinkLink(f"tcp:127.0.0.1:{port}", announcer)) as link:
        deadline_s = time.monotonic() + 60
        while not link.trouble:
            assert time.monotonic() < deadline_s
            time.sleep(0.01)
        assert "refused" in link.trouble
        with closing(mavutil.mavlink_connection(f"tcpin:127.0.0.1:{port}")) as peer:
            assert "#1" in listen(peer, has_text)[-1].text
            assert link.trouble is None


def test_a_file_named_as_a_serial_port_is_not_run(mavutil, tmp_path):
    pytest.importorskip("serial")
    program = tmp_path / "port.elf"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    with closing(MavlinkLink(f"/dev/..{program}", Announcer())) as link:
        while not (link.trouble or (tmp_path / "ran").exists()):
            time.sleep(0.01)
    assert not (tmp_path / "ran").exists()
