"""Runs a command with loopback as its only network, and lists its attempts to reach further.

    unshare --map-root-user --net --mount python network_watch.py ATTEMPTS.json COMMAND...

Every address is routed to loopback, so an attempt becomes a packet that this script sees, from
any language and any child process. Names can only be looked up at this script's own listener.
"""

import ipaddress
import json
import select
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

# How DDS finds the other nodes, which is what starting a ROS node asks for.
DDS_DISCOVERY = ipaddress.ip_address("239.255.0.1")
ETH_P_ALL, SOL_PACKET, PACKET_STATISTICS, SO_RCVBUF = 3, 263, 6, 8
IPV4, IPV6, IGMP, UDP = 0x0800, 0x86DD, 2, 17


def isolate(folder):
    if subprocess.check_output(["ip", "link", "show", "up"]):
        sys.exit("this changes routes and mounts, so it runs only in new namespaces")
    steps = ["ip link set lo up", "ip route add local default dev lo"]
    if Path("/proc/net/if_inet6").exists():
        steps.append("ip -6 route add local default dev lo")
    steps.append("mount -t tmpfs tmpfs /dev/shm")
    for step in steps:
        subprocess.run(step.split(), check=True)
    for name, text in (
        ("resolv.conf", "nameserver 127.0.0.1\n"),
        ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
    ):
        (folder / name).write_text(text)
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)


def attempt(packet, protocol):
    """What a packet tried to reach, if that is not this machine."""
    if protocol not in (IPV4, IPV6) or (protocol == IPV4 and packet[9] == IGMP):
        return None
    address = ipaddress.ip_address(packet[16:20] if protocol == IPV4 else packet[24:40])
    return None if address.is_loopback or address == DDS_DISCOVERY else f"packet to {address}"


def refuse(names):
    """Answer one look-up with "no such name"."""
    query, asker = names.recvfrom(512)
    names.sendto(query[:2] + b"\x81\x83" + query[4:], asker)
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1 : at + 1 + query[at]].decode())
        at += 1 + query[at]
    return f"look-up of {'.'.join(labels)}"


def watch(command):
    packets = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_ALL))
    packets.setsockopt(socket.SOL_SOCKET, SO_RCVBUF, 1 << 26)
    names = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    names.bind(("127.0.0.1", 53))
    attempts, process = set(), subprocess.Popen(command)
    while True:
        ended = process.poll() is not None
        ready = select.select([packets, names], [], [], 0.05)[0]
        if names in ready:
            attempts.add(refuse(names))
        if packets in ready:
            packet, (_, protocol, *_) = packets.recvfrom(64)
            attempts.add(attempt(packet, protocol))
        if ended and not ready:
            break
    if struct.unpack("II", packets.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))[1]:
        attempts.add("packets that came too fast to be checked")
    return process.returncode, sorted(attempts - {None})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        isolate(Path(scratch))
        status, attempts = watch(sys.argv[2:])
    Path(sys.argv[1]).write_text(json.dumps(attempts))
    sys.exit(status)
