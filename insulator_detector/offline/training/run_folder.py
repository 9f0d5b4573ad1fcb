"""What a run leaves on disk: its recipe, curves, weights and the state to resume from."""

import fcntl
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure

from insulator_detector.atomic import write_atomically
from insulator_detector.errors import InputError

from .recipe import Recipe, load_recipe

Row = dict[str, float]
"""One validation: the budget spent, the mean losses since the last, and the accuracy."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def best(self) -> Path:
        return self.path / "best.safetensors"

    @property
    def last(self) -> Path:
        return self.path / "last.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "resume.ckpt"

    @property
    def finished(self) -> bool:
        return any(row["progress"] >= 1 for row in self.rows())

    @property
    def _curves(self) -> Path:
        return self.path / "curves.json"

    @contextmanager
    def claim(self, recipe: Recipe, inputs: dict[str, object]) -> Iterator[None]:
        """Take a new folder, or one of this very run, and keep other processes out of it."""
        # In this order, so that a recipe.yaml that stands alone is the user's own.
        files = {"inputs.json": json.dumps(inputs, indent=1), "recipe.yaml": recipe.to_yaml()}
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("w") as lock:
            try:
                # Unlike flock, this lock is not inherited by workers that outlive a killed run.
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                raise InputError(
                    f"another run is training in {self.path}: stop it, or choose another --out"
                ) from error
            present = {path.name for path in self.path.glob("[!.]*")}
            has_work = present - {*files, "set_aside.txt"} or present == {"recipe.yaml"}
            if has_work and (difference := self._difference(recipe, files["inputs.json"])):
                raise InputError(
                    f"{self.path} holds other work ({difference}): repeat that run's command to "
                    "resume it, or choose another --out"
                )
            for name, text in files.items():
                write_atomically(self.path / name, text.encode())
            yield

    def _difference(self, recipe: Recipe, inputs_json: str) -> str | None:
        stored_inputs, stored_recipe = self.path / "inputs.json", self.path / "recipe.yaml"
        if not (stored_inputs.is_file() and stored_recipe.is_file()):
            return "no run made it"
        ours, theirs = _settings(recipe), _settings(load_recipe(stored_recipe))
        if changed := [key for key in ours if ours[key] != theirs[key]]:
            return f"its recipe.yaml differs in {', '.join(changed)}"
        if stored_inputs.read_bytes() != inputs_json.encode():
            return "its photos, labels, starting weights or options differ"
        return None

    def rows(self) -> list[Row]:
        rows = json.loads(self._curves.read_bytes()) if self._curves.exists() else []
        return [{k: math.nan if v is None else v for k, v in row.items()} for row in rows]

    def write_rows(self, rows: list[Row]) -> None:
        plain = [{k: None if math.isnan(v) else round(v, 5) for k, v in r.items()} for r in rows]
        write_atomically(self._curves, json.dumps(plain, indent=1).encode())

    def draw_curves(self) -> None:
        rows = self.rows()
        figure = Figure(figsize=(11, 4), layout="constrained")
        panels = {"loss/": "Training loss", "val/": "Validation accuracy"}
        for axes, (prefix, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            keys = [key for key in rows[0] if key.startswith(prefix)]
            samples = [row["samples"] for row in rows]
            lines = [axes.plot(samples, [row[key] for row in rows], ".-")[0] for key in keys]
            axes.legend(lines, [key.removeprefix(prefix).replace("$", r"\$") for key in keys])
            axes.set(title=title, xlabel="samples seen", ylim=(0, None))
            axes.grid(alpha=0.3)
        picture = BytesIO()
        figure.savefig(picture, format="png", dpi=100)
        write_atomically(self.path / "curves.png", picture.getvalue())


def _settings(recipe: Recipe) -> dict[str, object]:
    """Without the weights' paths, which change with the working folder. Inputs has their hashes."""
    settings = asdict(recipe)
    settings["start"] = bool(recipe.start)
    settings["distillation"]["teacher"] = bool(recipe.distillation.teacher)
    return settings


def fitness(row: Row) -> float:
    """What the best weights are chosen by. Both measures, as either is noisy on few photos."""
    return row["val/mAP50"] + row["val/mAP50-95"]
