"""Where the shipped models and configuration are, in a checkout or an install."""

from importlib.resources import files
from pathlib import Path

_PACKAGE = Path(str(files("insulator_detector")))
MODELS_DIR = _PACKAGE / "models"
CONFIG_DIR = _PACKAGE / "config"
