"""The Pascal VOC layout, as VOC itself, LabelImg, Roboflow and CVAT write it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PureWindowsPath
from xml.parsers import expat

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets.dataset import (
    SPLIT_NAMES,
    Dataset,
    Entry,
    Label,
    Report,
    check_labelled_size,
    class_name,
    split_among,
    split_name,
)
from insulator_detector.evaluation.datasets.files import MAX_TEXT_MIB, read_bytes, read_lines
from insulator_detector.frames.photos import list_photos

CORNERS = ("xmin", "ymin", "xmax", "ymax")
MAX_DEPTH = 32


@dataclass
class _Annotation:
    """One XML file: texts by their path, such as `size/width`, and each object's with its line."""

    file: Path
    texts: dict[str, str] = field(default_factory=dict)
    objects: list[tuple[int, dict[str, str]]] = field(default_factory=list)
    problem: str = ""


def load_voc(root: Path, files: Sequence[Path]) -> Dataset:
    """Read XML files. Splits come from `ImageSets/Main`, or else from the folders' names."""
    annotations = [_parse(file) for file in files]
    names = {
        class_name(texts["name"], f"{annotation.file}:{line}")
        for annotation in annotations
        for line, texts in annotation.objects
        if texts.get("name")
    }
    if not names:
        problem = next((a.problem for a in annotations if a.problem), "")
        raise InputError(problem or f"{root} has no Pascal VOC <object>; check the path")

    photos: dict[str, list[Path]] = {}
    for photo in list_photos(root):
        photos.setdefault(photo.stem, []).append(photo)
    labels = {_photo_of(annotation, photos): annotation for annotation in annotations}
    # A photo without XML is background, if it lies among labelled ones: masks and the like do not.
    folders = {photo.parent for photo in labels}
    paths = {*labels, *(p for same in photos.values() for p in same if p.parent in folders)}
    entries = [Entry(path, partial(_read_labels, labels.get(path))) for path in sorted(paths)]

    lists = {split_name(f.stem): f for f in sorted(root.glob("ImageSets/Main/*.[tT][xX][tT]"))}
    if "trainval" in lists and not {"train", "val"} & set(lists):
        lists["train"] = lists["trainval"]
    finders = {n: partial(_listed, lists[n], entries) for n in SPLIT_NAMES if n in lists}
    if not finders:
        splits: dict[str, list[Entry]] = {}
        for entry in entries:
            name = split_among(entry.photo.relative_to(root).parts[:-1], root)
            splits.setdefault(name, []).append(entry)
        finders = {name: partial(list, split) for name, split in splits.items()}
    return Dataset(root, tuple(sorted(names)), finders)


def _parse(file: Path) -> _Annotation:
    annotation = _Annotation(file)
    parser = expat.ParserCreate()  # and not ElementTree, which forgets line numbers
    parser.buffer_text = True
    tags: list[str] = []
    text: list[str] = []

    def start(tag: str, _attributes: object) -> None:
        tags.append(tag.rpartition(":")[2].lower())
        text.clear()
        if tags[0] != "annotation" or len(tags) > MAX_DEPTH:
            raise ValueError("it is not a Pascal VOC <annotation>")
        if tags[1:] == ["object"]:
            annotation.objects.append((parser.CurrentLineNumber, {}))

    def end(_tag: str) -> None:
        if tags[1:2] == ["object"]:
            annotation.objects[-1][1]["/".join(tags[2:])] = "".join(text).strip()
        else:
            annotation.texts["/".join(tags[1:])] = "".join(text).strip()
        tags.pop()

    def refuse_entity(*_declaration: object) -> None:
        raise ValueError("it declares entities")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = text.append, refuse_entity
    try:
        parser.Parse(read_bytes(file, MAX_TEXT_MIB), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        annotation.problem = (
            f"{file}:{parser.CurrentLineNumber}: {error}; save it as Pascal VOC XML in UTF-8"
        )
    return annotation


def _photo_of(annotation: _Annotation, photos: dict[str, list[Path]]) -> Path:
    """Go by the XML's own name first, since <filename> outlives the renaming of a photo."""
    file = annotation.file
    written = PureWindowsPath(annotation.texts.get("filename", ""))
    candidates = photos.get(file.stem) or photos.get(written.stem) or [file.with_suffix(".jpg")]
    # The nearest, where splits use the same names; a JPEG, where a PNG mask shares the name.
    return max(
        candidates,
        key=lambda photo: (len(set(photo.parts) & set(file.parts)), photo.suffix.lower() != ".png"),
    )


def _listed(file: Path, entries: Sequence[Entry]) -> list[Entry]:
    by_name = {name: entry for entry in entries for name in (entry.photo.stem, entry.photo.name)}
    listed = {}
    for number, line in read_lines(file):
        if (entry := by_name.get(PureWindowsPath(line).name)) is None:
            raise InputError(f"{file}:{number}: no photo is called {line}; correct the line")
        listed[entry.photo] = entry
    if not listed:
        raise InputError(f"{file} names no photo; list some, or choose another split")
    return list(listed.values())


def _read_labels(
    annotation: _Annotation | None, width: int, height: int, report: Report
) -> Iterator[Label]:
    if annotation is None:
        return
    if annotation.problem:
        raise InputError(annotation.problem)
    labelled_size = annotation.texts.get("size/width"), annotation.texts.get("size/height")
    check_labelled_size(str(annotation.file), labelled_size, (width, height))
    for line, texts in annotation.objects:
        where = f"{annotation.file}:{line}"
        try:
            box = [float(texts[f"bndbox/{corner}"]) for corner in CORNERS]
        except (KeyError, ValueError):
            report(f"{where}: <bndbox> needs a number in each of {', '.join(CORNERS)}; correct it")
            continue
        if texts.get("name"):
            yield Label(where, class_name(texts["name"], where), box)
        else:
            report(f"{where}: the <object> has no <name>; add its class")
