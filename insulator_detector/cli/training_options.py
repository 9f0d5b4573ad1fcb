"""Options that `train`, `prune` and `reproduce` share."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from insulator_detector.errors import InputError

if TYPE_CHECKING:
    from insulator_detector.detection.detections import Role
    from insulator_detector.offline.training.recipe import Recipe

DataArgument = Annotated[
    list[Path], typer.Argument(help="Data sets in the YOLO, COCO or Pascal VOC layout.")
]
OutOption = Annotated[
    Path, typer.Option("--out", help="The run's folder. The same command again resumes it.")
]
MinutesOption = Annotated[
    float | None,
    typer.Option("--minutes", min=0.001, help="Train for this long, not for the recipe's budget."),
]
StepsOption = Annotated[
    int | None,
    typer.Option("--steps", min=1, help="Train for so many batches, which a seed repeats exactly."),
]
TeacherOption = Annotated[
    str | None, typer.Option("--teacher", help="Weights to distil from: a name or a file.")
]
AssetOption = Annotated[
    list[str] | None, typer.Option("--asset", help="A new class of things that are inspected.")
]
DefectOption = Annotated[list[str] | None, typer.Option("--defect", help="A new class of damage.")]
AllowLeaksOption = Annotated[
    bool,
    typer.Option("--allow-leaks", help="Keep training photos that have a twin in val or test."),
]
DevicesOption = Annotated[
    int, typer.Option("--devices", min=1, help="GPUs, or else CPU processes, that train together.")
]
WorkersOption = Annotated[
    int | None, typer.Option("--workers", min=0, help="Loader processes for each device.")
]


def roles(assets: list[str] | None, defects: list[str] | None) -> "dict[str, Role]":
    if both := set(assets or ()) & set(defects or ()):
        raise InputError(f"'{min(both)}' is given as both asset and defect: choose one")
    return {**dict.fromkeys(assets or (), "asset"), **dict.fromkeys(defects or (), "defect")}


def adjusted_recipe(
    name: str, minutes: float | None, steps: int | None, teacher: str | None = None
) -> "Recipe":
    """The named recipe, with the budget and teacher of the command line."""
    from insulator_detector.offline.training.recipe import Budget, load_recipe

    recipe = load_recipe(name)
    if minutes or steps:
        recipe = replace(recipe, budget=Budget(minutes=minutes, steps=steps))
    if teacher:
        recipe = replace(recipe, distillation=replace(recipe.distillation, teacher=teacher))
    return recipe
