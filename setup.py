"""Builds the package for both colcon (ament_python) and pip."""

import os
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "insulator_detector"
MANIFEST = ElementTree.parse("package.xml")


def matching(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path().glob(pattern))


data_files = [
    ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
    (f"share/{NAME}", ["package.xml"]),
    (f"share/{NAME}/launch", matching("launch/*.launch.py")),
    (f"share/{NAME}/config", matching("config/*.yaml", "config/*.xml", "config/*.service")),
]
if "COLCON" in os.environ:
    # colcon puts entry points in lib/, for `ros2 run`, and only bin/ on the PATH.
    data_files.append(("bin", ["scripts/insulator-detector"]))

setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    # models/ and config/ inside the package are links to the top-level folders.
    # Ubuntu 22.04's setuptools, which colcon uses on JetPack 6, does not know **.
    package_data={
        NAME: [
            "autopilots/messages/*/*.msg",
            "autopilots/messages/*/*/*.msg",
            "models/*.onnx",
            "models/*.safetensors",
            "reports/page/*",
            "config/*.service",
            "config/*.xml",
            "config/*.yaml",
            "config/recipes/*.yaml",
            "config/recipes/*/*.yaml",
        ]
    },
    include_package_data=False,
    data_files=data_files,
    zip_safe=False,
    # OpenCV and the runtimes are extras, so that a Jetson keeps JetPack's own builds.
    install_requires=[
        "av>=17.1",
        "backports.zstd; python_version < '3.14'",
        "Jinja2>=3",
        "lz4",
        "msgspec>=0.18",
        "numpy>=1.21.5",
        "nvidia-ml-py>=12",
        "onnx>=1.17",
        "packaging>=21",
        "Pillow>=11",
        "pymap3d>=3",
        "PyYAML>=5.4",
        "rich>=13",
        "rosbags>=0.11.11",
        "scipy>=1.8",
        "typer>=0.29.1",
    ],
    extras_require={
        "cpu": [
            # onnx imports it, and this one release takes 0.4 s to load.
            "ml_dtypes!=0.7.0",
            "onnxruntime>=1.18",
            "opencv-python-headless>=4.8",
            "openvino>=2024.6",
        ],
        "tensorrt": ["cuda-bindings>=12.8"],
        # pymavlink is LGPL, so it is never required.
        "mavlink": ["pymavlink>=2.4.41", "pyserial"],
        "offline": [
            "lightning>=2.5",
            "matplotlib>=3.6",
            "safetensors>=0.4",
            "timm>=1.0.15",
            "torch>=2.9,<2.15",
            "torch-pruning>=1.6",
            "torchvision>=0.24,<0.30",
            "tqdm",
        ],
        "test": [
            "colcon-ros",
            "hypothesis",
            "matplotlib>=3.6",
            "playwright",
            "pycocotools",
            "pytest",
            "wheel",
        ],
        "lint": ["import-linter~=2.18", "mypy~=2.5.0", "ruff~=0.17.8", "types-PyYAML"],
    },
    entry_points={
        "console_scripts": [
            f"bag_player = {NAME}.ros.player:main",
            f"detector_node = {NAME}.ros.main:main",
            f"insulator-detector = {NAME}.cli.app:main",
        ]
    },
)
