"""What INT8 costs: each shipped INT8 file less its float parent, on the same validation photos."""

from pathlib import Path

from insulator_detector import Detector
from insulator_detector.detection.model_file import resolve_model, shipped_models
from insulator_detector.evaluation.datasets import load_dataset
from insulator_detector.evaluation.runs import MIN_SCORE, pictures
from insulator_detector.evaluation.scores import compare, score

CONDITIONS = {None: "as they are", "shrunk": "shrunk fourfold"}
_COUNTED = ("defects_found", "defect_boxes_true")


def measure(data: Path) -> tuple[list[dict[str, str]], dict[str, float]]:
    """The table's rows, and the mAP50 of what each name means on OpenVINO. All is one pass."""
    rows, map50 = [], {}
    for name in shipped_models():
        detectors = [
            Detector(path, min_score=MIN_SCORE, second_look=False, on_demand=True)
            for path in (resolve_model(name, int8=True), resolve_model(name))
        ]
        images = load_dataset(data).for_classes(detectors[0].class_names).split("val")
        for condition, label in CONDITIONS.items():
            photos, truths = zip(*pictures(images, condition), strict=True)
            tuned, parent = (
                score([d.detect(x) for x in photos], truths, d.classes, d.metadata.thresholds)
                for d in detectors
            )
            map50.setdefault(name, tuned.estimates["map50"].value)
            paired = compare(tuned, parent)["map50"]
            row = {
                "Model": f"`{name}`",
                "Photos": label,
                "Float mAP50": f"{paired['second']:.3f}",
                "INT8 mAP50": f"{paired['first']:.3f}",
                "Difference": "{:+.3f} ({:+.3f} to {:+.3f})".format(
                    paired["difference"], *paired["interval"]
                ),
            }
            found, true = ([s.tallies[key] for s in (parent, tuned)] for key in _COUNTED)
            row["Defects found"] = f"{found[0].count}, {found[1].count} of {found[0].total}"
            row["False defect boxes"] = ", ".join(str(each.total - each.count) for each in true)
            rows.append(row)
    return rows, map50
