"""The `train` command from end to end."""

import json
import math
import signal
import subprocess
import sys
import time

import pytest
import timm
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from insulator_detector.detection.detections import INSULATOR_CLASSES
from insulator_detector.errors import DetectorError, InputError
from insulator_detector.offline.networks.network import Network
from insulator_detector.offline.training import learner
from insulator_detector.offline.training.recipe import load_recipe
from insulator_detector.offline.training.supervisor import Supervisor
from insulator_detector.offline.weights import load_weights, save_weights


@pytest.fixture
def arguments(rendered_set, tiny_recipe, tmp_path):
    def make(out, *more, data=rendered_set, recipe=tiny_recipe):
        return ["train", data, "--recipe", recipe, "--out", tmp_path / out, *more]

    return make


@pytest.fixture
def extended(tiny_recipe, tmp_path):
    def write(text):
        (tmp_path / "recipe.yaml").write_text(f"extends: {tiny_recipe}\n{text}")
        return tmp_path / "recipe.yaml"

    return write


def process(arguments):
    line = [sys.executable, "-m", "insulator_detector", *map(str, arguments)]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def curves(folder):
    return json.loads((folder / "curves.json").read_text())


def last(folder):
    return (folder / "last.safetensors").read_bytes()


def test_a_network_learns_to_find_strings(command, arguments, extended, write_dataset, tmp_path):
    data = write_dataset(tmp_path / "many", ["insulator"], (60, 12, 0))
    recipe = extended(
        "model: mobile-yolo\npretrained: false\nphases: [{crop: 96, batch: 8}]\n"
        "augmentation: {mosaic: 0, whole: 1, min_scale: 0.8, max_scale: 1.2, rotate: 0}\n"
    )
    result = json.loads(
        command(*arguments("run", "--steps", 250, "--json", data=data, recipe=recipe))
    )
    assert result["map50"] > 0.1  # Untrained, it is about 0.
    assert load_recipe(tmp_path / "run/recipe.yaml").budget.steps == 250
    assert (tmp_path / "run/curves.png").read_bytes().startswith(b"\x89PNG")
    assert not (tmp_path / "run/resume.ckpt").exists()


def test_a_seed_repeats_with_any_number_of_loaders(command, arguments, tmp_path):
    command(*arguments("a"))
    command(*arguments("b", "--workers", 2))
    command(*arguments("c", "--seed", 1))
    assert last(tmp_path / "a") == last(tmp_path / "b") != last(tmp_path / "c")


def test_a_killed_run_resumes_to_the_same_weights(command, arguments, extended, tmp_path):
    recipe = extended("budget: {steps: 24}\nvalidations: 4\noptimiser: {kind: muon}")
    killed = process(arguments("killed", recipe=recipe))
    while not (tmp_path / "killed/resume.ckpt").exists():
        assert killed.poll() is None, killed.communicate()[0]
        time.sleep(0.02)
    killed.send_signal(signal.SIGSTOP)
    with pytest.raises(InputError, match="another run is training"):
        command(*arguments("killed", recipe=recipe))
    killed.kill()
    killed.communicate()
    before = curves(tmp_path / "killed")
    assert before[-1]["progress"] < 1

    checkpoint = tmp_path / "killed/resume.ckpt"
    whole = checkpoint.read_bytes()
    checkpoint.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"resume\.ckpt is damaged"):
        command(*arguments("killed", recipe=recipe))
    checkpoint.write_bytes(whole)

    command(*arguments("killed", recipe=recipe))
    command(*arguments("whole", recipe=recipe))
    assert curves(tmp_path / "killed")[0] == before[0]  # with its minutes, so it was not redone
    assert [row["steps"] for row in curves(tmp_path / "killed")] == [6, 12, 18, 24]
    assert last(tmp_path / "killed") == last(tmp_path / "whole")


def test_frozen_parameters_keep_their_values(command, arguments, extended, tmp_path):
    save_weights(Network("yolo11n", INSULATOR_CLASSES), start := tmp_path / "start.safetensors")
    recipe = extended("optimiser: {frozen: [backbone.stages.0.*]}")
    command(*arguments("run", "--from", start, recipe=recipe))
    before = dict(load_weights(start).named_parameters())
    after = load_weights(tmp_path / "run/last.safetensors").named_parameters()
    changed = {name[:17] for name, value in after if not value.equal(before[name])}
    assert "backbone.stages.1" in changed
    assert "backbone.stages.0" not in changed
    with pytest.raises(InputError, match="'stem', which matches no parameter"):
        command(*arguments("other", recipe=extended("optimiser: {frozen: [stem]}")))


def test_two_processes_train_together(arguments, tmp_path):
    both = process(arguments("two", "--devices", 2))
    output = both.communicate()[0]
    assert both.returncode == 0, output
    assert output.count(" samples  val mAP50") == 2
    assert [(row["steps"], row["samples"]) for row in curves(tmp_path / "two")] == [(2, 8), (4, 16)]


@pytest.mark.parametrize("devices", [1, 2])
def test_a_diverged_run_says_so_and_saves_no_weights(arguments, extended, tmp_path, devices):
    start = Network("yolo11n")
    torch.nn.init.constant_(start.backbone.stages[0][0].norm.bias, 3e38)
    save_weights(start, tmp_path / "start.safetensors")
    recipe = extended("optimiser: {learning_rate: 10}\nbudget: {steps: 8}")
    more = "--devices", devices, "--from", tmp_path / "start.safetensors"
    run = process(arguments("run", *more, recipe=recipe))
    output = run.communicate()[0]
    assert run.returncode != 0
    assert "training diverged: lower" in output and "Traceback" not in output
    assert not (tmp_path / "run/best.safetensors").exists()


def test_summed_gradients_span_batches_and_scale_with_them(
    command, arguments, extended, monkeypatch
):
    def gradient_sizes(name, settings):
        sizes = []

        def record(optimiser, *_):
            grads = [p.grad for group in optimiser.param_groups for p in group["params"]]
            sizes.append(torch.nn.utils.get_total_norm(grads).item())

        with register_optimizer_step_post_hook(record):
            command(*arguments(name, recipe=extended(f"optimiser: {{{settings}}}")))
        return sizes

    monkeypatch.setattr(learner, "MAX_GRADIENT_NORM", math.inf)
    mean = gradient_sizes("mean", "learning_rate: 0")
    summed = gradient_sizes("sum", "learning_rate: 0, sum_over: 2")
    assert summed == pytest.approx([2 * size for size in mean], rel=1e-3)
    assert len(gradient_sizes("two", "sum_over: 4")) == len(mean) / 2 == 2


def test_a_time_budget_ends_the_run(command, arguments, tmp_path):
    command(*arguments("timed", "--minutes", 0.02))
    assert curves(tmp_path / "timed")[-1]["minutes"] >= 0.02


def test_other_work_is_never_overwritten(command, arguments, tmp_path):
    command(*arguments("run"))
    before = last(tmp_path / "run")
    with pytest.raises(InputError, match=r"holds other work .* differs in seed"):
        command(*arguments("run", "--seed", 5))
    command(*arguments("run"))
    assert last(tmp_path / "run") == before


def test_a_recipe_of_the_users_in_the_folder_is_kept(command, arguments, extended, tmp_path):
    (tmp_path / "run").mkdir()
    recipe = extended("# my notes").rename(tmp_path / "run/recipe.yaml")
    with pytest.raises(InputError, match="no run made it"):
        command(*arguments("run", recipe=recipe))
    assert "# my notes" in recipe.read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_fails_and_resumes_from_any_folder(
    command, arguments, tmp_path, monkeypatch, request, stop
):
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    request.addfinalizer(lambda: [signal.signal(*each) for each in before.items()])
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    save_weights(Network("yolo11n"), tmp_path / "start.safetensors")

    def stop_at_the_third_step(self, trainer, learner, *_):
        if learner.steps == 2:
            signal.raise_signal(stop)

    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        patch.setattr(Supervisor, "on_train_batch_start", stop_at_the_third_step)
        with pytest.raises(DetectorError, match="the same command resumes"):
            command(*arguments("run", "--from", "start.safetensors"))
    (first,) = curves(tmp_path / "run")
    command(*arguments("run", "--from", tmp_path / "start.safetensors"))
    assert curves(tmp_path / "run")[0] == first and curves(tmp_path / "run")[-1]["steps"] == 4


def test_a_failed_download_names_the_ways_around_it(command, arguments, monkeypatch):
    def offline(*_, **__):
        raise RuntimeError("Cannot send a request, as the client has been closed.")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(DetectorError, match=r"could not be downloaded.*pretrained: false"):
        command(*arguments("run", "--model", "mobile-yolo"))


def test_fine_tuning_to_new_classes(command, arguments, write_dataset, tmp_path):
    data = write_dataset(tmp_path / "nests", ["string", "nest"])
    start = Network("fs-yolo")
    save_weights(start, tmp_path / "start.safetensors")
    roles = "--asset", "string", "--defect", "nest"
    command(*arguments("run", "--from", tmp_path / "start.safetensors", *roles, data=data))
    tuned = load_weights(tmp_path / "run/best.safetensors")
    assert [(c.name, c.role) for c in tuned.classes] == [("string", "asset"), ("nest", "defect")]
    ours, theirs = (next(each.parameters()).flatten() for each in (tuned, start))
    assert torch.cosine_similarity(ours, theirs, 0) > 0.99


def test_a_teacher_adds_its_losses_in_mixed_precision(command, arguments, extended, tmp_path):
    save_weights(Network("mobile-yolo"), tmp_path / "teacher.safetensors")
    recipe = extended("model: lsd-yolo\nprecision: bf16-mixed\nloss: gfl\noptimiser: {kind: sgd}")
    command(*arguments("run", "--teacher", tmp_path / "teacher.safetensors", recipe=recipe))
    assert curves(tmp_path / "run")[-1]["loss/teacher_maps"] > 0
