"""Where DDS listens on this computer, read from the kernel's own tables."""

import fcntl
import socket
import struct
import sys
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path

from insulator_detector.pipeline.preflight.checks import Check

# RTPS gives each domain 250 ports, and its participants those from the tenth on.
_FIRST_PORT, _PORTS_PER_DOMAIN, _FIRST_UNICAST = 7400, 250, 10
_SIOCGIFADDR = 0x8915


def check_network(domain: int) -> Check:
    """Covers every ROS process of the domain, since it is the camera's that holds the pictures."""
    return judge_sockets(Path("/proc/net/udp").read_text(), _interfaces(), domain)


def judge_sockets(table: str, interfaces: Mapping[str, IPv4Address], domain: int) -> Check:
    first = _FIRST_PORT + _PORTS_PER_DOMAIN * domain
    bound = set()
    for row in table.splitlines()[1:]:
        address, port = (int(part, 16) for part in row.split()[1].split(":"))
        if first + _FIRST_UNICAST <= port < first + _PORTS_PER_DOMAIN:
            bound.add(IPv4Address(address.to_bytes(4, sys.byteorder)))
    if not bound:
        text = f"nothing listens on domain {domain}'s usual ports; look with `ss -tulpn`"
        return Check("network", "unchecked", text)
    everywhere = IPv4Address(0) in bound
    exposed = [
        f"{name} ({address})"
        for name, address in interfaces.items()
        if not address.is_loopback and (everywhere or address in bound)
    ]
    if not everywhere and not exposed:
        return Check("network", "ok", f"DDS domain {domain} listens on this computer alone")
    # An interface that comes up later, such as a modem's, is covered by 0.0.0.0 too.
    where = ", ".join(exposed) or "any interface that comes up"
    return Check(
        "network",
        "warning",
        f"DDS domain {domain} listens on {where}, where others can ask for the pictures; to "
        "prevent it, give every ROS process the profile config/localhost.xml (docs/doctor.md)",
    )


def _interfaces() -> dict[str, IPv4Address]:
    found = {}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                found[name] = IPv4Address(answer[20:24])
    return found
