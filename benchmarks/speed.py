"""The tables of docs/speed.md. Run it on an idle machine.

    python benchmarks/speed.py DATA [--write docs/speed.md]

DATA is a YOLO set of real photos with `train` and `val` splits. The first run installs Ultralytics
from PyPI into an environment of its own. Every side may use every core: limit them with taskset.
"""

import argparse
import os
import re
from pathlib import Path

import int8_accuracy
import peer_speed
import widths

from insulator_detector.detection.backends.build_cache import cache_dir
from insulator_detector.detection.graph_forms import at_shape
from insulator_detector.detection.loading import load_model
from insulator_detector.detection.model_file import shipped_models
from insulator_detector.evaluation.markdown import markdown_table
from insulator_detector.pipeline.benchmark import describe_machine

PARTS = ("peer", "widths", "tensorrt")


def tensorrt_layers() -> list[dict[str, str]]:
    """What TensorRT-RTX's parser makes of each FP16 file, before the builder fuses anything."""
    import tensorrt_rtx_libs  # noqa: F401, I001  Loads what the bindings link to.
    import tensorrt_rtx_bindings as trt

    rows, logger = [], trt.Logger(trt.Logger.ERROR)
    for name in shipped_models():
        file, builder = load_model(name), trt.Builder(logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, logger)
        if not parser.parse(at_shape(file.graph, file.metadata.input_shapes[0])):
            raise RuntimeError(parser.get_error(0))
        kinds = [network.get_layer(index).type.name for index in range(network.num_layers)]
        counts = {
            "ONNX nodes": len(file.graph.graph.node),
            "Layers": len(kinds),
            "Convolutions": kinds.count("CONVOLUTION"),
            "Constants": kinds.count("CONSTANT"),
            "Shuffles": kinds.count("SHUFFLE"),
        }
        rows.append({"Model": f"`{name}`"} | {key: str(count) for key, count in counts.items()})
    return rows


def publish(name: str, lines: list[str], page: Path | None) -> None:
    """Print the lines, and put them between the page's markers of that name."""
    print(text := "\n".join(lines), flush=True)
    if page:
        between = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
        changed, count = between.subn(lambda _: f"{text}\n", page.read_text(), 1)
        if not count:
            raise SystemExit(f"error: {page} has no markers for {name}")
        page.write_text(changed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--write", type=Path, help="a page whose marked tables to replace")
    parser.add_argument("--peer-dir", type=os.path.abspath, default=cache_dir() / "peer")
    parser.add_argument("--peer-python", type=os.path.abspath, help="one that has Ultralytics")
    options = parser.parse_args()
    parts, page = options.only or PARTS, options.write
    if "peer" in parts:
        peer = peer_speed.prepare_peer(Path(options.peer_dir), options.peer_python, options.data)
        machine = ", ".join(f"{name} {value}" for name, value in describe_machine().items())
        publish("machine", ["", f"{machine}.", ""], page)
        rows, map50 = int8_accuracy.measure(options.data)
        publish("int8", markdown_table(rows), page)
        publish("peer", markdown_table(peer_speed.measure(peer, options.data, map50)), page)
    if "widths" in parts:
        publish("widths", markdown_table(widths.measure(options.data)), page)
    if "tensorrt" in parts:
        publish("tensorrt", markdown_table(tensorrt_layers()), page)
