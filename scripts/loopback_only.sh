#!/bin/sh
# Usage: loopback_only.sh COMMAND...
#
# Runs a command with loopback as its only network, and a /dev/shm of its own for DDS.
# Needs root and iproute2.
exec unshare --net --mount sh -c 'ip link set lo up && mount -t tmpfs tmpfs /dev/shm && exec "$@"' sh "$@"
