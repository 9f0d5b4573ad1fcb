"""Trained weights: safetensors in FP16, whose tensor shapes are the layer widths."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from insulator_detector.atomic import write_atomically
from insulator_detector.detection.detections import ObjectClass
from insulator_detector.detection.model_file import refuse_lfs_pointer
from insulator_detector.errors import InputError
from insulator_detector.resources import MODELS_DIR

from .networks.network import Network

SUFFIX = ".safetensors"
FORMAT_VERSION = 1
_KEY = "insulator_detector"


def find_weights(name_or_path: str | Path) -> Path:
    """A weights file, or the shipped one with this name."""
    for path in (Path(name_or_path).expanduser(), MODELS_DIR / f"{name_or_path}{SUFFIX}"):
        if path.is_file():
            refuse_lfs_pointer(path)
            return path
    shipped = ", ".join(sorted(path.stem for path in MODELS_DIR.glob(f"*{SUFFIX}")))
    raise InputError(f"no weights {name_or_path}: give a {SUFFIX} file, or one of {shipped}")


def save_weights(network: Network, path: Path) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "architecture": network.architecture.name,
        "classes": [asdict(each) for each in network.classes],
    }
    tensors = {name: _compact(value) for name, value in network.state_dict().items()}
    write_atomically(path, save(tensors, {_KEY: json.dumps(header)}))


def load_weights(name_or_path: str | Path) -> Network:
    """The network in FP32 and evaluation mode, at the widths that it was saved with."""
    path = find_weights(name_or_path)
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} is from a later version: upgrade insulator_detector")
        network = Network(header["architecture"], [ObjectClass(**c) for c in header["classes"]])
        take_widths(network, tensors)
        network.load_state_dict(tensors)
    except (SafetensorError, KeyError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is damaged, or is not weights from train or prune: give a run's best{SUFFIX}"
        ) from error
    return network.eval()


def take_widths(network: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Give every layer the shape of its tensors, leaving resized ones to be loaded."""
    for prefix, layer in network.named_modules():
        own = [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]
        for name, value in own:
            shape = tensors[f"{prefix}.{name}"].shape
            if shape != value.shape:
                value.data = value.new_empty(shape)
        if isinstance(layer, nn.Conv2d):
            layer.out_channels = layer.weight.shape[0]
            layer.groups = layer.out_channels if layer.groups > 1 else 1
            layer.in_channels = layer.weight.shape[1] * layer.groups
        elif isinstance(layer, nn.BatchNorm2d):
            layer.num_features = len(layer.weight)
        elif isinstance(layer, nn.GroupNorm):
            layer.num_channels = len(layer.weight)
        elif isinstance(layer, nn.LayerNorm):
            layer.normalized_shape = tuple(layer.weight.shape)


def _compact(value: Tensor) -> Tensor:
    """FP16 for kernels. Vectors stay FP32: they are few, and variances can leave FP16's range."""
    value = value.detach().cpu().contiguous()
    return value.to(torch.float16) if value.dim() > 1 else value
