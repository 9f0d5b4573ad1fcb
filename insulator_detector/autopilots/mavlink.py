"""A MAVLink link that sends HEARTBEAT and STATUSTEXT, and has no way to send anything else."""

import re
import threading
import time
from importlib.util import find_spec
from typing import Any

from insulator_detector.autopilots.announcer import Announcer
from insulator_detector.errors import InputError

_ADDRESS = re.compile(r"(?:udpin|udpout|tcp):[\w.-]+:(\d{1,5})|/dev/[\w/.-]+(?:,\d+)?")
# MAV_COMP_ID_ONBOARD_COMPUTER2, since MAVROS takes the first.
COMPONENT_ID = 192
_USUAL_SYSTEM_ID = 1
_TICK_S, _HEARTBEAT_S, _RETRY_S = 0.05, 1.0, 1.0
_LISTEN_FIRST_S, _SILENT_S = 2.5, 5.0


def is_address(text: str) -> bool:
    match = _ADDRESS.fullmatch(text)
    return match is not None and 0 < int(match[1] or 1) < 65536


def require_pymavlink(address: str) -> None:
    for module in ("pymavlink", "serial")[: 1 + address.startswith("/")]:
        if find_spec(module) is None:
            raise InputError(
                f"alerts on {address} need the Python package {module}; "
                "pip install 'insulator_detector[mavlink]'"
            )


class MavlinkLink:
    """Sends the announcer's alerts from a thread of its own, and reopens a link that breaks."""

    def __init__(self, address: str, announcer: Announcer, system_id: int = 0) -> None:
        """A `system_id` of 0 takes that of the first autopilot heard."""
        if not is_address(address):
            raise InputError(f"{address!r} is no MAVLink address; give one like udpout:HOST:PORT")
        require_pymavlink(address)
        self.trouble: str | None = None
        self.alerts_sent = 0
        self.system_id = system_id
        self._address = address
        self._announcer = announcer
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mavlink", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        # A TCP connection that is still being made cannot be interrupted.
        self._thread.join(_RETRY_S)

    def _run(self) -> None:
        from pymavlink import mavutil

        while not self._closing.is_set():
            try:
                if self._address.startswith("/"):
                    # mavlink_connection would run /dev/../bin/sh, and play a file as a log.
                    port = mavutil.mavserial(self._address)
                else:
                    port = mavutil.mavlink_connection(self._address, retries=1)
                try:
                    self._serve(port)
                finally:
                    port.close()
            except (OSError, ValueError) as error:
                self.trouble = f"no alerts: {self._address} failed ({error}); check the link"
                self._closing.wait(_RETRY_S)

    def _serve(self, port: Any) -> None:
        from pymavlink.dialects.v20 import common

        # Our own codec, since mavutil picks its MAVLink version from the process's environment.
        codec = common.MAVLink(port, _USUAL_SYSTEM_ID, COMPONENT_ID)
        codec.robust_parsing = True
        opened_s, beat_s, heard_s = time.monotonic(), -_HEARTBEAT_S, None
        self.trouble = None
        while not self._closing.wait(_TICK_S):
            now_s = time.monotonic()
            for message in self._receive(port, codec):
                if (
                    message.get_type() == "HEARTBEAT"
                    and message.autopilot != common.MAV_AUTOPILOT_INVALID
                    and self.system_id in (0, message.get_srcSystem())
                ):
                    self.system_id, heard_s = message.get_srcSystem(), now_s
            # Ground stations show only what comes under the vehicle's own system id.
            codec.srcSystem = self.system_id or _USUAL_SYSTEM_ID
            if now_s - beat_s >= _HEARTBEAT_S:
                beat_s = now_s
                codec.heartbeat_send(
                    common.MAV_TYPE_ONBOARD_CONTROLLER,
                    common.MAV_AUTOPILOT_INVALID,
                    0,
                    0,
                    common.MAV_STATE_ACTIVE,
                )
            silent = now_s - (heard_s or opened_s) > _SILENT_S
            self.trouble = (
                f"alerts may be lost: no autopilot is heard on {self._address}; check the link"
                if silent
                else None
            )
            if self._can_deliver(port, heard_s is not None, now_s - opened_s) and (
                alert := self._announcer.next_alert(now_s)
            ):
                codec.statustext_send(alert.severity, alert.text.encode("ascii"))
                self.alerts_sent += 1

    def _can_deliver(self, port: Any, heard: bool, open_s: float) -> bool:
        # A listening UDP port has nobody to answer until somebody calls.
        if self._address.startswith("udpin:") and not port.clients:
            return False
        return heard or open_s > _LISTEN_FIRST_S

    def _receive(self, port: Any, codec: Any) -> list[Any]:
        messages: list[Any] = []
        until_s = time.monotonic() + _TICK_S
        while time.monotonic() < until_s and port.select(0):
            data = port.recv(4096)
            if not data and self._address.startswith("tcp:"):
                raise ConnectionError("the other end closed it")
            messages += codec.parse_buffer(data or b"") or []
        return messages
