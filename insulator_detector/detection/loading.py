"""Opening whatever model a user names: one of ours, or one exported by Ultralytics."""

from pathlib import Path

from insulator_detector.detection.model_file import (
    METADATA_KEY,
    ModelFile,
    parse_metadata,
    read_graph,
    resolve_model,
)
from insulator_detector.detection.ultralytics_models import wrap_ultralytics


def load_model(model: str | Path, *, int8: bool = False) -> ModelFile:
    """Read a model by name or path, ready for any backend."""
    path = resolve_model(model, int8=int8)
    graph = read_graph(path)
    if any(entry.key == METADATA_KEY for entry in graph.metadata_props):
        return ModelFile(path, graph, parse_metadata(graph, path))
    return wrap_ultralytics(graph, path)
