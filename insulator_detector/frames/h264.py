"""Noticing lost H.264 packets, which FFmpeg paints over without a word.

Clause numbers are those of ITU-T H.264.
"""

import re
from collections.abc import Iterator

_START_CODE = re.compile(b"\x00\x00\x01(?=.)", re.DOTALL)
_SLICE, _IDR_SLICE, _SEQUENCE_SET = 1, 5, 7
_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
# Enough for a sequence parameter set with every scaling list.
_HEADER_BYTES = 1024


def unit_starts(packet: bytes) -> Iterator[int]:
    """Where each unit of an H.264 or H.265 byte stream begins."""
    return (match.end() for match in _START_CODE.finditer(packet))


class _Bits:
    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\x00\x00\x03", b"\x00\x00")
        self._value, self._left = int.from_bytes(data, "big"), 8 * len(data)

    def take(self, count: int) -> int:
        """Raises ValueError past the end."""
        self._left -= count
        taken = self._value >> self._left
        self._value -= taken << self._left
        return taken

    def golomb(self) -> int:
        zeros = self._left - self._value.bit_length()
        return self.take(2 * zeros + 1) - 1


class FrameNumbers:
    """Follows frame_num, which counts the pictures that later ones are built from (7.4.3)."""

    def __init__(self) -> None:
        self._bits = 0
        self._plane_bits = 0
        self._previous: int | None = None

    def follows_loss(self, packet: bytes) -> bool:
        """Whether a picture is missing between the last packet and this one."""
        try:
            for at in unit_starts(packet):
                kind = packet[at] & 0x1F
                if kind == _SEQUENCE_SET:
                    self._read_sequence_set(_Bits(packet[at + 1 : at + _HEADER_BYTES]))
                elif kind in (_SLICE, _IDR_SLICE) and self._bits:
                    return self._read_slice(_Bits(packet[at + 1 : at + 32]), packet[at])
        except ValueError:
            return True
        return False

    def _read_slice(self, bits: _Bits, unit_header: int) -> bool:
        for _field in ("first_mb_in_slice", "slice_type", "pic_parameter_set_id"):
            bits.golomb()
        bits.take(self._plane_bits)
        number, previous = bits.take(self._bits), self._previous
        is_reference = bool(unit_header & 0x60)
        self._previous = number if is_reference else number - 1
        if previous is None or unit_header & 0x1F == _IDR_SLICE:
            return False
        return (number - previous) % (1 << self._bits) > 1

    def _read_sequence_set(self, bits: _Bits) -> None:
        """As far as log2_max_frame_num_minus4 (7.3.2.1.1)."""
        profile = bits.take(24) >> 16
        bits.golomb()
        self._plane_bits = 0
        if profile in _HIGH_PROFILES:
            is_444 = bits.golomb() == 3
            self._plane_bits = 2 * bits.take(1) if is_444 else 0
            bits.golomb(), bits.golomb(), bits.take(1)
            for index in range((12 if is_444 else 8) if bits.take(1) else 0):
                if bits.take(1):
                    _skip_scaling_list(bits, 16 if index < 6 else 64)
        self._bits = min(bits.golomb() + 4, 16)


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if scale == 0:
            return
