import json

import pytest
import torch

from insulator_detector.detection.second_look import SecondLook
from insulator_detector.errors import InputError
from insulator_detector.offline.networks.network import Network
from insulator_detector.offline.networks.summary import count_gflops, count_parameters
from insulator_detector.offline.pruning import rounds
from insulator_detector.offline.pruning.channels import Rules, layer_widths, remove_channels
from insulator_detector.offline.weights import load_weights, save_weights


@pytest.fixture
def parent(tmp_path):
    def save(name):
        torch.manual_seed(0)
        save_weights(Network(name), tmp_path / "parent.safetensors")
        return tmp_path / "parent.safetensors"

    return save


@pytest.mark.parametrize("name", ["fs-yolo", "lsd-yolo", "mobile-yolo"])
def test_pruning_to_the_floor_keeps_alignment_and_reloads(name, tmp_path):
    network = Network(name)
    before = layer_widths(network)
    for _ in remove_channels(network, before, Rules(floor=0.5, align=16)):
        pass
    changed = {key: width for key, width in layer_widths(network).items() if width != before[key]}
    assert len(changed) > len(before) / 3
    assert all(width % 16 == 0 and width >= before[key] / 2 for key, width in changed.items())
    assert all(parameter.requires_grad for parameter in network.parameters())

    save_weights(network, tmp_path / "cut.safetensors")
    loaded, images = load_weights(tmp_path / "cut.safetensors"), torch.rand(1, 3, 64, 96)
    torch.testing.assert_close(loaded(images)[:2], network(images)[:2], atol=5e-3, rtol=0)


def test_dead_channels_go_first_and_change_nothing():
    network, images = Network("yolo11n").eval(), torch.rand(1, 3, 64, 64)
    block, reader = network.head.levels[0].box_tower
    dead = [1, 5, 9, 20, 21, 40, 50, 63]
    with torch.no_grad():
        block.conv.weight[dead] = block.norm.weight[dead] = reader.conv.weight[:, dead] = 0
    before = network(images).box_logits
    next(remove_channels(network, layer_widths(network), Rules()))
    assert block.conv.out_channels == reader.conv.in_channels == 56
    torch.testing.assert_close(network(images).box_logits, before)


def test_weighing_time_takes_arithmetic_where_plain_lamp_takes_parameters():
    plain, timed = Network("fs-yolo"), Network("fs-yolo")
    for network, weight in ((plain, 0), (timed, 1)):
        assert rounds.cut_to(network, 5.3, layer_widths(network), Rules(time_weight=weight))
    assert count_parameters(plain) < 0.9 * count_parameters(timed)


@pytest.mark.parametrize("name", ["fs-yolo", "lsd-yolo", "mobile-yolo"])
def test_the_command_cuts_tunes_and_reports(
    name, command, parent, rendered_set, tiny_recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr(SecondLook, "look", lambda *_: pytest.fail("crops would be timed too"))
    out = tmp_path / "run"
    options = "--recipe", tiny_recipe, "--out", out, "--time-weight", 1, "--json"
    rows = json.loads(command("prune", parent(name), rendered_set, "--ratio", 1.21, *options))
    for row, wanted in zip(rows, (1, 1.1, 1.21), strict=True):
        assert wanted <= row["ratio"] < wanted + 0.1
        assert row["parameters"] == count_parameters(load_weights(row["weights"]))
        assert row["latency_ms"] > 0
    assert rows[2]["size_mb"] < rows[0]["size_mb"]
    assert (out / "round-2/best.safetensors").read_bytes() != (
        out / "cut-2.safetensors"
    ).read_bytes()
    assert (out / "channels.png").read_bytes().startswith(b"\x89PNG")


def test_a_latency_goal_cuts_until_the_clock_agrees(
    command, parent, rendered_set, tiny_recipe, tmp_path, monkeypatch
):
    # A clock that a busy machine cannot upset, with a fixed part as real ones have.
    monkeypatch.setattr(rounds, "network_times_ms", lambda nets: [2 + count_gflops(nets[0])])
    line = "prune", parent("mobile-yolo"), rendered_set, "--recipe", tiny_recipe, "--rounds", 1
    rows = json.loads(
        command(*line, "--latency-ms", 5.5, "--floor", 0.5, "--out", tmp_path / "run", "--json")
    )
    assert 3.2 < rows[-1]["gflops"] <= 3.5
    for goal in (("--latency-ms", 2), ("--ratio", 50)):
        with pytest.raises(InputError, match="at its floor"):
            command(*line, *goal, "--floor", 0.8, "--out", tmp_path / "never")
    assert not (tmp_path / "never").exists()


def test_the_teacher_is_refused_at_once(command, parent, rendered_set, tiny_recipe, tmp_path):
    options = "--recipe", tiny_recipe, "--out", tmp_path / "never"
    with pytest.raises(InputError, match="cannot be pruned"):
        command("prune", parent("teacher"), rendered_set, *options)
    assert not (tmp_path / "never").exists()
