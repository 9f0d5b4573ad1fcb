"""The deployed model: one ONNX file that carries everything needed to run it."""

import base64
import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import onnx
from google.protobuf.message import DecodeError

from insulator_detector.atomic import write_atomically
from insulator_detector.detection.detections import ObjectClass, Role
from insulator_detector.detection.graph_forms import stored_tensors
from insulator_detector.detection.known_answer import Answer, Candidate, KnownAnswer, Precision
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.detection.suppression import MAX_IOU
from insulator_detector.errors import InputError
from insulator_detector.resources import MODELS_DIR

FORMAT_VERSION = 1
METADATA_KEY = "insulator_detector"
MAX_FILE_BYTES = 1 << 30
MAX_SHAPES = 16
MAX_INPUT_PIXELS = 4096 * 4096


@dataclass(frozen=True)
class ModelMetadata:
    """What a model file says about itself. `thresholds` follows the order of `classes`."""

    name: str
    classes: tuple[ObjectClass, ...]
    thresholds: tuple[float, ...]
    input_shapes: tuple[InputShape, ...]
    precision: Precision
    parameters: int
    # At 640x640. This and the known answer are None only for other people's models.
    gflops: float | None
    known_answer: KnownAnswer | None
    # Whatever was measured, as JSON values: the data, the split and the figures.
    accuracy: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        names = self.class_names
        if not names or len(set(names)) != len(names):
            raise InputError(f"a model needs distinct class names, not {list(names)}")
        if not all(object_class.role in get_args(Role) for object_class in self.classes):
            raise InputError("a class's role must be asset or defect")
        if self.precision not in get_args(Precision):
            raise InputError(f"the precision must be fp32, fp16 or int8, not {self.precision!r}")
        if len(self.thresholds) != len(names) or not all(0 <= t <= 1 for t in self.thresholds):
            raise InputError(f"give a threshold from 0 to 1 for each of {', '.join(names)}")
        shapes = self.input_shapes
        if len(shapes) > MAX_SHAPES or not any(shape.batch == 1 for shape in shapes):
            raise InputError(f"list up to {MAX_SHAPES} input shapes, one or more for single frames")
        for shape in shapes:
            if min(shape) < 1 or shape.batch * shape.height * shape.width > MAX_INPUT_PIXELS:
                raise InputError(f"the input shape {shape} is empty or above 4096x4096 pixels")
        if self.known_answer is not None:
            answers = self.known_answer.answers
            if not {s[:2] for s in shapes} <= {(a.height, a.width) for a in answers}:
                raise InputError("the known answer must cover every input shape")
            if not all(0 <= c.class_id < len(names) for a in answers for c in a.candidates):
                raise InputError("the known answer names a class that the model lacks")

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names, in the order of the class ids."""
        return tuple(object_class.name for object_class in self.classes)


@dataclass(frozen=True)
class Conventions:
    """What happens on either side of the graph. The defaults are those of our own models."""

    antialias: bool = True
    max_iou: float = MAX_IOU
    best_class_only: bool = False
    defects_vote: bool = True
    second_look: bool = True
    """Whether "auto" takes one. Another trainer's model knows scales of its own."""


@dataclass(frozen=True)
class ModelFile:
    """A model as it was read: the graph, and its checked metadata."""

    path: Path
    graph: onnx.ModelProto
    metadata: ModelMetadata
    conventions: Conventions = Conventions()


def shipped_models() -> list[str]:
    """The names that `resolve_model` knows."""
    return sorted(path.stem for path in MODELS_DIR.glob("*.onnx") if "." not in path.stem)


def resolve_model(model: str | Path, *, int8: bool = False) -> Path:
    """The file that a name or path stands for. With `int8`, a name means its INT8 file, if any."""
    if model in shipped_models():
        quantised = MODELS_DIR / f"{model}.int8.onnx"
        return quantised if int8 and quantised.is_file() else MODELS_DIR / f"{model}.onnx"
    path = Path(model).expanduser()
    if not path.is_file():
        raise InputError(
            f"the model {str(model)!r} is neither a file nor a shipped model; "
            f"give an ONNX file or one of: {', '.join(shipped_models()) or '(none installed)'}"
        )
    return path


def read_model(path: Path) -> ModelFile:
    """Read and check one of our model files."""
    graph = read_graph(path)
    return ModelFile(path, graph, parse_metadata(graph, path))


def refuse_lfs_pointer(path: Path) -> None:
    """A clone without Git LFS holds a few lines of text in place of each large file."""
    with path.open("rb") as file:
        if file.read(64).startswith(b"version https://git-lfs"):
            raise InputError(f"{path} is a Git LFS pointer and not the model; run `git lfs pull`")


def read_graph(path: Path) -> onnx.ModelProto:
    """Read any self-contained ONNX file."""
    if path.suffix in (".safetensors", ".pt", ".pth", ".engine"):
        raise InputError(f"{path} is not an ONNX file; export the weights to ONNX and give that")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is above the limit of 1 GiB for a model; check the path")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}; check the path") from error
    refuse_lfs_pointer(path)
    try:
        graph = onnx.load_model_from_string(content)
    except DecodeError:
        graph = onnx.ModelProto()
    if not graph.graph.node:
        raise InputError(f"{path} is not a whole ONNX model; copy or export it again")
    if any(t.data_location == onnx.TensorProto.EXTERNAL for t in stored_tensors(graph.graph)):
        raise InputError(f"{path} keeps its weights in another file; export it as a single file")
    return graph


def parse_metadata(graph: onnx.ModelProto, path: Path) -> ModelMetadata:
    """The metadata of one of our graphs, checked against its inputs and outputs."""
    text = {entry.key: entry.value for entry in graph.metadata_props}.get(METADATA_KEY)
    if text is None:
        raise InputError(f"{path} was not written by `insulator-detector export`; export it so")
    try:
        metadata = _from_json(json.loads(text))
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} has unusable metadata ({cause}); export it again") from error
    _check_graph(graph, metadata, path)
    return metadata


def write_model(path: Path, graph: onnx.ModelProto, metadata: ModelMetadata) -> None:
    """Store the metadata in `graph`, and write the file atomically."""
    _check_graph(graph, metadata, path)
    properties = {entry.key: entry.value for entry in graph.metadata_props}
    properties[METADATA_KEY] = json.dumps(
        dataclasses.asdict(metadata), default=_to_json, allow_nan=False
    )
    onnx.helper.set_model_props(graph, properties)
    write_atomically(path, graph.SerializeToString())


def update_model(path: Path, **changes: Any) -> ModelMetadata:
    """Change fields of a file's metadata, such as `thresholds` or `accuracy`, atomically."""
    model = read_model(path)
    metadata = dataclasses.replace(model.metadata, **changes)
    write_model(path, model.graph, metadata)
    return metadata


def _to_json(value: Any) -> Any:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value.tolist()


def _from_json(record: Any) -> ModelMetadata:
    if record["format_version"] != FORMAT_VERSION:
        raise ValueError(
            f"its format is {record['format_version']}, and this release reads {FORMAT_VERSION}"
        )
    answers = []
    for answer in record["known_answer"]["answers"]:
        candidates = []
        for candidate in answer["candidates"]:
            x1, y1, x2, y2 = map(float, candidate["box_xyxy"])
            class_id, logit = int(candidate["class_id"]), float(candidate["logit"])
            candidates.append(Candidate((x1, y1, x2, y2), class_id, logit))
        answers.append(Answer(int(answer["height"]), int(answer["width"]), tuple(candidates)))
    picture = base64.b64decode(record["known_answer"]["picture_png"])
    quantised = bool(record["known_answer"].get("quantised"))
    return ModelMetadata(
        name=str(record["name"]),
        classes=tuple(ObjectClass(str(c["name"]), c["role"]) for c in record["classes"]),
        thresholds=tuple(map(float, record["thresholds"])),
        input_shapes=tuple(InputShape(*map(int, shape)) for shape in record["input_shapes"]),
        precision=record["precision"],
        parameters=int(record["parameters"]),
        gflops=float(record["gflops"]),
        known_answer=KnownAnswer(picture, tuple(answers), quantised),
        accuracy=dict(record["accuracy"]),
    )


def _check_graph(graph: onnx.ModelProto, metadata: ModelMetadata, path: Path) -> None:
    inputs = [(value.name, value.type.tensor_type.elem_type) for value in graph.graph.input]
    outputs = {value.name: value.type.tensor_type for value in graph.graph.output}
    if (
        inputs != [("images", onnx.TensorProto.UINT8)]
        or set(outputs) != {"boxes", "scores"}
        or any(output.elem_type != onnx.TensorProto.FLOAT for output in outputs.values())
    ):
        raise InputError(
            f"{path} does not take uint8 `images` to float32 `boxes` and `scores`; export it again"
        )
    scored = [dim.dim_value for dim in outputs["scores"].shape.dim[2:] if dim.dim_value]
    if scored not in ([], [len(metadata.classes)]):
        raise InputError(
            f"{path} scores {scored[0]} classes but names {len(metadata.classes)}; export it again"
        )
    if metadata.known_answer is None or metadata.gflops is None:
        raise InputError(f"{path} lacks its known answer or GFLOPs; export it again")
