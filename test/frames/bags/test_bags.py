import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from insulator_detector.errors import InputError
from insulator_detector.frames.bags.files import ZSTD_MAGIC
from insulator_detector.frames.bags.reader import BagReader
from insulator_detector.frames.bags.types import DETECTIONS, MessageTypes, header
from insulator_detector.frames.bags.writer import BagWriter

PICTURE = "sensor_msgs/msg/CompressedImage"
TYPES = MessageTypes()
COUNT, SIZE = 40, 40_000
START_NS = 1_700_000_000 * 10**9


def payload(index, size=SIZE):
    return np.random.default_rng(index).bytes(size)


def picture(index, size=SIZE):
    return TYPES.make(PICTURE, header=header(START_NS + index * 10**8), data=payload(index, size))


def ours(folder, storage="mcap", split_every=0, count=COUNT, size=SIZE):
    with BagWriter(folder, storage=storage) as bag:
        for index in range(count):
            if split_every and index % split_every == 0:
                bag.split()
            bag.write("/camera", START_NS + index * 10**8, picture(index, size))
    return folder


def compressed(folder, storage, mode, count=COUNT):
    writer = rosbag2.Writer(folder, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/camera", PICTURE, typestore=TYPES.store)
        for index in range(count):
            data = TYPES.store.serialize_cdr(picture(index), PICTURE)
            writer.write(connection, START_NS + index * 10**8, data)
    return folder


def ros1(folder, compression=None):
    folder.mkdir()
    store, writer = get_typestore(Stores.ROS1_NOETIC), rosbag1.Writer(folder / "flight.bag")
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    writer.chunk_threshold = 200_000
    with writer:
        connection = writer.add_connection("/camera", PICTURE, typestore=store)
        for index in range(COUNT):
            message = picture(index)
            message.header = store.types["std_msgs/msg/Header"](index, message.header.stamp, "")
            writer.write(
                connection, START_NS + index * 10**8, store.serialize_ros1(message, PICTURE)
            )
    return folder


def as_humble(folder):
    """Humble's schema has neither definitions nor type hashes."""
    with closing(sqlite3.connect(data_file(folder))) as database:
        database.executescript(
            "DROP TABLE message_definitions; ALTER TABLE topics DROP type_description_hash;"
            "UPDATE schema SET schema_version = 3, ros_distro = 'humble';"
        )
    return folder


def data_file(folder):
    return max(path for path in folder.iterdir() if path.name != "metadata.yaml")


def read(path, size=SIZE):
    """The index of each message, which is checked against what was written; and the damage."""
    with BagReader(path) as bag:
        indices = []
        for topic, time_ns, message in bag.messages():
            indices.append((time_ns - START_NS) // 10**8)
            assert topic == "/camera" and bytes(message.data) == payload(indices[-1], size)
        assert bag.topics == {"/camera": PICTURE}
        return indices, bag.damage


FORMS = {
    "mcap": ours,
    "sqlite3": lambda folder: ours(folder, "sqlite3"),
    "humble": lambda folder: as_humble(ours(folder, "sqlite3")),
    "zstd chunks": lambda folder: compressed(folder, "MCAP", "STORAGE"),
    "zstd file": lambda folder: compressed(folder, "MCAP", "FILE"),
    "zstd sqlite3 file": lambda folder: compressed(folder, "SQLITE3", "FILE"),
    "zstd messages": lambda folder: compressed(folder, "SQLITE3", "MESSAGE"),
    "ros 1": ros1,
    "ros 1 lz4": lambda folder: ros1(folder, "LZ4"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_as_a_folder_and_as_a_bare_file(tmp_path, form):
    folder = FORMS[form](tmp_path / "flug ü #1 100%?" if form == "mcap" else tmp_path / "bag")
    bare = shutil.copy(data_file(folder), tmp_path / "100%25 #2?")
    assert read(folder) == read(bare) == (list(range(COUNT)), [])


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_a_cut_bag_gives_what_it_holds_and_says_where_it_ends(tmp_path, form, zeros):
    folder = FORMS[form](tmp_path / "bag")
    (folder / "metadata.yaml").unlink(missing_ok=True)
    whole = data_file(folder).read_bytes()
    kept = whole[: len(whole) * 6 // 10]
    data_file(folder).write_bytes(kept.ljust(len(whole), b"\0") if zeros else kept)
    indices, (line,) = read(folder)
    # A compressor's last block is lost with the cut.
    assert indices == list(range(len(indices))) and 19 <= len(indices) <= 24
    assert f"ends {indices[-1] / 10:.2f} s into the bag" in line


def test_a_long_sqlite3_bag_is_read_although_its_tree_lies_beyond_the_cut(tmp_path):
    file = data_file(ours(tmp_path / "bag", "sqlite3", count=900, size=3000))
    file.write_bytes(file.read_bytes()[: 300 * 4096])
    indices, _ = read(file, 3000)
    assert indices == list(range(len(indices))) and len(indices) > 280


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_sqlite3_journal_gives_its_messages_and_stays_untouched(tmp_path, journal):
    folder = ours(tmp_path / "bag", "sqlite3", count=5)
    with closing(sqlite3.connect(data_file(folder))) as database:
        database.executescript(f"PRAGMA journal_mode={journal}; PRAGMA cache_size=10")
        for index in range(5, 20):
            data = TYPES.store.serialize_cdr(picture(index), PICTURE)
            database.execute(
                "INSERT INTO messages VALUES (NULL, 1, ?, ?)", (START_NS + index * 10**8, data)
            )
        if journal == "wal":
            database.commit()
        cut = shutil.copytree(folder, tmp_path / "cut")
    before = {path: path.read_bytes() for path in cut.iterdir()}
    indices, damage = read(cut)
    assert indices == list(range(len(indices))) and len(indices) >= (20 if journal == "wal" else 17)
    assert damage and before == {path: path.read_bytes() for path in cut.iterdir()}


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_split_bag_is_one_bag_to_us_and_to_rosbags(tmp_path, storage):
    folder = ours(tmp_path / "bag", storage, split_every=3)
    assert len(list(folder.iterdir())) == 15
    assert read(folder) == read(folder / "metadata.yaml") == (list(range(COUNT)), [])
    with rosbag2.Reader(folder) as reader:
        assert reader.message_count == len(list(reader.messages())) == COUNT
        assert reader.duration == 39 * 10**8 + 1
    # Humble cannot parse the QoS of later versions.
    assert yaml.safe_load((folder / "metadata.yaml").read_text()).popitem()[1]["version"] == 8


def test_missing_and_empty_parts_are_named_and_the_rest_is_read(tmp_path):
    folder = ours(tmp_path / "bag", split_every=10)
    (folder / "bag_1.mcap").unlink()
    (folder / "bag_3.mcap").write_bytes(b"")
    (folder / "._bag_0.mcap").write_bytes(b"macOS")
    indices, damage = read(folder)
    assert indices == [*range(10), *range(20, 30)]
    assert len(damage) == 2 and "bag_1.mcap" in damage[0] and "bag_3.mcap is empty" in damage[1]


def test_a_bag_that_is_never_closed_is_readable_up_to_its_last_sync(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        bag.write("/camera", START_NS, picture(0))
        bag.sync()
        assert read(tmp_path / "bag")[0] == [0]


def test_a_sound_mcap_without_indexes_may_be_out_of_order(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        for index in (0, 2, 1, 3):
            bag.write("/camera", START_NS + index * 10**8, picture(index))
    file = data_file(tmp_path / "bag")
    # The footer's first field says where the summary starts.
    file.write_bytes(file.read_bytes()[:-28] + bytes(20) + file.read_bytes()[-8:])
    assert read(file) == ([0, 2, 1, 3], [])


def test_a_damaged_chunk_costs_only_its_own_messages(tmp_path):
    file = data_file(compressed(tmp_path / "bag", "MCAP", "STORAGE", count=70))
    second = file.read_bytes().split(ZSTD_MAGIC)[2]
    file.write_bytes(file.read_bytes().replace(ZSTD_MAGIC + second, b"junk" + second))
    indices, damage = read(file)
    assert indices == [*range(27), *range(54, 70)] and damage


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xff\xd8\xff\xe0 a photo", "is not a bag"),
        (b"\x89MCAP0\r\n\x01", "cut off before its first message"),
        (b"SQLite format 3\0", "cut off before its first message"),
        (b"#ROSBAG V2.0\n", "cut off before its first message"),
    ],
)
def test_what_is_no_bag_gets_one_line(tmp_path, content, cause):
    (tmp_path / "flight.mcap").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        BagReader(tmp_path / "flight.mcap")


def test_empty_bags_and_wrong_folders_are_explained(tmp_path):
    ours(tmp_path / "bag", count=0)
    for path, cause in (
        (tmp_path / "bag", "holds no messages"),
        (tmp_path, "give one of the bags in it"),
        (tmp_path / "absent", "does not exist"),
    ):
        with pytest.raises(InputError, match=cause):
            BagReader(path)
    with pytest.raises(InputError, match="already exists"):
        BagWriter(tmp_path / "bag")


def test_types_come_from_the_bag_and_else_from_each_given_set(tmp_path):
    name = "acme_msgs/msg/Height"
    old, new = {name: "float32 metres"}, {name: "float64 metres\nfloat64 doubt"}
    with BagWriter(tmp_path / "bag", storage="sqlite3", definitions=old) as bag:
        bag.write("/height", 1, bag.make(name, metres=2.5))

    def metres(*definitions):
        with BagReader(tmp_path / "bag", *definitions) as reader:
            return next(reader.messages())[2].metres

    assert metres(new) == 2.5
    as_humble(tmp_path / "bag")
    assert metres(new, old) == 2.5
    with pytest.raises(InputError, match="another release's acme_msgs"):
        metres(new)
    with pytest.raises(InputError, match="does not define acme_msgs"):
        metres()


def test_a_type_name_is_never_run_as_code(tmp_path):
    file = data_file(ours(tmp_path / "bag", "sqlite3", count=1))
    name = f"a/msg/B: pass\nopen({str(tmp_path / 'ran')!r}, 'w')\nclass C"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE topics SET type = ?", (name,))
        database.execute("UPDATE message_definitions SET topic_type = ?", (name,))
    with BagReader(file) as bag, pytest.raises(InputError, match="not a ROS message definition"):
        list(bag.messages())
    assert not (tmp_path / "ran").exists()


def test_detections_have_the_released_type_hash():
    released = "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
    assert TYPES.store.hash_rihs01(DETECTIONS) == released


@pytest.fixture(scope="module", params=["mcap", "sqlite3"])
def small(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    return data_file(ours(folder / "bag", request.param, count=5, size=3000)), folder / "changed"


@given(st.floats(0, 0.999), st.binary(max_size=16), st.booleans())
def test_any_damage_gives_messages_or_one_of_our_errors(small, share, noise, cut):
    whole, changed = small[0].read_bytes(), small[1]
    at = int(share * len(whole))
    changed.write_bytes(whole[:at] + noise + (b"" if cut else whole[at + len(noise) :]))
    try:
        with BagReader(changed) as bag:
            assert len(list(bag.messages())) <= 5
    except InputError as error:
        assert "; " in str(error)


@pytest.mark.parametrize("kind", ["MCAP", "BZ2", "LZ4"])
def test_a_finished_bags_chunks_are_unpacked_only_up_to_the_limit(tmp_path, monkeypatch, kind):
    folder = tmp_path / "bag"
    bag = compressed(folder, kind, "STORAGE") if kind == "MCAP" else ros1(folder, kind)
    monkeypatch.setattr("insulator_detector.frames.bags.salvage.MAX_RECORD_BYTES", 3 * SIZE)
    indices, damage = read(bag)
    assert len(indices) < COUNT and damage
