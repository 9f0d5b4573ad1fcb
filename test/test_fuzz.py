"""Each fuzz target reads its sample, and survives a few seeded changes to it."""

import random
import runpy
from pathlib import Path

import pytest

FUZZ = runpy.run_path(str(Path(__file__).with_name("fuzz.py")))
WORDS = (b"", b"\0", b"\xff\xff\xff\xff", b"nan", b"1e999", b"-", b"null", b"[]", b"9" * 30, b"\n")


@pytest.mark.parametrize("name", FUZZ["TARGETS"])
def test_a_parser_gives_a_result_or_one_line(tmp_path, name):
    path, sample, read = FUZZ["target"](name, tmp_path)
    path.write_bytes(sample)
    read(path)
    rng = random.Random(0)
    for _ in range(40):
        at = rng.randrange(len(sample))
        changed = sample[:at] + rng.choice(WORDS) + sample[at + rng.choice((0, 1, 4, 10**6)) :]
        FUZZ["attempt"](path, read, changed)
