"""Telling a whole JPEG from one whose writer stopped, which decoders fill in without a word."""

_SCAN_START, _END = b"\xff\xda", b"\xff\xd9"


def is_cut_jpeg(data: bytes) -> bool:
    """Whether this is a JPEG with no end marker after its main picture.

    The last two bytes do not tell: cameras append padding, previews and video, and a card that
    lost power keeps the file's length and fills it with zeros.
    """
    if not data.startswith(b"\xff\xd8"):
        return False
    # Step over the header segments, since a thumbnail in one has an end marker of its own.
    at = 2
    while data[at : at + 1] == b"\xff" and data[at : at + 2] not in (_SCAN_START, b"\xff\xff"):
        at += 2 + int.from_bytes(data[at + 2 : at + 4], "big")
    return data.rfind(_END, at) < 0
