"""The peer's side of peer_speed.py. It runs in an environment that has Ultralytics, and not ours.

python ultralytics_peer.py export DATA.yaml      into the current folder
python ultralytics_peer.py serve SETTING FD      times the frames that standard input names
"""

import json
import os
import sys
import time

import numpy as np
import torch
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

SIZE = (384, 640)
SETTINGS = {
    "openvino": ("yolo11n_openvino_model", {"imgsz": SIZE}),
    "openvino-int8": ("yolo11n_int8_openvino_model", {"imgsz": SIZE}),
    "default": ("yolo11n.pt", {}),
}


def export(data: str) -> None:
    """YOLO11n for three classes with random weights, so that nothing is downloaded.

    It finds nothing, which spares the peer its suppression.
    """
    torch.manual_seed(0)
    peer = YOLO("yolo11n.yaml")
    network = DetectionModel("yolo11n.yaml", nc=3, verbose=False)
    network.args, network.task = peer.model.args, "detect"
    # Norms take real statistics: otherwise the maps fade to denormals, which are slow.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.data.fill_(0.3)
    with torch.no_grad():
        network.train()(torch.rand(2, 3, *SIZE))
    peer.model = network.eval()
    peer.save("yolo11n.pt")
    YOLO("yolo11n.pt").export(format="openvino", imgsz=SIZE)
    YOLO("yolo11n.pt").export(format="openvino", imgsz=SIZE, int8=True, data=data, fraction=0.25)


def serve(setting: str, answers: int) -> None:
    """For each line that names an array of frames, give each frame's milliseconds."""
    weights, options = SETTINGS[setting]
    peer = YOLO(weights, task="detect")
    # Its own choice for PyTorch is one core fewer than there are.
    peer.predict(np.zeros((*SIZE, 3), np.uint8), device="cpu", verbose=False, **options)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    with os.fdopen(answers, "w", buffering=1) as out:
        for line in sys.stdin:
            times_ms = []
            for frame in np.load(line.strip()):
                started = time.perf_counter()
                peer.predict(frame, device="cpu", verbose=False, **options)
                times_ms.append(1e3 * (time.perf_counter() - started))
            print(json.dumps(times_ms), file=out)


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export(sys.argv[2])
    else:
        serve(sys.argv[2], int(sys.argv[3]))
