"""Iterative pruning: cut, fine-tune, and again. The same call resumes a run that was cut short."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from insulator_detector.errors import InputError
from insulator_detector.offline.networks.network import Network
from insulator_detector.offline.networks.summary import count_gflops, count_parameters
from insulator_detector.offline.pruning.channels import Rules, layer_widths, remove_channels
from insulator_detector.offline.pruning.timing import network_times_ms
from insulator_detector.offline.training.data import TrainingData
from insulator_detector.offline.training.recipe import Recipe
from insulator_detector.offline.training.run_folder import RunFolder
from insulator_detector.offline.training.train import Hardware, fingerprint, train
from insulator_detector.offline.weights import load_weights, save_weights

log = logging.getLogger(__name__)

SWEEP = tuple(tenths / 10 for tenths in range(11, 26))
"""The FS-YOLO paper's ratios after 1.0, which is the network as given."""


@dataclass(frozen=True)
class Goal:
    """Either a ratio of FLOPs before to FLOPs after for each round, or a time and its rounds."""

    ratios: tuple[float, ...] = ()
    latency_ms: float | None = None
    rounds: int = 1

    @classmethod
    def ratio(cls, ratio: float, rounds: int) -> "Goal":
        return cls(tuple(ratio ** (done / rounds) for done in range(1, rounds + 1)))


def prune(
    data: TrainingData, recipe: Recipe, goal: Goal, rules: Rules, out: Path, hardware: Hardware
) -> list[Path]:
    """Prune the recipe's `start`, training by the recipe after each cut; give each round's best."""
    assert recipe.start is not None
    parent = load_weights(recipe.start)
    if parent.architecture.base == "teacher":
        raise InputError(
            "the teacher is for training only, and cannot be pruned: distil it into another "
            "architecture with `train --teacher`, and prune that"
        )
    # Floors count from the architecture, so that pruning twice cannot go below them.
    unpruned = layer_widths(Network(parent.architecture.name, parent.classes))
    inputs = fingerprint(data, recipe, hardware) | {"goal": asdict(goal), "rules": asdict(rules)}
    rounds = len(goal.ratios) or goal.rounds
    results: list[Path] = []
    if not (out / "cut-1.safetensors").exists():
        _check_reachable(load_weights(recipe.start), goal, unpruned, rules)
    with RunFolder(out).claim(recipe, inputs):
        for index in range(rounds):
            cut = out / f"cut-{index + 1}.safetensors"
            if not cut.exists():
                network = load_weights(results[-1] if results else recipe.start)
                if goal.latency_ms is None:
                    cut_to(network, count_gflops(parent) / goal.ratios[index], unpruned, rules)
                else:
                    _cut_towards_time(network, goal.latency_ms, rounds - index, unpruned, rules)
                size = count_parameters(network) / 1e6, count_gflops(network)
                log.info("round %d of %d: %.2f M parameters, %.2f GFLOPs", index + 1, rounds, *size)
                save_weights(network, cut)
            tuning = replace(recipe, start=str(cut))
            results.append(train(data, tuning, out / f"round-{index + 1}", hardware).best)
    return results


def cut_to(network: Network, gflops: float, unpruned: Mapping[str, int], rules: Rules) -> bool:
    """Remove channels until the network needs at most `gflops`; False if the floors came first."""
    cuts = remove_channels(network, unpruned, rules)
    return count_gflops(network) <= gflops or any(count_gflops(network) <= gflops for _ in cuts)


def _cut_towards_time(
    network: Network, final_ms: float, rounds_left: int, unpruned: Mapping[str, int], rules: Rules
) -> None:
    (now_ms,) = network_times_ms([network])
    wanted_ms = now_ms * (final_ms / now_ms) ** (1 / rounds_left)
    # Time falls more slowly than arithmetic, so this closes in from above.
    while now_ms > wanted_ms:
        share = min(wanted_ms / now_ms, 0.97)
        more = cut_to(network, share * count_gflops(network), unpruned, rules)
        (now_ms,) = network_times_ms([network])
        if not more and now_ms > wanted_ms:
            raise _out_of_reach(f"{now_ms:.1f} ms")


def _check_reachable(
    network: Network, goal: Goal, unpruned: Mapping[str, int], rules: Rules
) -> None:
    """Refuse an impossible goal now, not after hours of fine-tuning. Uses up the network."""
    before = count_gflops(network)
    if goal.latency_ms is None:
        if not cut_to(network, before / goal.ratios[-1], unpruned, rules):
            raise _out_of_reach(f"a ratio of {before / count_gflops(network):.2f}")
        return
    cut_to(network, 0, unpruned, rules)
    (least_ms,) = network_times_ms([network])
    if least_ms > goal.latency_ms:
        raise _out_of_reach(f"{least_ms:.1f} ms")


def _out_of_reach(limit: str) -> InputError:
    return InputError(f"every layer is at its floor at {limit}: ask for less, or lower --floor")
